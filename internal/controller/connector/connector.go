// Package connector runs the subnet routers, exit nodes and app connectors that
// Connector resources describe, in the layout of Tailscale's own operator.
package connector

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"time"

	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/coredns-ts/coredns-ts/api/v1alpha1"
	"github.com/coredns-ts/coredns-ts/internal/contract"
	"github.com/coredns-ts/coredns-ts/internal/incumbent"
	"github.com/coredns-ts/coredns-ts/internal/kube"
	"github.com/coredns-ts/coredns-ts/internal/stock"
	"github.com/coredns-ts/coredns-ts/internal/workload"
)

// +kubebuilder:rbac:groups=tailscale.com,resources=connectors,verbs=list;watch;patch
// +kubebuilder:rbac:groups=tailscale.com,resources=connectors/status,verbs=patch
// +kubebuilder:rbac:groups="",namespace=tailscale,resources=services,verbs=get;create;patch;delete

// Reasons of the ConnectorReady condition, named as the incumbent names them.
const (
	ReasonCreated        = "ConnectorCreated"
	ReasonCreating       = "ConnectorCreating"
	ReasonCreationFailed = "ConnectorCreationFailed"
	ReasonInvalid        = "ConnectorInvalid"
)

type reconciler struct{ *stock.Manager }

// Setup adds the Connector controller to mgr.
func Setup(mgr ctrl.Manager, proxies *stock.Manager) error {
	b := ctrl.NewControllerManagedBy(mgr).For(&v1alpha1.Connector{}).WithOptions(kube.Options(4))
	return proxies.Watch(b, contract.ParentConnector, &v1alpha1.ConnectorList{}).
		Complete(reconcile.AsReconciler(mgr.GetClient(), &reconciler{proxies}))
}

func (r *reconciler) Reconcile(ctx context.Context, cn *v1alpha1.Connector) (reconcile.Result, error) {
	if cn.DeletionTimestamp != nil {
		return kube.Result(r.remove(ctx, cn))
	}
	return kube.Result(r.run(ctx, cn))
}

func (r *reconciler) run(ctx context.Context, cn *v1alpha1.Connector) (time.Duration, error) {
	routes, err := advertisedRoutes(cn)
	if err != nil {
		return 0, r.refuse(ctx, cn, invalid(err.Error()+"; replicas that run are left as they are"))
	}
	status, err := r.apply(ctx, cn, routes)
	if kube.IsStale(err) {
		return 0, err
	}
	if err != nil {
		return 0, errors.Join(err, r.refuse(ctx, cn, kube.State{Phase: kube.Retrying, Reason: ReasonCreationFailed, Message: err.Error()}))
	}
	r.noteDeadRoutes(ctx, routes, &status)
	before := cn.DeepCopy()
	return status.RequeueAfter, r.writeStatus(ctx, before, cn, report(cn, status))
}

func (r *reconciler) apply(ctx context.Context, cn *v1alpha1.Connector, routes []netip.Prefix) (workload.Status, error) {
	if err := kube.SetFinalizer(ctx, r.Client, cn, contract.Finalizer, true); err != nil {
		return workload.Status{}, err
	}
	set, err := r.proxySet(ctx, cn, routes)
	if err != nil {
		return workload.Status{}, err
	}
	if _, err := kube.Ensure(ctx, r.Client, incumbent.ConnectorService(r.Config.Namespace, set.Name, set.Labels, set.Selector)); err != nil {
		return workload.Status{}, err
	}
	return r.Apply(ctx, set)
}

