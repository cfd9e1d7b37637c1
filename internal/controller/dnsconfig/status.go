package dnsconfig

import (
	"context"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/coredns-ts/coredns-ts/api/v1alpha1"
	"github.com/coredns-ts/coredns-ts/internal/kube"
	"github.com/coredns-ts/coredns-ts/internal/kube/inspect"
)

// Reasons for the NameserverReady condition. The first three are the incumbent's too.
const (
	reasonReady          = "NameserverCreated"
	reasonFailed         = "NameserverCreationFailed"
	reasonMultiple       = "MultipleDNSConfigsPresent"
	reasonStarting       = "NameserverStarting"
	reasonScaledToZero   = "NameserverScaledToZero"
	reasonInvalid        = "DNSConfigInvalid"
	reasonAddressRefused = "ClusterIPUnavailable"
)

// outcome is what to say in a DNSConfig's status.
type outcome struct {
	ip              string
	reason, message string
	ignored         []string
	// service is set once the address is settled, and restored is the one that a backup asked for, if any.
	service  *corev1.Service
	restored string
	// stuck is set if the Deployment has given up, and rollingOut while it has yet to get where it should.
	stuck, rollingOut bool
}

func (o outcome) state() kube.State {
	state := kube.State{Phase: kube.Stalled, Reason: o.reason, Message: o.message}
	switch settled := o.reason == reasonReady || o.reason == reasonScaledToZero; {
	case settled && o.rollingOut:
		state = kube.State{Phase: kube.Progressing, Reason: kube.ReasonRollingOut, Message: "not every Pod of the nameserver is up to date and ready"}
	case settled:
		state.Phase = kube.Ready
	case o.reason == reasonStarting:
		state.Phase = kube.Progressing
	case o.reason == reasonFailed && !o.stuck:
		state.Phase = kube.Retrying
	}
	return state
}

func (o outcome) failed(reason string, err error) outcome {
	o.reason, o.message = reason, err.Error()
	if o.ip != "" {
		o.message = fmt.Sprintf("%v; the nameserver stays at %s", err, o.ip)
	}
	return o
}

// of describes a Deployment that is as the DNSConfig wants it.
func (o outcome) of(deployment *appsv1.Deployment) outcome {
	replicas, ready := *deployment.Spec.Replicas, deployment.Status.ReadyReplicas
	advice := fmt.Sprintf("see kubectl -n %s describe pods -l app=%s", deployment.Namespace, childName)
	o.rollingOut = !inspect.RolledOut(deployment)
	switch stuck := whyStuck(deployment); {
	case replicas == 0:
		o.reason, o.message = reasonScaledToZero, "spec.nameserver.replicas is 0, so nothing answers at "+o.ip
	case stuck != "":
		o.stuck, o.reason, o.message = true, reasonFailed, fmt.Sprintf("the rollout is stuck (%s); %s", stuck, advice)
	case ready == 0:
		o.reason, o.message = reasonStarting, "no Pod is ready yet; "+advice
	default:
		o.reason, o.message = reasonReady, fmt.Sprintf("%d/%d Pods answer at %s", min(ready, replicas), replicas, o.ip)
	}
	return o
}

func whyStuck(deployment *appsv1.Deployment) string {
	for _, c := range deployment.Status.Conditions {
		if c.Type == appsv1.DeploymentReplicaFailure && c.Status == corev1.ConditionTrue ||
			c.Type == appsv1.DeploymentProgressing && c.Status == corev1.ConditionFalse {
			return c.Message
		}
	}
	return ""
}

// report is the one place that writes status.
func (r *reconciler) report(ctx context.Context, dc *v1alpha1.DNSConfig, o outcome) error {
	before := dc.DeepCopy()
	dc.Status.Nameserver = nil
	if o.ip != "" {
		dc.Status.Nameserver = &v1alpha1.NameserverStatus{IP: o.ip}
	}
	state := o.state()
	state.Set(&dc.Status.Conditions, &dc.Status.ObservedGeneration, dc.Generation)
	kube.SetCondition(&dc.Status.Conditions, dc.Generation, v1alpha1.NameserverReady, o.reason == reasonReady, o.reason, o.message)
	kube.SetFieldsIgnored(&dc.Status.Conditions, dc.Generation, o.ignored...)
	return state.Write(ctx, r.client, r.events, before, dc, before.Status.Conditions)
}
