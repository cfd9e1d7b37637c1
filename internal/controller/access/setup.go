// Package access turns TailnetAccesses into routes. One reconciler plans each
// gateway as a whole, with package plan. Three others write one Service, one slice
// or one status at a time, so that a slow write holds up nothing else.
package access

import (
	"context"
	"errors"
	"reflect"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/client-go/util/workqueue"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/coredns-ts/coredns-ts/api/gateway/v1alpha1"
	"github.com/coredns-ts/coredns-ts/internal/config"
	"github.com/coredns-ts/coredns-ts/internal/contract"
	"github.com/coredns-ts/coredns-ts/internal/controller/access/plan"
	"github.com/coredns-ts/coredns-ts/internal/kube"
	"github.com/coredns-ts/coredns-ts/internal/kube/inspect"
	"github.com/coredns-ts/coredns-ts/internal/route"
	"github.com/coredns-ts/coredns-ts/internal/route/gatewayroute"
)

// +kubebuilder:rbac:groups=coredns-ts.github.io,resources=tailnetaccesses;tailnetgateways,verbs=list;watch
// +kubebuilder:rbac:groups=coredns-ts.github.io,resources=tailnetaccesses/status,verbs=patch
// +kubebuilder:rbac:groups="",resources=namespaces,verbs=list;watch
// +kubebuilder:rbac:namespace=tailscale,groups="",resources=pods,verbs=list;watch
// +kubebuilder:rbac:namespace=tailscale,groups="",resources=configmaps,verbs=list;watch;create;update
// +kubebuilder:rbac:namespace=tailscale,groups="",resources=services,verbs=list;watch;create;update;delete
// +kubebuilder:rbac:namespace=tailscale,groups=discovery.k8s.io,resources=endpointslices,verbs=list;watch;create;update;delete

// OpenShift asks for this before a slice may hold a Pod's address.
// +kubebuilder:rbac:namespace=tailscale,groups=discovery.k8s.io,resources=endpointslices/restricted,verbs=create

// Setup adds the access controllers to a manager, whose cache must hold TailnetAccesses of all namespaces.
func Setup(mgr ctrl.Manager, cfg config.Operator) error {
	c := &controllers{
		client: mgr.GetClient(), recorder: mgr.GetEventRecorder("coredns-ts-access"),
		namespace: cfg.Namespace, reserved: route.NewReserved(cfg.ClusterDomain, cfg.LoginServer), board: newBoard(),
	}
	c.plans, c.services = kube.NewQueue("access-plan", reconcile.Request.String), kube.NewQueue("access-service", c.board.laneOf)
	c.statuses = kube.NewQueue("access-status", kube.ByNamespace)
	currentBoard.Store(c.board)
	specChanged := builder.WithPredicates(predicate.GenerationChangedPredicate{})
	managed := builder.WithPredicates(either(func(obj client.Object) bool {
		return obj.GetNamespace() == c.namespace && obj.GetLabels()[contract.LabelManaged] == "true"
	}))
	ofGateway := either(func(obj client.Object) bool { return obj.GetNamespace() == c.namespace && gatewayOf(obj) != "" })
	routes, endpoints := builder.WithPredicates(ofGateway), builder.WithPredicates(ofGateway, endpointChanged)
	itself := &handler.EnqueueRequestForObject{}
	planners := c.plans.Options()
	planners.MaxConcurrentReconciles = 4

	return errors.Join(
		ctrl.NewControllerManagedBy(mgr).Named("access-plan").WithOptions(planners).
			Watches(&v1alpha1.TailnetGateway{}, itself).
			Watches(&v1alpha1.TailnetAccess{}, enqueue(gatewayOfAccess), specChanged).
			Watches(&corev1.ConfigMap{}, enqueue(labelledGateway), routes).
			Watches(&corev1.Pod{}, enqueue(labelledGateway), endpoints).
			Watches(&corev1.Namespace{}, enqueue(c.allGateways), builder.OnlyMetadata, builder.WithPredicates(predicate.LabelChangedPredicate{})).
			Watches(&corev1.Service{}, c.inBatches(), managed).
			Watches(&discoveryv1.EndpointSlice{}, c.inBatches(), managed).
			Complete(reconcile.Func(c.planGateway)),
		ctrl.NewControllerManagedBy(mgr).Named("access-service").WithOptions(c.services.Options()).
			Watches(&corev1.Service{}, itself, routes).
			Complete(reconcile.Func(c.writeService)),
		ctrl.NewControllerManagedBy(mgr).Named("access-slice").WithOptions(kube.NewQueue("access-slice", c.board.laneOf).Options()).
			Watches(&discoveryv1.EndpointSlice{}, itself, routes).
			Watches(&corev1.Service{}, enqueue(slicesOfService), routes).
			Watches(&corev1.Pod{}, enqueue(c.slicesOfGateway), endpoints).
			Complete(reconcile.Func(c.writeSlice)),
		ctrl.NewControllerManagedBy(mgr).Named("access-status").WithOptions(c.statuses.Options()).
			Watches(&v1alpha1.TailnetAccess{}, itself).
			Complete(reconcile.Func(c.writeStatus)),
	)
}

