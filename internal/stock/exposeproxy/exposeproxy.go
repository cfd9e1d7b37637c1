// Package exposeproxy knows the stock proxies that expose Services to the
// tailnet: their names, what they forward to and what they report. It has no client.
package exposeproxy

import (
	"encoding/json"
	"fmt"
	"net/netip"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
	"tailscale.com/kube/ingressservices"
	"tailscale.com/kube/kubetypes"

	"github.com/coredns-ts/coredns-ts/api/v1alpha1"
	"github.com/coredns-ts/coredns-ts/internal/servicerecords"
)

// One ClusterConfig is in force at a time, so its children have fixed names,
// which a NetworkPolicy or a dashboard can rely on.
const (
	// SetName names the proxies' StatefulSet.
	SetName = "ts-expose"
	// NameserverName names the nameserver's Deployment and Service.
	NameserverName = "ts-expose-dns"
)

const defaultReplicas = 2

// Name names a replica's Pod and its state Secret.
func Name(replica int) string { return fmt.Sprintf("%s-%d", SetName, replica) }

// Replicas returns how many proxies a ClusterConfig asks for.
func Replicas(cc *v1alpha1.ClusterConfig) int {
	return int(ptr.Deref(cc.Spec.Replicas, defaultReplicas))
}

// ClusterIPv4 returns a Service's IPv4 ClusterIP, or the zero Addr.
func ClusterIPv4(svc *corev1.Service) netip.Addr {
	for _, ip := range svc.Spec.ClusterIPs {
		if addr, err := netip.ParseAddr(ip); err == nil && addr.Is4() {
			return addr
		}
	}
	return netip.Addr{}
}

// ReadReport returns the rules that a Pod's running container says it has
// applied, or nil before its first report. The state Secret may be nil.
func ReadReport(pod *corev1.Pod, state *corev1.Secret) ingressservices.Configs {
	if state == nil || string(state.Data[kubetypes.KeyPodUID]) != string(pod.UID) {
		return nil
	}
	status := ingressservices.Status{Configs: ingressservices.Configs{}}
	if json.Unmarshal(state.Data[ingressservices.IngressConfigKey], &status) != nil {
		return nil
	}
	return status.Configs
}

// ReadinessGate keeps a new proxy unready until it forwards every Service.
const ReadinessGate = "tailscale.com/ingress-services"

// TableName names the ConfigMap with a replica's forwarding table. Each has its
// own, because the tables of eight replicas would not fit in one.
func TableName(replica int) string { return Name(replica) + "-ingress-config" }

// TableKey is also the table's file name, which a Pod derives from its own name.
func TableKey(replica int) string { return Name(replica) + ".json" }

// TableNames names the tables of all possible replicas from the given one on.
func TableNames(from int) []string {
	var names []string
	for replica := from; replica < servicerecords.Slices; replica++ {
		names = append(names, TableName(replica))
	}
	return names
}
