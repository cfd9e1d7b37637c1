package expose

import (
	"context"
	"errors"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/coredns-ts/coredns-ts/api/v1alpha1"
	"github.com/coredns-ts/coredns-ts/internal/kube"
	"github.com/coredns-ts/coredns-ts/internal/kube/inspect"
	"github.com/coredns-ts/coredns-ts/internal/nameserver"
	"github.com/coredns-ts/coredns-ts/internal/servicerecords"
	"github.com/coredns-ts/coredns-ts/internal/stock/exposeproxy"
)

// +kubebuilder:rbac:groups=apps,namespace=tailscale,resources=deployments,verbs=get;list;watch;create;patch;delete
// +kubebuilder:rbac:groups="",namespace=tailscale,resources=services,verbs=get;create;patch;delete

const nameserverReplicas = 2

func (r *configReconciler) nameserver(cc *v1alpha1.ClusterConfig) nameserver.Spec {
	return nameserver.Spec{
		ObjectMeta: childMeta(cc, r.Config.Namespace, exposeproxy.NameserverName),
		Image:      r.Config.NameserverImage,
		Replicas:   nameserverReplicas,
		Zones:      []string{cc.Status.Domain},
		Records:    servicerecords.ConfigMapName,
	}
}

func (r *configReconciler) runNameserver(ctx context.Context, cc *v1alpha1.ClusterConfig) error {
	set := func(v verdict) { setCondition(cc, v1alpha1.ClusterConfigNameserverReady, v) }
	if r.Config.NameserverImage == "" {
		set(verdict{reason: ReasonNoNameserverImage, message: "the operator knows no image for the nameserver; start it with --nameserver-image"})
		return nil
	}
	deployment, err := r.applyNameserver(ctx, r.nameserver(cc))
	r.nameserverSettled = err == nil && inspect.RolledOut(deployment)
	switch {
	case kube.IsStale(err):
	case err != nil:
		set(failure(ReasonFailed, err))
	case deployment.Status.ReadyReplicas == 0:
		set(verdict{reason: ReasonStarting, message: fmt.Sprintf("Deployment %s/%s has no ready Pod; if this lasts, describe its Pods", deployment.Namespace, deployment.Name)})
	default:
		set(verdict{true, ReasonReady, "the nameserver is ready"})
	}
	return err
}

func (r *configReconciler) applyNameserver(ctx context.Context, spec nameserver.Spec) (*appsv1.Deployment, error) {
	service := spec.Service()
	// A rule cannot change a packet's family, and the range is IPv4.
	service.Spec.IPFamilies = []corev1.IPFamily{corev1.IPv4Protocol}
	if _, err := kube.Ensure(ctx, r.Client, service); err != nil {
		return nil, err
	}
	return kube.Ensure(ctx, r.Client, spec.Deployment())
}

func (r *configReconciler) removeNameserver(ctx context.Context, cc *v1alpha1.ClusterConfig) error {
	spec := r.nameserver(cc)
	return errors.Join(kube.DeleteChild(ctx, r.Client, spec.Deployment()), kube.DeleteChild(ctx, r.Client, spec.Service()))
}
