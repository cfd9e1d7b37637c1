package plan

import (
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/coredns-ts/coredns-ts/internal/route/gatewayroute"
)

// sliceManager keeps Kubernetes' controllers, the incumbent and egress away from these slices.
// A selector would be simpler, but kube-controller-manager writes only 20 objects a second:
// an unready Pod took 14 s to leave 300 Services that way, and 29 s to leave 600.
const sliceManager = "access.coredns-ts.github.io"

// Families are those that a route may have a slice for.
var Families = []corev1.IPFamily{corev1.IPv4Protocol, corev1.IPv6Protocol}

// SliceName names a route's slice for one family.
func SliceName(service string, family corev1.IPFamily) string {
	return service + "-" + strings.ToLower(string(family))
}

// ParseSliceName is the reverse of SliceName. The family is empty for any other name.
func ParseSliceName(name string) (service string, family corev1.IPFamily) {
	for _, family := range Families {
		if service, ok := strings.CutSuffix(name, SliceName("", family)); ok && strings.HasPrefix(name, servicePrefix) {
			return service, family
		}
	}
	return "", ""
}

// Slice returns a copy of live that leads a route's Service to the gateway's serving
// Pods. It depends on no plan, so nothing that holds a plan up delays a failover.
func Slice(live *discoveryv1.EndpointSlice, svc *corev1.Service, family corev1.IPFamily, pods []*corev1.Pod) *discoveryv1.EndpointSlice {
	slice := live.DeepCopy()
	slice.AddressType = discoveryv1.AddressType(family)
	slice.Labels = overlay(slice.Labels, labelsOf(svc.Labels[gatewayroute.LabelGateway]))
	slice.Labels[discoveryv1.LabelServiceName], slice.Labels[discoveryv1.LabelManagedBy] = svc.Name, sliceManager
	setOwner(slice, metav1.OwnerReference{APIVersion: "v1", Kind: "Service", Name: svc.Name, UID: svc.UID})

	appProtocols := map[string]*string{}
	for _, port := range slice.Ports {
		appProtocols[ptr.Deref(port.Name, "")] = port.AppProtocol
	}
	slice.Ports = nil
	for _, port := range svc.Spec.Ports {
		if listen := listenPort(port); listen != 0 {
			slice.Ports = append(slice.Ports, discoveryv1.EndpointPort{Name: &port.Name, Protocol: &port.Protocol, Port: &listen, AppProtocol: appProtocols[port.Name]})
		}
	}

	old := slice.Endpoints
	slice.Endpoints = []discoveryv1.Endpoint{}
	for _, pod := range pods {
		address := addressOf(pod, family)
		if address == "" {
			continue
		}
		var endpoint discoveryv1.Endpoint // Others may have added a zone or hints.
		if i := slices.IndexFunc(old, func(e discoveryv1.Endpoint) bool { return slices.Contains(e.Addresses, address) }); i >= 0 {
			endpoint = old[i]
		}
		endpoint.Addresses, endpoint.Conditions.Ready = []string{address}, new(true)
		endpoint.TargetRef = &corev1.ObjectReference{Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID}
		if pod.Spec.NodeName != "" {
			endpoint.NodeName = new(pod.Spec.NodeName)
		}
		slice.Endpoints = append(slice.Endpoints, endpoint)
	}
	return slice
}

func addressOf(pod *corev1.Pod, family corev1.IPFamily) string {
	for _, ip := range pod.Status.PodIPs {
		if addr, err := netip.ParseAddr(ip.IP); err == nil && addr.Is6() == (family == corev1.IPv6Protocol) {
			return addr.String()
		}
	}
	return ""
}

// leadsToGateway reports whether a Service's slices carry all its ports to a serving
// Pod. It does not ask for every Pod, or each rollout would make every access unready.
func (p *planner) leadsToGateway(svc *corev1.Service) bool {
	for _, family := range svc.Spec.IPFamilies {
		name := SliceName(svc.Name, family)
		i := slices.IndexFunc(p.slicesOf[svc.Name], func(s *discoveryv1.EndpointSlice) bool { return s.Name == name })
		if i < 0 {
			return false
		}
		live := p.slicesOf[svc.Name][i]
		ports := slices.DeleteFunc(slices.Clone(svc.Spec.Ports), func(port corev1.ServicePort) bool { return listenPort(port) == 0 })
		listed := slices.EqualFunc(ports, live.Ports, func(port corev1.ServicePort, in discoveryv1.EndpointPort) bool {
			return ptr.Equal(in.Name, &port.Name) && ptr.Equal(in.Protocol, &port.Protocol) && ptr.Deref(in.Port, 0) == listenPort(port)
		})
		addresses := p.podAddresses[family]
		isLive := func(e discoveryv1.Endpoint) bool {
			return len(e.Addresses) == 1 && slices.Contains(addresses, e.Addresses[0]) && ptr.Deref(e.Conditions.Ready, true)
		}
		if !listed || len(addresses) > 0 && !slices.ContainsFunc(live.Endpoints, isLive) {
			return false
		}
	}
	return true
}
