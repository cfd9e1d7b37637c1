// Package proxygroup runs the proxies of each ProxyGroup of type egress, and
// reports on them. What they route is the business of package egress.
package proxygroup

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"tailscale.com/kube/kubetypes"

	"github.com/coredns-ts/coredns-ts/api/v1alpha1"
	"github.com/coredns-ts/coredns-ts/internal/contract"
	"github.com/coredns-ts/coredns-ts/internal/kube"
	"github.com/coredns-ts/coredns-ts/internal/stock"
	"github.com/coredns-ts/coredns-ts/internal/workload"
)

// +kubebuilder:rbac:groups=tailscale.com,resources=proxygroups,verbs=list;watch;patch
// +kubebuilder:rbac:groups=tailscale.com,resources=proxygroups/status,verbs=patch
// +kubebuilder:rbac:groups=tailscale.com,resources=proxygroups/finalizers,verbs=update

// Setup adds the controllers of ProxyGroup and ProxyGroupPolicy to mgr.
func Setup(mgr ctrl.Manager, proxies *stock.Manager) error {
	c := mgr.GetClient()
	policies := ctrl.NewControllerManagedBy(mgr).For(&v1alpha1.ProxyGroupPolicy{}).WithOptions(kube.NewQueue("proxygrouppolicy", kube.ByNamespace).Options())
	// A group that waits for the Tailscale API must not hold up the others.
	groups := proxies.Watch(ctrl.NewControllerManagedBy(mgr).For(&v1alpha1.ProxyGroup{}).WithOptions(kube.Options(4)), contract.ParentProxyGroup, &v1alpha1.ProxyGroupList{})
	return errors.Join(
		policies.Complete(reconcile.AsReconciler(c, policyReporter{c})),
		groups.Complete(reconcile.AsReconciler(c, &reconciler{proxies})))
}

type reconciler struct{ *stock.Manager }

func (r *reconciler) Reconcile(ctx context.Context, group *v1alpha1.ProxyGroup) (ctrl.Result, error) {
	if group.Refusal() != "" {
		return kube.Result(0, r.updateStatus(ctx, group, setRefused))
	}

	status, err := r.run(ctx, group)
	switch {
	case kube.IsStale(err):
		return kube.Result(0, err)
	case status.Removed:
		return kube.Result(0, kube.SetFinalizer(ctx, r.Client, group, contract.Finalizer, false))
	}
	statusErr := r.updateStatus(ctx, group, func(group *v1alpha1.ProxyGroup) kube.State { return setStatus(group, status, err) })
	return kube.Result(status.RequeueAfter, errors.Join(err, statusErr))
}

func (r *reconciler) run(ctx context.Context, group *v1alpha1.ProxyGroup) (workload.Status, error) {
	if group.DeletionTimestamp != nil {
		return r.Remove(ctx, r.proxiesOf(group))
	}
	if err := kube.SetFinalizer(ctx, r.Client, group, contract.Finalizer, true); err != nil {
		return workload.Status{}, err
	}
	return r.Apply(ctx, r.proxiesOf(group))
}

func (r *reconciler) proxiesOf(group *v1alpha1.ProxyGroup) stock.Set {
	return stock.Set{
		Set: workload.Set{
			Owner:    group,
			Name:     group.Name,
			Labels:   contract.GroupLabels(group.Name),
			Parallel: true, // Else an unready replica would keep a later one from being replaced.
			Replicas: group.ReplicaCount(),
			Tags:     group.Spec.Tags.Strings(),
		},
		ProxyClass:     cmp.Or(group.Spec.ProxyClass, r.Config.DefaultProxyClass),
		NodePortPrefix: group.Name,
		App:            kubetypes.AppProxyGroupEgress,
		Config: func(ordinal int32) stock.Config {
			return stock.Config{Hostname: fmt.Sprintf("%s-%d", cmp.Or(string(group.Spec.HostnamePrefix), group.Name), ordinal)}
		},
		Pod: func(pod *corev1.PodSpec) { stock.EgressPod(pod, group.Name) },
	}
}

// updateStatus writes what edit changes, with an Event if the group has a new problem.
func (r *reconciler) updateStatus(ctx context.Context, group *v1alpha1.ProxyGroup, edit func(*v1alpha1.ProxyGroup) kube.State) error {
	before := group.DeepCopy()
	state := edit(group)
	state.Set(&group.Status.Conditions, &group.Status.ObservedGeneration, group.Generation)
	return state.Write(ctx, r.Client, r.Events, before, group, before.Status.Conditions)
}