func report(cn *v1alpha1.Connector, status workload.Status) kube.State {
	var routes []string
	if router := cn.Spec.SubnetRouter; router != nil {
		for _, route := range router.AdvertiseRoutes {
			routes = append(routes, string(route))
		}
	}
	cn.Status = v1alpha1.ConnectorStatus{
		Conditions:     cn.Status.Conditions,
		SubnetRoutes:   strings.Join(routes, ","),
		IsExitNode:     cn.Spec.ExitNode,
		IsAppConnector: cn.Spec.AppConnector != nil,
	}
	devices := status.Up()
	for _, device := range devices {
		cn.Status.Devices = append(cn.Status.Devices, v1alpha1.ConnectorDevice{Hostname: device.FQDN(), TailnetIPs: device.IPs(), StaticEndpoints: stock.StaticEndpoints(device)})
	}
	if len(devices) > 0 {
		cn.Status.Hostname, cn.Status.TailnetIPs = devices[0].FQDN(), devices[0].IPs()
	}

	kube.SetFieldsIgnored(&cn.Status.Conditions, cn.Generation, append(cn.Spec.Unknown.Ignored(), status.Ignored...)...)
	count := fmt.Sprintf("%d of %d replicas are on the tailnet", len(devices), replicas(cn))
	switch {
	case status.Problem != nil:
		return setReady(cn, stock.StateOf(*status.Problem))
	case len(devices) < int(replicas(cn)):
		return setReady(cn, kube.State{Phase: kube.Progressing, Reason: ReasonCreating, Message: count + ": " + status.Waiting})
	}
	return stock.Settled(status, setReady(cn, kube.State{Phase: kube.Ready, Reason: ReasonCreated, Message: count}))
}

func setReady(cn *v1alpha1.Connector, state kube.State) kube.State {
	kube.SetCondition(&cn.Status.Conditions, cn.Generation, v1alpha1.ConnectorReady, state.Phase == kube.Ready, state.Reason, state.Message)
	return state
}

func invalid(message string) kube.State {
	return kube.State{Phase: kube.Stalled, Reason: ReasonInvalid, Message: message}
}

// refuse says why a Connector is not ready, and keeps the rest of its status.
func (r *reconciler) refuse(ctx context.Context, cn *v1alpha1.Connector, state kube.State) error {
	before := cn.DeepCopy()
	return r.writeStatus(ctx, before, cn, setReady(cn, state))
}

func (r *reconciler) writeStatus(ctx context.Context, before, cn *v1alpha1.Connector, state kube.State) error {
	state.Set(&cn.Status.Conditions, &cn.Status.ObservedGeneration, cn.Generation)
	if before.Status.ObservedGeneration < 0 {
		// That is the CRD's default, which lacks the roles. Without it the patch also has those that are false.
		before.Status = v1alpha1.ConnectorStatus{}
	}
	return state.Write(ctx, r.Client, r.Events, before, cn, before.Status.Conditions)
}

func (r *reconciler) remove(ctx context.Context, cn *v1alpha1.Connector) (time.Duration, error) {
	if !controllerutil.ContainsFinalizer(cn, contract.Finalizer) {
		return 0, nil
	}
	if cn.Spec.Tailnet != "" {
		return 0, r.refuse(ctx, cn, invalid(fmt.Sprintf("its devices are on tailnet %s, for which this operator has no credentials; "+
			"delete them and the objects labelled %s=%s by hand, then remove the finalizer", cn.Spec.Tailnet, contract.LabelParentName, cn.Name)))
	}
	set, err := r.proxySet(ctx, cn, nil)
	if err != nil {
		return 0, err
	}
	status, err := r.Remove(ctx, set)
	if err == nil && status.Problem != nil {
		err = r.refuse(ctx, cn, stock.StateOf(*status.Problem))
	}
	if err != nil || !status.Removed {
		return status.RequeueAfter, err
	}
	// The Service goes last, since it keeps the children's name known until then.
	if err := kube.DeleteChild(ctx, r.Client, incumbent.ConnectorService(r.Config.Namespace, set.Name, set.Labels, set.Selector)); err != nil {
		return 0, err
	}
	return 0, kube.SetFinalizer(ctx, r.Client, cn, contract.Finalizer, false)
}
