package expose

import (
	"cmp"
	"context"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coredns-ts/coredns-ts/api/v1alpha1"
	"github.com/coredns-ts/coredns-ts/internal/kube"
	"github.com/coredns-ts/coredns-ts/internal/stock"
	"github.com/coredns-ts/coredns-ts/internal/workload"
)

// summarize writes the status, with Ready set from the first condition that stands in its
// way. Split DNS does not count, because an entry made by hand cannot always be seen.
func (r *configReconciler) summarize(ctx context.Context, before, cc *v1alpha1.ClusterConfig) error {
	state := kube.State{Phase: kube.Ready, Reason: ReasonReady, Message: "the proxies and the nameserver are ready"}
	if c := meta.FindStatusCondition(cc.Status.Conditions, conditionForwarding); c != nil {
		state = stateOf(c)
	}
	for _, part := range []string{v1alpha1.ClusterConfigAccepted, v1alpha1.ClusterConfigProxiesReady, v1alpha1.ClusterConfigNameserverReady} {
		c := cmp.Or(meta.FindStatusCondition(cc.Status.Conditions, part), &metav1.Condition{Reason: ReasonStarting, Message: "waiting for " + part})
		// A part that merely starts must not hide a later one that has failed.
		if c.Status != metav1.ConditionTrue && (state.Phase == kube.Ready || c.Reason != ReasonStarting) {
			if state = stateOf(c); c.Reason != ReasonStarting {
				break
			}
		}
	}
	return r.writeState(ctx, before, cc, state)
}

// stateOf takes a condition that is false.
func stateOf(c *metav1.Condition) kube.State {
	state := stock.StateOf(workload.Problem{Reason: c.Reason, Message: c.Message})
	switch c.Reason {
	case ReasonStarting:
		state.Phase = kube.Progressing
	case ReasonFailed:
		state.Phase = kube.Retrying
	}
	return state
}

// reportFailure tells of an error that kept a spec from being accepted, and returns it.
func (r *configReconciler) reportFailure(ctx context.Context, cc *v1alpha1.ClusterConfig, err error) error {
	if kube.IsStale(err) {
		return err
	}
	return errors.Join(err, r.writeState(ctx, cc.DeepCopy(), cc, kube.State{Phase: kube.Retrying, Reason: ReasonFailed, Message: err.Error()}))
}

func (r *configReconciler) writeState(ctx context.Context, before, cc *v1alpha1.ClusterConfig, state kube.State) error {
	cc.Status.ObservedGeneration = cc.Generation
	setCondition(cc, v1alpha1.ClusterConfigReady, verdict{state.Phase == kube.Ready, state.Reason, state.Message})
	// Ready holds through a rollout, for as long as the old Pods do their work.
	if state.Phase == kube.Ready && (!r.proxiesSettled || !r.nameserverSettled) {
		state = kube.State{Phase: kube.Progressing, Reason: kube.ReasonRollingOut, Message: "not every Pod of the proxies and the nameserver is up to date and ready"}
	}
	state.SetProgress(&cc.Status.Conditions, cc.Generation)
	if err := state.Write(ctx, r.Client, r.events, before, cc, before.Status.Conditions); err != nil {
		return err
	}
	was := meta.FindStatusCondition(before.Status.Conditions, v1alpha1.ClusterConfigSplitDNSConfigured)
	now := meta.FindStatusCondition(cc.Status.Conditions, v1alpha1.ClusterConfigSplitDNSConfigured)
	// An entry that is to be set by hand is no refusal, and an invalid domain has had its Event.
	if now != nil && now.Status == metav1.ConditionFalse && (was == nil || was.Message != now.Message) &&
		!slices.Contains([]string{ReasonStarting, ReasonSetByHand, ReasonInvalidDomain}, now.Reason) {
		r.events.Eventf(cc, nil, corev1.EventTypeWarning, now.Reason, "SetSplitDNS", "%s", now.Message)
	}
	return nil
}
