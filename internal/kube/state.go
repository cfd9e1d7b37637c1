package kube

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// The conditions by which kstatus, and so Flux and Helm, tell whether an object is done.
const (
	ConditionReady       = "Ready"
	ConditionReconciling = "Reconciling"
	ConditionStalled     = "Stalled"
)

// ReasonRollingOut is for an object that works, but whose Pods have yet to follow its spec.
const ReasonRollingOut = "RollingOut"

// Phase is how far an object is from what its spec asks.
type Phase int

// The phases. From Retrying on, something is wrong.
const (
	Progressing Phase = iota
	Ready
	// Retrying has a problem that can end without the user.
	Retrying
	// Stalled has one that only the user can end. Flux stops waiting at once.
	Stalled
)

// State sums up an object.
type State struct {
	Phase           Phase
	Reason, Message string
}

// Set writes the state into the fields of a status, in memory.
func (s State) Set(conditions *[]metav1.Condition, observedGeneration *int64, generation int64) {
	*observedGeneration = generation
	SetCondition(conditions, generation, ConditionReady, s.Phase == Ready, s.Reason, s.Message)
	s.SetProgress(conditions, generation)
}

// SetProgress is the part of Set that leaves Ready alone.
func (s State) SetProgress(conditions *[]metav1.Condition, generation int64) {
	setWhile := func(kind string, holds bool) {
		if holds {
			SetCondition(conditions, generation, kind, true, s.Reason, s.Message)
		} else {
			meta.RemoveStatusCondition(conditions, kind)
		}
	}
	setWhile(ConditionReconciling, s.Phase == Progressing || s.Phase == Retrying)
	setWhile(ConditionStalled, s.Phase == Stalled)
}

// Write patches an object's status, and raises an Event for a problem of which the former
// conditions did not tell. The Event comes second, so that a stale cache cannot raise another.
func (s State) Write(ctx context.Context, c client.Client, recorder events.EventRecorder, before, obj client.Object, former []metav1.Condition) error {
	err := PatchStatus(ctx, c, before, obj)
	was, message := meta.FindStatusCondition(former, ConditionReady), Shorten(s.Message)
	if err == nil && s.Phase >= Retrying && (was == nil || was.Reason != s.Reason || was.Message != message) {
		recorder.Eventf(obj, nil, corev1.EventTypeWarning, s.Reason, "Reconcile", "%s", message)
	}
	return err
}