func gatewayOf(obj client.Object) string { return obj.GetLabels()[gatewayroute.LabelGateway] }

func named(name string) reconcile.Request {
	return reconcile.Request{NamespacedName: client.ObjectKey{Name: name}}
}

func enqueue(requests handler.MapFunc) handler.EventHandler {
	return handler.EnqueueRequestsFromMapFunc(requests)
}

func gatewayOfAccess(_ context.Context, obj client.Object) []reconcile.Request {
	return []reconcile.Request{named(obj.(*v1alpha1.TailnetAccess).GatewayName())}
}

func labelledGateway(_ context.Context, obj client.Object) []reconcile.Request {
	if gatewayOf(obj) == "" {
		return nil
	}
	return []reconcile.Request{named(gatewayOf(obj))}
}

// allGateways adds the object's own gateway, which may be gone.
func (c *controllers) allGateways(ctx context.Context, obj client.Object) []reconcile.Request {
	var gateways v1alpha1.TailnetGatewayList
	_ = c.client.List(ctx, &gateways, client.UnsafeDisableDeepCopy) // The cache fails only as it stops.
	requests := labelledGateway(ctx, obj)
	for i := range gateways.Items {
		requests = append(requests, named(gateways.Items[i].Name))
	}
	return requests
}

type queue = workqueue.TypedRateLimitingInterface[reconcile.Request]

// inBatches plans every gateway, since any Service may hold a name that another wants.
// Most such events are echoes of our own writes, so one plan answers many.
func (c *controllers) inBatches() handler.EventHandler {
	add := func(ctx context.Context, obj client.Object, q queue) {
		for _, req := range c.allGateways(ctx, obj) {
			c.board.touch(req.Name, routeOf(obj, req.Name))
			q.AddAfter(req, c.board.pace(req))
		}
	}
	return handler.Funcs{
		CreateFunc: func(ctx context.Context, e event.CreateEvent, q queue) { add(ctx, e.Object, q) },
		UpdateFunc: func(ctx context.Context, e event.UpdateEvent, q queue) {
			add(ctx, e.ObjectOld, q)
			add(ctx, e.ObjectNew, q)
		},
		DeleteFunc: func(ctx context.Context, e event.DeleteEvent, q queue) { add(ctx, e.Object, q) },
	}
}

// routeOf returns the Service of the gateway's route that an object is part of, or "".
func routeOf(obj client.Object, gateway string) string {
	if gatewayOf(obj) != gateway || obj.GetLabels()[contract.LabelManaged] != "true" {
		return ""
	}
	if _, isService := obj.(*corev1.Service); isService {
		return obj.GetName()
	}
	if service, _ := plan.ParseSliceName(obj.GetName()); service == obj.GetLabels()[discoveryv1.LabelServiceName] {
		return service
	}
	return ""
}

// either lets an update pass if the object was or is relevant, so that a lost label is restored.
func either(relevant func(client.Object) bool) predicate.Predicate {
	funcs := predicate.NewPredicateFuncs(relevant)
	funcs.UpdateFunc = func(e event.UpdateEvent) bool { return relevant(e.ObjectOld) || relevant(e.ObjectNew) }
	return funcs
}

var endpointChanged = predicate.Funcs{UpdateFunc: func(e event.UpdateEvent) bool {
	before, after := e.ObjectOld.(*corev1.Pod), e.ObjectNew.(*corev1.Pod)
	return inspect.Serving(before) != inspect.Serving(after) || before.UID != after.UID ||
		gatewayOf(before) != gatewayOf(after) || !reflect.DeepEqual(before.Status.PodIPs, after.Status.PodIPs)
}}
