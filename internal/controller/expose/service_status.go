package expose

import (
	"context"
	"fmt"
	"net/netip"
	"reflect"
	"slices"
	"strings"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/events"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/coredns-ts/coredns-ts/internal/contract"
	"github.com/coredns-ts/coredns-ts/internal/controller/expose/plan"
	"github.com/coredns-ts/coredns-ts/internal/kube"
	"github.com/coredns-ts/coredns-ts/internal/stock/exposeproxy"
)

// +kubebuilder:rbac:groups="",resources=services;services/status,verbs=patch

// conditionOwnProxy is what Tailscale's operator reports about a Service's own proxy.
const conditionOwnProxy = "TailscaleProxyReady"

// statusWriter tells each Service its outcome. It is a controller of its own, with a
// key for each Service, so that a namespace whose webhook is slow delays only itself.
type statusWriter struct {
	client client.Client
	events events.EventRecorder
	queue  *kube.Queue
	// outcomes are the latest plan's, by "namespace/name".
	outcomes atomic.Pointer[map[string]plan.Outcome]
}

// publish makes outcomes the latest, and wakes the Services whose own has changed.
func (w *statusWriter) publish(outcomes map[string]plan.Outcome) {
	before := ptr.Deref(w.outcomes.Swap(&outcomes), nil)
	for key := range sets.KeySet(before).Union(sets.KeySet(outcomes)) {
		if !reflect.DeepEqual(before[key], outcomes[key]) {
			namespace, name, _ := strings.Cut(key, "/")
			w.queue.Add(reconcile.Request{NamespacedName: client.ObjectKey{Namespace: namespace, Name: name}})
		}
	}
}

func (w *statusWriter) Reconcile(ctx context.Context, svc *corev1.Service) (reconcile.Result, error) {
	outcome, claimed := ptr.Deref(w.outcomes.Load(), nil)[client.ObjectKeyFromObject(svc).String()]
	if _, asks := exposeproxy.RequestedName(svc); asks != claimed {
		return kube.Result(0, nil) // The next plan wakes us.
	}
	// Once we expose a Service, nobody else would remove the finalizer of Tailscale's operator.
	if outcome.Name != "" {
		if err := kube.SetFinalizer(ctx, w.client, svc, contract.Finalizer, false); err != nil {
			return kube.Result(0, err)
		}
	}
	before := svc.DeepCopy()
	setServiceStatus(svc, outcome, claimed)
	if err := kube.PatchStatus(ctx, w.client, before, svc); err != nil {
		return kube.Result(0, err)
	}
	was, message := meta.FindStatusCondition(before.Status.Conditions, contract.ConditionExposed), kube.Shorten(describe(outcome))
	if outcome.Problem != nil && (was == nil || was.Message != message) {
		w.events.Eventf(svc, nil, corev1.EventTypeWarning, outcome.Reason(), "Expose", "%s", message)
	}
	return kube.Result(w.keepNote(ctx, svc, outcome))
}

func setServiceStatus(svc *corev1.Service, outcome plan.Outcome, claimed bool) {
	status := &svc.Status
	if reason := outcome.Reason(); claimed {
		kube.SetCondition(&status.Conditions, svc.Generation, contract.ConditionExposed, reason == plan.ReasonExposed, reason, describe(outcome))
	} else {
		meta.RemoveStatusCondition(&status.Conditions, contract.ConditionExposed)
	}
	if outcome.Name != "" {
		meta.RemoveStatusCondition(&status.Conditions, conditionOwnProxy)
	}
	// Tailscale's operator publishes its own proxy's address, and never in this mode.
	published := slices.ContainsFunc(status.LoadBalancer.Ingress, func(in corev1.LoadBalancerIngress) bool {
		return in.IPMode != nil && *in.IPMode == corev1.LoadBalancerIPModeProxy
	})
	want := ingress(outcome)
	same := slices.EqualFunc(status.LoadBalancer.Ingress, want, func(a, b corev1.LoadBalancerIngress) bool { return a.Hostname == b.Hostname && a.IP == b.IP })
	if exposeproxy.IsLoadBalancer(svc) && (outcome.Served || published) && !same {
		status.LoadBalancer.Ingress = want
	}
}

func ingress(outcome plan.Outcome) []corev1.LoadBalancerIngress {
	if outcome.Name == "" {
		return nil
	}
	entries := []corev1.LoadBalancerIngress{{Hostname: outcome.Name}}
	for _, addr := range outcome.Addresses {
		// In the default mode kube-proxy would capture the address on every node.
		entries = append(entries, corev1.LoadBalancerIngress{IP: addr.String(), IPMode: new(corev1.LoadBalancerIPModeProxy)})
	}
	return entries
}

// describe leaves out which proxies are up, so that a proxy's restart rewrites no Service.
func describe(outcome plan.Outcome) string {
	where := fmt.Sprintf("%s (%s)", outcome.Name, strings.Join(addrStrings(outcome.Addresses), ", "))
	switch {
	case outcome.Problem != nil && outcome.Name != "":
		return outcome.Problem.Message + " Until then the Service keeps the name " + where + "."
	case outcome.Problem != nil:
		return outcome.Problem.Message
	case outcome.Served:
		return "Exposed to the tailnet as " + where + "."
	}
	return "No ready proxy forwards " + where + ". If this lasts, read the ClusterConfig's conditions."
}

func addrStrings(addrs []netip.Addr) []string {
	out := make([]string, len(addrs))
	for i, addr := range addrs {
		out[i] = addr.String()
	}
	return out
}
