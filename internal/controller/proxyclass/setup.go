// Package proxyclass reports in its status whether a ProxyClass can be applied.
package proxyclass

import (
	"context"
	"slices"

	"k8s.io/client-go/tools/events"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/coredns-ts/coredns-ts/api/v1alpha1"
	"github.com/coredns-ts/coredns-ts/internal/contract"
	"github.com/coredns-ts/coredns-ts/internal/kube"
	"github.com/coredns-ts/coredns-ts/internal/stock"
)

// +kubebuilder:rbac:groups=tailscale.com,resources=proxyclasses,verbs=list;watch;patch
// +kubebuilder:rbac:groups=tailscale.com,resources=proxyclasses/status,verbs=patch

// Reasons of the ProxyClassReady condition.
const (
	ReasonValid   = "ProxyClassValid"
	ReasonInvalid = "ProxyClassInvalid"
)

// Setup adds the controller that reports whether each ProxyClass is valid.
func Setup(mgr ctrl.Manager) error {
	return ctrl.NewControllerManagedBy(mgr).For(&v1alpha1.ProxyClass{}).WithOptions(kube.Options(1)).
		Complete(reconcile.AsReconciler(mgr.GetClient(), reconciler{mgr.GetClient(), mgr.GetEventRecorder("coredns-ts-operator")}))
}

type reconciler struct {
	client client.Client
	events events.EventRecorder
}

func (r reconciler) Reconcile(ctx context.Context, class *v1alpha1.ProxyClass) (ctrl.Result, error) {
	// The incumbent's finalizer would block deletion, and a class leaves nothing to clean up.
	if err := kube.SetFinalizer(ctx, r.client, class, contract.Finalizer, false); err != nil || class.DeletionTimestamp != nil {
		return kube.Result(0, err)
	}
	before := class.DeepCopy()
	return kube.Result(0, setStatus(class).Write(ctx, r.client, r.events, before, class, before.Status.Conditions))
}

func setStatus(class *v1alpha1.ProxyClass) kube.State {
	state := kube.State{Phase: kube.Ready, Reason: ReasonValid, Message: "the class can be applied"}
	if err := stock.ValidateClass(class.Spec); err != nil {
		state = kube.State{Phase: kube.Stalled, Reason: ReasonInvalid, Message: err.Error()}
	} else if stock.MovesHealthCheck(class.Spec) {
		state.Message += "; its env moves or disables the health check, so proxies run without a readiness probe"
	}
	kube.SetCondition(&class.Status.Conditions, class.Generation, v1alpha1.ProxyClassReady, state.Phase == kube.Ready, state.Reason, state.Message)
	state.Set(&class.Status.Conditions, &class.Status.ObservedGeneration, class.Generation)

	ignored := class.Spec.Unknown.Ignored()
	if class.Spec.UseLetsEncryptStagingEnvironment {
		ignored = append(ignored, "spec.useLetsEncryptStagingEnvironment (these proxies get no certificates)")
	}
	if sts := class.Spec.StatefulSet; sts != nil && sts.Pod != nil {
		ignored = slices.Concat(ignored, ignoredIn("tailscaleContainer", sts.Pod.TailscaleContainer), ignoredIn("tailscaleInitContainer", sts.Pod.TailscaleInitContainer))
	}
	kube.SetFieldsIgnored(&class.Status.Conditions, class.Generation, ignored...)
	return state
}

func ignoredIn(name string, c *v1alpha1.Container) (ignored []string) {
	if c != nil && len(c.Resources.Claims) > 0 {
		ignored = append(ignored, name+".resources.claims (the Pods declare no resource claims)")
	}
	if c != nil && (c.LivenessProbe != nil || c.ReadinessProbe != nil) {
		ignored = append(ignored, name+".livenessProbe and readinessProbe (the operator sets its own probes; remove them)")
	}
	return ignored
}
