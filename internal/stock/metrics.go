package stock

import (
	"context"
	"fmt"
	"maps"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/coredns-ts/coredns-ts/api/v1alpha1"
	"github.com/coredns-ts/coredns-ts/internal/contract"
	"github.com/coredns-ts/coredns-ts/internal/kube"
	"github.com/coredns-ts/coredns-ts/internal/workload"
)

// +kubebuilder:rbac:groups="",resources=services,verbs=list;watch
// +kubebuilder:rbac:groups="",namespace=tailscale,resources=services,verbs=get;create;patch;delete
// +kubebuilder:rbac:groups=monitoring.coreos.com,namespace=tailscale,resources=servicemonitors,verbs=get;create;patch;delete

// Labels of the metrics Service, in place of the parent labels. Users' dashboards
// know them from the incumbent.
const (
	labelMetricsTarget = "tailscale.com/metrics-target"
	labelProxyType     = "ts_proxy_type"
	labelProxyParent   = "ts_proxy_parent_name"
	labelJob           = "ts_prom_job"
)

// ensureMetrics makes or removes the metrics Service and its ServiceMonitor.
func (p *pass) ensureMetrics(ctx context.Context) error {
	svc, metrics := p.metricsService(), p.class.Metrics
	if metrics == nil || !metrics.Enable {
		// Without the Service there is no monitor either, which spares a request.
		if err := p.Client.Get(ctx, client.ObjectKeyFromObject(svc), &corev1.Service{}); err != nil {
			return client.IgnoreNotFound(err)
		}
		if err := p.ensureMonitor(ctx, svc, nil); err != nil {
			return err
		}
		return kube.DeleteChild(ctx, p.Client, svc)
	}
	if _, err := kube.Ensure(ctx, p.Client, svc); err != nil {
		return err
	}
	return p.ensureMonitor(ctx, svc, metrics.ServiceMonitor)
}

func (p *pass) metricsService() *corev1.Service {
	parentType, parent := p.set.Labels[contract.LabelParentType], p.set.Labels[contract.LabelParentName]
	job := fmt.Sprintf("ts_%s_%s", parentType, parent)
	svc := &corev1.Service{
		ObjectMeta: p.Meta(p.set.Name + "-metrics"),
		Spec: corev1.ServiceSpec{
			Selector: p.set.Labels,
			Ports:    []corev1.ServicePort{{Name: "metrics", Port: contract.ProxyHealthPort}},
		},
	}
	svc.Labels = map[string]string{
		contract.LabelManaged: "true",
		labelMetricsTarget:    p.set.Name,
		labelProxyType:        parentType,
		labelProxyParent:      parent,
		labelJob:              strings.TrimRight(job[:min(len(job), validation.LabelValueMaxLength)], "-_."),
	}
	return svc
}

func (p *pass) ensureMonitor(ctx context.Context, svc *corev1.Service, settings *v1alpha1.ServiceMonitor) error {
	monitor := &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": "monitoring.coreos.com/v1",
		"kind":       "ServiceMonitor",
		"spec": map[string]any{
			"namespaceSelector": map[string]any{"matchNames": []any{svc.Namespace}},
			"endpoints":         []any{map[string]any{"port": "metrics"}},
			"jobLabel":          labelJob,
			"targetLabels":      []any{labelProxyParent, labelProxyType},
		},
	}}
	_ = unstructured.SetNestedStringMap(monitor.Object, svc.Labels, "spec", "selector", "matchLabels") // The path is free.
	monitor.SetNamespace(svc.Namespace)
	monitor.SetName(svc.Name)
	monitor.SetOwnerReferences(svc.OwnerReferences)
	monitor.SetLabels(svc.Labels)

	if settings == nil || !settings.Enable {
		if err := kube.DeleteChild(ctx, p.Client, monitor); !meta.IsNoMatchError(err) {
			return err
		}
		return nil
	}
	labels := settings.Labels.Strings()
	maps.Copy(labels, svc.Labels)
	monitor.SetLabels(labels)
	p.Status.Requeue(workload.PollInterval) // A kind that may not be installed is not watched.
	_, err := kube.Ensure(ctx, p.Client, monitor)
	if meta.IsNoMatchError(err) {
		p.Status.Report(ReasonServiceMonitor, "ProxyClass %q asks for a ServiceMonitor, and the cluster has no such CRD; install the Prometheus operator, or turn off metrics.serviceMonitor", p.set.ProxyClass)
		return nil
	}
	return err
}
