// Package expose runs a ClusterConfig: it makes Services reachable from the
// tailnet, by name, through a few shared proxies.
//
// One controller keeps the ClusterConfig's proxies, nameserver and split DNS.
// Another applies what package plan decides for the Services, so that a slow
// tailnet API never delays them. A third writes each Service's status.
package expose

import (
	"context"
	"errors"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/coredns-ts/coredns-ts/api/v1alpha1"
	"github.com/coredns-ts/coredns-ts/internal/contract"
	"github.com/coredns-ts/coredns-ts/internal/controller/expose/plan"
	"github.com/coredns-ts/coredns-ts/internal/kube"
	"github.com/coredns-ts/coredns-ts/internal/stock"
)

// indexExposed finds the Services that concern us among all of the cluster's.
const indexExposed = "exposed"

// Setup adds the package's controllers to mgr.
func Setup(mgr ctrl.Manager, proxies *stock.Manager) error {
	return errors.Join(mgr.Add(manager.RunnableFunc(forgetWhenStopped)), setupConfigReconciler(mgr, proxies), setupForwarder(mgr, proxies))
}

func setupConfigReconciler(mgr ctrl.Manager, proxies *stock.Manager) error {
	// When one ClusterConfig goes, the next takes over.
	all := handler.EnqueueRequestsFromMapFunc(func(ctx context.Context, _ client.Object) []reconcile.Request {
		return proxies.Every(ctx, &v1alpha1.ClusterConfigList{})
	})
	b := ctrl.NewControllerManagedBy(mgr).
		For(&v1alpha1.ClusterConfig{}).
		WithOptions(kube.Options(1)).
		Watches(&v1alpha1.ClusterConfig{}, all).
		Owns(&appsv1.Deployment{})
	return proxies.Watch(b, contract.ParentClusterConfig, &v1alpha1.ClusterConfigList{}).
		Complete(&configReconciler{Manager: proxies, events: mgr.GetEventRecorder("clusterconfig")})
}

func setupForwarder(mgr ctrl.Manager, proxies *stock.Manager) error {
	indexErr := mgr.GetFieldIndexer().IndexField(context.Background(), &corev1.Service{}, indexExposed, func(obj client.Object) []string {
		if concernsExposure(obj) {
			return []string{"true"}
		}
		return nil
	})
	statuses := &statusWriter{client: mgr.GetClient(), events: mgr.GetEventRecorder("clusterconfig"), queue: kube.NewQueue("expose-status", kube.ByNamespace)}
	statusErr := ctrl.NewControllerManagedBy(mgr).
		Named("expose-status").
		WithOptions(statuses.queue.Options()).
		For(&corev1.Service{}, builder.WithPredicates(predicate.NewPredicateFuncs(concernsExposure))).
		Complete(reconcile.AsReconciler(mgr.GetClient(), statuses))
	// Every event leads to the same request, so a burst of them is one run.
	on := func(matters func(client.Object) bool) handler.EventHandler {
		return kube.EnqueueIf("services", matters)
	}
	return errors.Join(indexErr, statusErr, ctrl.NewControllerManagedBy(mgr).
		Named("expose").
		WithOptions(kube.Options(1)).
		Watches(&v1alpha1.ClusterConfig{}, on(func(client.Object) bool { return true })).
		Watches(&corev1.Service{}, on(func(obj client.Object) bool { return isChild(obj) || concernsExposure(obj) })).
		Watches(&appsv1.StatefulSet{}, on(func(obj client.Object) bool {
			return obj.GetLabels()[contract.LabelParentType] == contract.ParentService
		})).
		Watches(&corev1.ConfigMap{}, on(isChild)).
		Watches(&corev1.Pod{}, on(isChild)).
		Watches(&corev1.Secret{}, on(isChild)).
		Complete(&forwarder{client: mgr.GetClient(), statuses: statuses, prompter: proxies.Prompter, namespace: proxies.Config.Namespace}))
}

// concernsExposure reports whether a Service asks to be exposed, or says that it is.
func concernsExposure(obj client.Object) bool {
	svc, ok := obj.(*corev1.Service)
	if !ok {
		return false
	}
	_, asks := plan.ClaimOf(svc, false)
	return asks || svc.Annotations[contract.AnnotationExposedAs] != "" || meta.FindStatusCondition(svc.Status.Conditions, contract.ConditionExposed) != nil
}
