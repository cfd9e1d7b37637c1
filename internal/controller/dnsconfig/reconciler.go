package dnsconfig

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/coredns-ts/coredns-ts/api/v1alpha1"
	"github.com/coredns-ts/coredns-ts/internal/config"
	"github.com/coredns-ts/coredns-ts/internal/contract"
	"github.com/coredns-ts/coredns-ts/internal/kube"
	"github.com/coredns-ts/coredns-ts/internal/route"
)

// addressRetry is how often a refused address is asked for again. No event that
// we watch says when it comes free.
const addressRetry = 30 * time.Second

type reconciler struct {
	client client.Client
	events events.EventRecorder
	cfg    config.Operator
	// ownRecord outlasts its Service, which the garbage collector may delete before we do.
	ownRecord string
}

// Reconcile handles all DNSConfigs at once.
func (r *reconciler) Reconcile(ctx context.Context, _ reconcile.Request) (reconcile.Result, error) {
	configs, err := r.configsByAge(ctx)
	if err != nil {
		return kube.Result(0, err)
	}
	found, err := r.readRecords(ctx)
	if err != nil {
		return kube.Result(0, err)
	}
	if len(configs) == 0 {
		return kube.Result(0, r.deleteChildren(ctx, found.own))
	}

	result, err := r.run(ctx, configs, found.restoredAddress())
	if kube.IsStale(err) {
		return kube.Result(0, err)
	}
	errs := []error{err, r.report(ctx, &configs[0], result)}
	if errs[1] == nil && result.ip != "" {
		errs[1] = r.noteAddress(ctx, &configs[0], result.ip, result.restored)
	}
	if errs[1] == nil && result.service != nil {
		errs[1] = r.keepRecord(ctx, found, result.service)
	}
	for i := range configs[1:] {
		errs = append(errs, r.report(ctx, &configs[i+1], outcome{
			reason:  reasonMultiple,
			message: fmt.Sprintf("only the oldest DNSConfig counts, which is %s: delete one of the two", configs[0].Name),
		}))
	}
	var retry time.Duration
	if result.reason == reasonAddressRefused {
		retry = addressRetry
	}
	return kube.Result(retry, errors.Join(errs...))
}

// configsByAge returns the DNSConfigs that are not being deleted. It removes the
// incumbent's finalizer, as we need none: children are deleted once there is no parent.
func (r *reconciler) configsByAge(ctx context.Context) ([]v1alpha1.DNSConfig, error) {
	var list v1alpha1.DNSConfigList
	if err := r.client.List(ctx, &list); err != nil {
		return nil, fmt.Errorf("listing DNSConfigs: %w", err)
	}
	for i := range list.Items {
		if err := kube.SetFinalizer(ctx, r.client, &list.Items[i], contract.Finalizer, false); err != nil {
			return nil, err
		}
	}
	configs := slices.DeleteFunc(list.Items, func(dc v1alpha1.DNSConfig) bool { return dc.DeletionTimestamp != nil })
	slices.SortFunc(configs, func(a, b v1alpha1.DNSConfig) int { return route.CompareAges(&a, &b) })
	return configs, nil
}

// run applies the oldest DNSConfig. It returns an error only if a retry may help.
func (r *reconciler) run(ctx context.Context, configs []v1alpha1.DNSConfig, restored string) (outcome, error) {
	result := outcome{ip: cmp.Or(configs[0].Status.Nameserver, &v1alpha1.NameserverStatus{}).IP}
	want, err := desire(configs, r.cfg)
	if err != nil {
		return result.failed(reasonInvalid, err), nil
	}
	result.ignored = want.ignored
	if err := r.inheritChildren(ctx, want.Labels[contract.LabelParentName]); err != nil {
		return result.failed(reasonFailed, err), err
	}

	if want.clusterIP != "" {
		restored = ""
	}
	svc, serviceErr := r.ensureService(ctx, want, cmp.Or(restored, result.ip, configs[0].Annotations[annotationAddress]), restored)
	refused := errors.Is(serviceErr, errAddressRefused)
	switch {
	case svc != nil:
		result.ip = svc.Spec.ClusterIP
	case refused:
		result.ip = ""
	}
	if serviceErr != nil && !refused {
		return result.failed(reasonFailed, serviceErr), serviceErr
	}
	result.service, result.restored = svc, restored

	deployment, err := kube.Ensure(ctx, r.client, want.Deployment())
	switch {
	case apierrors.IsInvalid(err):
		return result.failed(reasonInvalid, err), nil
	case err != nil:
		return result.failed(reasonFailed, err), err
	case refused:
		return result.failed(reasonAddressRefused, serviceErr), nil
	case want.clusterIP != "" && want.clusterIP != result.ip:
		result.ignored = append(result.ignored, fmt.Sprintf(
			"spec.nameserver.service.clusterIP (the adopted nameserver keeps %s; to move it, delete Service %s/%s)",
			result.ip, svc.Namespace, svc.Name))
	}
	return result.of(deployment), nil
}

// inheritChildren takes over the children of an earlier DNSConfig.
func (r *reconciler) inheritChildren(ctx context.Context, parentName string) error {
	for _, child := range r.children() {
		err := r.client.Get(ctx, client.ObjectKeyFromObject(child), child)
		if before := child.DeepCopyObject().(client.Object); child.GetLabels()[contract.LabelParentType] == contract.ParentNameserver {
			child.GetLabels()[contract.LabelParentName] = parentName
			err = kube.Save(ctx, r.client, before, child)
		}
		if client.IgnoreNotFound(err) != nil {
			return err
		}
	}
	return nil
}

// deleteChildren deletes the Service's record first, which would otherwise pass for a restored one.
func (r *reconciler) deleteChildren(ctx context.Context, record *corev1.ConfigMap) (err error) {
	if err := kube.Delete(ctx, r.client, record); err != nil {
		return err
	}
	for _, child := range r.children() {
		child.SetLabels(map[string]string{contract.LabelParentType: contract.ParentNameserver})
		err = errors.Join(err, kube.DeleteChild(ctx, r.client, child))
	}
	return err
}

// children returns empty objects with the names of all that a DNSConfig may own.
func (r *reconciler) children() []client.Object {
	named := func(name string) metav1.ObjectMeta { return metav1.ObjectMeta{Namespace: r.cfg.Namespace, Name: name} }
	return []client.Object{
		&appsv1.Deployment{ObjectMeta: named(childName)},
		&corev1.Service{ObjectMeta: named(childName)},
		&corev1.Service{ObjectMeta: named(trialName)},
	}
}
