package expose

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/coredns-ts/coredns-ts/api/v1alpha1"
	"github.com/coredns-ts/coredns-ts/internal/kube"
	"github.com/coredns-ts/coredns-ts/internal/kube/inspect"
	"github.com/coredns-ts/coredns-ts/internal/servicerecords"
	"github.com/coredns-ts/coredns-ts/internal/stock"
	"github.com/coredns-ts/coredns-ts/internal/stock/exposeproxy"
	"github.com/coredns-ts/coredns-ts/internal/workload"
)

// settleSeconds pauses a rollout after each proxy, while clients learn of it.
const settleSeconds = 5

func (r *configReconciler) proxySet(cc *v1alpha1.ClusterConfig, addresses servicerecords.Range) stock.Set {
	return stock.Set{
		Set: workload.Set{
			Owner:           cc,
			Name:            exposeproxy.SetName,
			Labels:          childMeta(cc, r.Config.Namespace, exposeproxy.SetName).Labels,
			Parallel:        true,
			MinReadySeconds: settleSeconds,
			Replicas:        int32(exposeproxy.Replicas(cc)),
			Tags:            cc.Spec.Tags.Strings(),
		},
		ProxyClass: r.className(cc),
		// A peer's route for the Service range would draw forwarded packets back into the tailnet.
		NeverAcceptRoutes: true,
		Config: func(replica int32) stock.Config {
			return stock.Config{
				Hostname:        fmt.Sprintf("%s-%d", strings.ReplaceAll(cc.Name, ".", "-"), replica),
				AdvertiseRoutes: []netip.Prefix{addresses.Slice(int(replica))},
				// Replies find their way back only to the Pod's own address.
				DisableSNAT:         new(false),
				NoStatefulFiltering: new(true),
			}
		},
		Pod: func(pod *corev1.PodSpec) { stock.ExposePod(pod, addresses) },
	}
}

func (r *configReconciler) className(cc *v1alpha1.ClusterConfig) string {
	return cmp.Or(cc.Spec.ProxyClass, r.Config.DefaultProxyClass)
}

// checkProxiesCanChange holds a new range back while the proxies could not
// advertise it, as they stay as they are without a usable class.
func (r *configReconciler) checkProxiesCanChange(ctx context.Context, cc *v1alpha1.ClusterConfig) error {
	if _, err := r.Class(ctx, r.className(cc)); err != nil {
		return fmt.Errorf("the proxies cannot move to a new range while ProxyClass %q is missing or invalid; put that right first", r.className(cc))
	}
	return nil
}

func (r *configReconciler) runProxies(ctx context.Context, cc *v1alpha1.ClusterConfig, addresses servicerecords.Range) (time.Duration, error) {
	status, err := r.Apply(ctx, r.proxySet(cc, addresses))
	if err != nil {
		if !kube.IsStale(err) {
			setCondition(cc, v1alpha1.ClusterConfigProxiesReady, failure(ReasonFailed, err))
		}
		return 0, err
	}
	r.proxiesSettled = status.RolledOut && status.Waiting == ""
	var nodes []v1alpha1.ProxyNode
	ready := 0
	for _, replica := range status.Replicas {
		slice := addresses.Slice(int(replica.Ordinal)).String()
		if replica.Up() {
			nodes = append(nodes, v1alpha1.ProxyNode{MagicDNSName: replica.FQDN(), ServiceCIDR: slice, TailnetIPs: replica.IPs()})
		} else if i := slices.IndexFunc(cc.Status.ProxyNodes, func(n v1alpha1.ProxyNode) bool { return n.ServiceCIDR == slice }); i >= 0 {
			nodes = append(nodes, cc.Status.ProxyNodes[i]) // A device outlasts its Pod.
		}
		if replica.Up() && inspect.Serving(replica.Pod) {
			ready++
		}
	}
	cc.Status.ProxyNodes = nodes
	kube.SetFieldsIgnored(&cc.Status.Conditions, cc.Generation, status.Ignored...)

	v := verdict{true, ReasonReady, fmt.Sprintf("%d of %d proxies are ready", ready, exposeproxy.Replicas(cc))}
	switch {
	case status.Problem != nil:
		v = verdict{reason: status.Problem.Reason, message: status.Problem.Message}
	case ready < exposeproxy.Replicas(cc):
		v = verdict{reason: ReasonStarting, message: v.message + ": " + cmp.Or(status.Waiting, "waiting for one to apply its rules")}
	}
	setCondition(cc, v1alpha1.ClusterConfigProxiesReady, v)
	return status.RequeueAfter, nil
}
