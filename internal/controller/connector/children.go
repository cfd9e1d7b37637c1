package connector

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"net/netip"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
	"tailscale.com/kube/kubetypes"

	"github.com/coredns-ts/coredns-ts/api/v1alpha1"
	"github.com/coredns-ts/coredns-ts/internal/contract"
	"github.com/coredns-ts/coredns-ts/internal/incumbent"
	"github.com/coredns-ts/coredns-ts/internal/stock"
	"github.com/coredns-ts/coredns-ts/internal/workload"
)

// settleSeconds pauses a rollout after each replica, so that the control server
// and the clients know of it before the one that holds the routes stops.
const settleSeconds = 5

// proxySet describes a Connector's replicas. Children that exist keep their
// names, since a device's identity is in the Secret that is named like its Pod.
func (r *reconciler) proxySet(ctx context.Context, cn *v1alpha1.Connector, routes []netip.Prefix) (stock.Set, error) {
	// The incumbent leaves a Connector's namespace label empty, and selects by that.
	labels := contract.ParentLabels(contract.ParentConnector, "", cn.Name)
	set := stock.Set{
		Set: workload.Set{
			Owner:           cn,
			Name:            newName(cn.Name),
			Labels:          labels,
			Selector:        map[string]string{"app": string(cn.UID)},
			SharedSecret:    true,
			MinReadySeconds: settleSeconds,
			Replicas:        replicas(cn),
			Tags:            cn.Spec.Tags.Strings(),
		},
		ProxyClass: cn.Spec.ProxyClass,
		App:        kubetypes.AppConnector,
		Pod:        stock.AwaitClients,
		Config:     func(replica int32) stock.Config { return deviceConfig(cn, routes, replica) },
	}
	name, selector, err := incumbent.FindConnector(ctx, r.Client, r.Config.Namespace, labels)
	if selector != nil {
		set.Selector = selector
	}
	set.Name = cmp.Or(name, set.Name)
	set.ServiceName, set.NodePortPrefix = set.Name, cn.Name // The incumbent's choice, where it is a valid one.
	if len(validation.IsDNS1035Label(cn.Name+"-127-nodeport")) > 0 {
		set.NodePortPrefix = fmt.Sprintf("ts-%.8x", sha256.Sum256([]byte(cn.Name)))
	}
	return set, err
}

// newName leaves room for the suffixes that a StatefulSet adds. The hash keeps
// apart the names that were shortened or had dots.
func newName(connector string) string {
	sum := sha256.Sum256([]byte(connector))
	return fmt.Sprintf("ts-%.40s-%x", strings.ReplaceAll(connector, ".", "-"), sum[:4])
}
