package connector

import (
	"context"
	"fmt"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"tailscale.com/net/tsaddr"

	"github.com/coredns-ts/coredns-ts/internal/kube"
	"github.com/coredns-ts/coredns-ts/internal/platform"
	"github.com/coredns-ts/coredns-ts/internal/workload"
)

// +kubebuilder:rbac:groups="",resources=configmaps,resourceNames=cilium-config,verbs=get
// +kubebuilder:rbac:groups=networking.k8s.io,resources=servicecidrs,verbs=list

// noteDeadRoutes names a route that the proxy's firewall or the cluster's network would not carry.
// It only advises, so what cannot be read counts as fine.
func (r *reconciler) noteDeadRoutes(ctx context.Context, routes []netip.Prefix, status *workload.Status) {
	routes = slices.DeleteFunc(slices.Clone(routes), func(route netip.Prefix) bool { return route.Bits() == 0 })
	if i := slices.IndexFunc(routes, tsaddr.CGNATRange().Overlaps); i >= 0 {
		status.Ignored = append(status.Ignored, fmt.Sprintf("the route %s, as far as it lies in %s (the proxy's firewall drops replies from there; advertise it as a 4via6 route)", routes[i], tsaddr.CGNATRange()))
	}
	if len(routes) == 0 || !platform.CiliumDropsForwarded(ctx, r.Live) {
		return
	}
	services := r.serviceRanges(ctx)
	if i := slices.IndexFunc(routes, func(route netip.Prefix) bool { return slices.ContainsFunc(services, route.Overlaps) }); i >= 0 {
		status.Ignored = append(status.Ignored, fmt.Sprintf("the route %s, as far as it leads to Services (%s; %s)", routes[i], platform.CiliumProblem, platform.CiliumRemedy))
		status.Requeue(workload.PollInterval) // Cilium's settings are not watched.
	}
}

// serviceRanges has only the API server's addresses before Kubernetes 1.33.
func (r *reconciler) serviceRanges(ctx context.Context) (ranges []netip.Prefix) {
	var (
		api   corev1.Service
		cidrs networkingv1.ServiceCIDRList
	)
	_, _ = r.Client.Get(ctx, kube.APIServer, &api), r.Live.List(ctx, &cidrs)
	for _, ip := range api.Spec.ClusterIPs {
		if addr, err := netip.ParseAddr(ip); err == nil {
			ranges = append(ranges, netip.PrefixFrom(addr, addr.BitLen()))
		}
	}
	for _, item := range cidrs.Items {
		for _, cidr := range item.Spec.CIDRs {
			if prefix, err := netip.ParsePrefix(cidr); err == nil {
				ranges = append(ranges, prefix)
			}
		}
	}
	return ranges
}
