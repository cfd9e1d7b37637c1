package gateway

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"

	gatewayv1alpha1 "github.com/coredns-ts/coredns-ts/api/gateway/v1alpha1"
	"github.com/coredns-ts/coredns-ts/internal/kube"
	"github.com/coredns-ts/coredns-ts/internal/kube/inspect"
	"github.com/coredns-ts/coredns-ts/internal/route/gatewayroute"
	"github.com/coredns-ts/coredns-ts/internal/tailnet"
	"github.com/coredns-ts/coredns-ts/internal/workload"
)

// Reasons of the Ready condition, beside those of a workload.Problem and of a replica's report.
const (
	reasonReady       = "Ready"
	reasonProgressing = "Progressing"
	reasonDeleting    = "Deleting"
	reasonNoImage     = "NoGatewayImage"
	reasonNoBinding   = "ClusterRoleBindingMissing"
	reasonInvalid     = "InvalidSpec"
	reasonFailed      = "WriteFailed"
)

var (
	// starting are the reasons that a replica reports on its usual way to work.
	starting = []string{"Starting", "WaitingForAuthKey", "Stopping"}
	// passing are the problems that can end without the user.
	passing = []string{reasonFailed, tailnet.ReasonUnavailable, tailnet.ReasonRateLimited, "ControlUnreachable", "DeviceDeleted", "KeyExpired", workload.ReasonAuthKeyRefused}
)

// report is the one place that writes status. failure is the error of the pass, if any.
func (r *reconciler) report(ctx context.Context, gw *gatewayv1alpha1.TailnetGateway, set workload.Status, failure error) error {
	before := gw.DeepCopy()
	replicaProblem := r.observe(ctx, &gw.Status, set.Replicas)
	problem := cmp.Or(set.Problem, replicaProblem)
	if apierrors.IsInvalid(failure) {
		problem = &workload.Problem{Reason: reasonInvalid, Message: "Kubernetes refuses the Pod settings; correct the spec: " + failure.Error()}
	} else if failure != nil {
		problem = &workload.Problem{Reason: reasonFailed, Message: failure.Error()}
	}
	state := progress(gw, set)
	if problem != nil {
		state = kube.State{Phase: kube.Retrying, Reason: problem.Reason, Message: problem.Message}
		// Only the operator knows whether it has another key to give.
		if !slices.Contains(passing, problem.Reason) || set.Problem != nil && set.Problem.Reason == workload.ReasonAuthKeyRefused {
			state.Phase = kube.Stalled
		}
	}
	state.Set(&gw.Status.Conditions, &gw.Status.ObservedGeneration, gw.Generation)
	return state.Write(ctx, r.Client, r.Events, before, gw, before.Status.Conditions)
}

// observe notes the replicas in status, and returns the first problem that one reports.
func (r *reconciler) observe(ctx context.Context, status *gatewayv1alpha1.TailnetGatewayStatus, replicas []*workload.Replica) (problem *workload.Problem) {
	status.ReadyReplicas, status.Devices = 0, nil
	for _, replica := range replicas {
		if replica.Up() && inspect.Serving(replica.Pod) {
			status.ReadyReplicas++
		}
		// The API server refuses a list that has a hostname twice.
		listed := slices.ContainsFunc(status.Devices, func(d gatewayv1alpha1.Device) bool { return d.Hostname == replica.Hostname() })
		if replica.Hostname() != "" && !replica.AsksForKey() && !listed {
			status.Devices = append(status.Devices, gatewayv1alpha1.Device{Hostname: replica.Hostname(), TailnetIPs: replica.IPs()})
		}
		report := r.reportOf(ctx, replica)
		status.Domain = cmp.Or(report.Domain, status.Domain)
		if p := report.Problem; p != nil && problem == nil && !slices.Contains(starting, p.Reason) {
			problem = &workload.Problem{Reason: p.Reason, Message: fmt.Sprintf("Pod %s/%s: %s", r.Config.Namespace, replica.Name, p.Message)}
			if p.Reason == "" || len(metavalidation.IsValidConditionReason(p.Reason)) > 0 {
				problem.Reason = "ReplicaProblem"
			}
		}
	}
	return problem
}

// reportOf returns the head of what a replica's running Pod has reported. What cannot be read counts as not reported.
func (r *reconciler) reportOf(ctx context.Context, replica *workload.Replica) gatewayroute.Report {
	cm, _ := kube.Find[corev1.ConfigMap](ctx, r.Client, r.Config.Namespace, gatewayroute.ReportName(replica.Name))
	if pod := replica.Pod; cm != nil && pod != nil && pod.DeletionTimestamp == nil {
		if report, _ := gatewayroute.ReadHead(cm); report.PodUID == pod.UID {
			return report
		}
	}
	return gatewayroute.Report{}
}

// progress describes a gateway that has no problem.
func progress(gw *gatewayv1alpha1.TailnetGateway, set workload.Status) kube.State {
	count := fmt.Sprintf("%d of %d replicas are ready", gw.Status.ReadyReplicas, gw.ReplicaCount())
	switch {
	case gw.DeletionTimestamp != nil:
		return kube.State{Phase: kube.Progressing, Reason: reasonDeleting, Message: set.Waiting}
	case gw.Status.ReadyReplicas < gw.ReplicaCount() || set.Waiting != "":
		return kube.State{Phase: kube.Progressing, Reason: reasonProgressing, Message: count + "; " + cmp.Or(set.Waiting, "one is stopping or has only just joined")}
	case !set.RolledOut:
		return kube.State{Phase: kube.Progressing, Reason: reasonProgressing, Message: count + "; they are being replaced one at a time"}
	}
	return kube.State{Phase: kube.Ready, Reason: reasonReady, Message: strings.Join(append([]string{count}, set.Ignored...), "; no effect: ")}
}
