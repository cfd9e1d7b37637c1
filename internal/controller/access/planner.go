package access

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/coredns-ts/coredns-ts/api/gateway/v1alpha1"
	"github.com/coredns-ts/coredns-ts/internal/contract"
	"github.com/coredns-ts/coredns-ts/internal/controller/access/plan"
	"github.com/coredns-ts/coredns-ts/internal/kube"
	"github.com/coredns-ts/coredns-ts/internal/kube/inspect"
	"github.com/coredns-ts/coredns-ts/internal/route/gatewayroute"
)

// controllers is what the four reconcilers share.
type controllers struct {
	client    client.Client
	recorder  events.EventRecorder
	namespace string
	reserved  []string
	board     *board

	plans, services, statuses *kube.Queue
}

// planGateway writes only the search ConfigMap, and hands the rest to the writers.
func (c *controllers) planGateway(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	done := false
	defer func() {
		if !done { // The changes that this plan took are lost, also in a panic.
			c.board.touch(req.Name, "")
		}
	}()
	in, next, err := c.plan(ctx, req.Name)
	if err != nil {
		return reconcile.Result{}, err
	}
	took := time.Since(in.Now)
	if next.Search != nil {
		err = c.save(ctx, next.Search)
	}
	c.board.setRefusal(gatewayroute.SearchName(req.Name), refusalIn(err))
	if err != nil {
		// The new listen ports are not reserved. All else goes ahead, above all a revocation.
		in.Frozen, in.Refusals = true, c.board.allRefusals()
		next = plan.Make(in)
	}

	services, accesses := c.board.post(req.Name, posted{Plan: next, exists: in.Gateway != nil, replicas: in.Replicas, took: took})
	done = true
	for _, service := range services {
		c.services.Add(c.inNamespace(service))
	}
	for _, access := range accesses {
		c.statuses.Add(reconcile.Request{NamespacedName: access})
	}
	return kube.Result(kube.Until(next.Again), err)
}

func (c *controllers) inNamespace(name string) reconcile.Request {
	return reconcile.Request{NamespacedName: client.ObjectKey{Namespace: c.namespace, Name: name}}
}

// plan amends the last plan if it can, and otherwise makes a whole one.
func (c *controllers) plan(ctx context.Context, name string) (plan.Input, plan.Plan, error) {
	touched, only := c.board.takeTouched(name) // First, so that the cache shows at least these changes.
	in, err := c.read(ctx, name)
	if only && err == nil {
		if err = c.readTouched(ctx, &in, touched); err == nil {
			if next, amended := plan.Amend(in, touched); amended {
				return in, next, nil
			}
		}
	}
	if err := errors.Join(err, c.readAllServices(ctx, &in)); err != nil {
		return in, plan.Plan{}, err
	}
	return in, plan.Make(in), nil
}

func (c *controllers) readTouched(ctx context.Context, in *plan.Input, services []string) (failure error) {
	for _, service := range services {
		svc, err := kube.Find[corev1.Service](ctx, c.client, c.namespace, service)
		if failure = errors.Join(failure, err); svc != nil {
			in.Services = append(in.Services, svc)
		}
		for _, family := range plan.Families {
			slice, err := kube.Find[discoveryv1.EndpointSlice](ctx, c.client, c.namespace, plan.SliceName(service, family))
			if failure = errors.Join(failure, err); slice != nil {
				in.Slices = append(in.Slices, slice)
			}
		}
	}
	return failure
}

func (c *controllers) readAllServices(ctx context.Context, in *plan.Input) error {
	var services corev1.ServiceList
	var endpoints discoveryv1.EndpointSliceList
	shared, ours := client.UnsafeDisableDeepCopy, client.InNamespace(c.namespace)
	err := errors.Join(
		c.client.List(ctx, &services, shared, ours, client.MatchingLabels{contract.LabelManaged: "true"}),
		c.client.List(ctx, &endpoints, shared, ours),
	)
	in.Services, in.Slices = kube.Pointers(services.Items), kube.Pointers(endpoints.Items)
	return err
}

// read returns all but the Services and slices. It shares its objects with the cache.
func (c *controllers) read(ctx context.Context, name string) (plan.Input, error) {
	in := plan.Input{
		Now: time.Now(), Name: name, Namespace: c.namespace, Reserved: c.reserved, Limits: plan.DefaultLimits,
		Namespaces: map[string]labels.Set{}, Ledger: c.board.plan(name).Ledger, Refusals: c.board.allRefusals(),
	}
	var (
		accesses   v1alpha1.TailnetAccessList
		namespaces metav1.PartialObjectMetadataList
		errs       [3]error
	)
	namespaces.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind("NamespaceList"))
	in.Gateway, errs[0] = kube.Find[v1alpha1.TailnetGateway](ctx, c.client, "", name)
	in.Search, errs[1] = kube.Find[corev1.ConfigMap](ctx, c.client, c.namespace, gatewayroute.SearchName(name))
	in.Replicas, errs[2] = c.replicas(ctx, name)
	shared := client.UnsafeDisableDeepCopy
	err := errors.Join(errors.Join(errs[:]...), c.client.List(ctx, &accesses, shared), c.client.List(ctx, &namespaces, shared))
	if in.Gateway != nil && in.Gateway.DeletionTimestamp != nil {
		in.Gateway = nil
	}
	in.Accesses = slices.DeleteFunc(kube.Pointers(accesses.Items), func(a *v1alpha1.TailnetAccess) bool { return a.GatewayName() != name })
	for _, namespace := range kube.Pointers(namespaces.Items) {
		in.Namespaces[namespace.Name] = namespace.Labels
	}
	return in, err
}

// replicas decodes only the reports that have changed since the last plan.
func (c *controllers) replicas(ctx context.Context, gateway string) ([]plan.Replica, error) {
	pods, err := c.servingPods(ctx, gateway)
	var replicas []plan.Replica
	last := c.board.plan(gateway).replicas
	for _, pod := range pods {
		cm, err := kube.Find[corev1.ConfigMap](ctx, c.client, c.namespace, gatewayroute.ReportName(pod.Name), client.UnsafeDisableDeepCopy)
		if err != nil {
			return nil, err
		}
		var replica plan.Replica
		if i := slices.IndexFunc(last, func(r plan.Replica) bool { return r.Pod.Name == pod.Name }); i >= 0 && cm != nil {
			replica = last[i]
		}
		if replica.Pod = pod; cm != nil && cm.ResourceVersion != replica.ReportVersion {
			replica.ReportVersion = cm.ResourceVersion
			if replica.Report, err = replica.Reader.Read(cm); err != nil {
				log.FromContext(ctx).Error(err, "Ignoring a report until the replica writes another")
			}
		}
		replicas = append(replicas, replica)
	}
	return replicas, err
}

func (c *controllers) servingPods(ctx context.Context, gateway string) ([]*corev1.Pod, error) {
	var list corev1.PodList
	err := c.client.List(ctx, &list, client.UnsafeDisableDeepCopy, client.InNamespace(c.namespace), client.MatchingLabels{gatewayroute.LabelGateway: gateway})
	pods := slices.DeleteFunc(kube.Pointers(list.Items), func(pod *corev1.Pod) bool { return !inspect.Serving(pod) })
	slices.SortFunc(pods, func(a, b *corev1.Pod) int { return strings.Compare(a.Name, b.Name) })
	return pods, err
}
