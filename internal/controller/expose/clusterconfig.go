package expose

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/coredns-ts/coredns-ts/api/v1alpha1"
	"github.com/coredns-ts/coredns-ts/internal/contract"
	"github.com/coredns-ts/coredns-ts/internal/kube"
	"github.com/coredns-ts/coredns-ts/internal/servicerecords"
	"github.com/coredns-ts/coredns-ts/internal/stock"
	"github.com/coredns-ts/coredns-ts/internal/stock/exposeproxy"
)

// +kubebuilder:rbac:groups=tailscale.com,resources=clusterconfigs,verbs=list;watch;patch
// +kubebuilder:rbac:groups=tailscale.com,resources=clusterconfigs/status,verbs=patch
// +kubebuilder:rbac:groups=tailscale.com,resources=clusterconfigs/finalizers,verbs=update

// Reasons of a ClusterConfig's conditions. Problems with the proxies carry the workload package's.
const (
	ReasonReady         = "Ready"
	ReasonAccepted      = "Accepted"
	ReasonDuplicate     = "Duplicate"
	ReasonInvalidDomain = "InvalidDomain"
	ReasonInvalidCIDR   = "InvalidCIDR"
	ReasonStarting      = "Starting"
	ReasonFailed        = "Failed"
	ReasonDeleting      = "Deleting"

	ReasonNoNameserverImage = "NoNameserverImage"
)

// conditionForwarding is false while the records or the proxies' tables cannot be kept, and otherwise absent.
const conditionForwarding = "Forwarding"

// recheckInterval is how often we look at what we do not watch: the cluster's
// ranges and the tailnet's split DNS.
const recheckInterval = 10 * time.Minute

// configReconciler runs a ClusterConfig's proxies and nameserver. It publishes
// the accepted domain and range in the status, which the forwarder follows.
type configReconciler struct {
	*stock.Manager
	events events.EventRecorder

	networks memo[[]network]
	splitDNS memo[verdict]
	// proxiesSettled and nameserverSettled say whether the last run found the rollouts finished.
	proxiesSettled, nameserverSettled bool
}

// verdict is the content of a condition.
type verdict struct {
	holds           bool
	reason, message string
}

func failure(reason string, err error) verdict { return verdict{reason: reason, message: err.Error()} }

func setCondition(cc *v1alpha1.ClusterConfig, conditionType string, v verdict) {
	kube.SetCondition(&cc.Status.Conditions, cc.Generation, conditionType, v.holds, v.reason, v.message)
}

func (r *configReconciler) Reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	configs, err := byPrecedence(ctx, r.Client)
	i := slices.IndexFunc(configs, func(cc v1alpha1.ClusterConfig) bool { return cc.Name == req.Name })
	if i < 0 {
		return kube.Result(0, err)
	}
	cc := &configs[i]
	switch {
	case i > 0:
		return kube.Result(0, r.standBy(ctx, cc, configs[0].Name))
	case cc.DeletionTimestamp != nil:
		return kube.Result(r.remove(ctx, cc))
	}
	inForce, err := r.accept(ctx, cc)
	if err != nil || !inForce {
		return kube.Result(recheckInterval, err)
	}
	before := cc.DeepCopy()
	after, err := r.run(ctx, cc)
	if kube.IsStale(err) { // The conditions may still tell of an older spec.
		return kube.Result(after, errors.Join(err, kube.PatchStatus(ctx, r.Client, before, cc)))
	}
	return kube.Result(after, errors.Join(err, r.summarize(ctx, before, cc)))
}

func (r *configReconciler) standBy(ctx context.Context, cc *v1alpha1.ClusterConfig, first string) error {
	if cc.DeletionTimestamp != nil {
		return kube.SetFinalizer(ctx, r.Client, cc, contract.Finalizer, false)
	}
	before := cc.DeepCopy()
	setCondition(cc, v1alpha1.ClusterConfigAccepted, verdict{
		reason:  ReasonDuplicate,
		message: fmt.Sprintf("a cluster has one ClusterConfig, and %s came first; edit that one, or delete it so that the next takes over", first),
	})
	return r.summarize(ctx, before, cc)
}

// accept puts a valid spec in force, and leaves the last good one there
// otherwise. That is stored before anything acts on it, so it can be undone.
func (r *configReconciler) accept(ctx context.Context, cc *v1alpha1.ClusterConfig) (inForce bool, err error) {
	domain, addresses, v, err := r.validate(ctx, cc)
	if err != nil {
		return false, r.reportFailure(ctx, cc, err)
	}
	if (v.holds || cc.Status.Domain != "") && !controllerutil.ContainsFinalizer(cc, contract.Finalizer) {
		// The cache may not show yet that another one has just been put in force.
		if configs, err := byPrecedence(ctx, r.Live); err != nil || len(configs) == 0 || configs[0].UID != cc.UID {
			return false, err
		}
		if err := kube.SetFinalizer(ctx, r.Client, cc, contract.Finalizer, true); err != nil {
			return false, r.reportFailure(ctx, cc, err)
		}
	}
	before := cc.DeepCopy()
	if v.holds {
		cc.Status.Domain, cc.Status.CIDR = domain, addresses.String()
	} else if cc.Status.Domain != "" {
		v.message += fmt.Sprintf("; until then %s and %s stay in force", cc.Status.Domain, cc.Status.CIDR)
	}
	setCondition(cc, v1alpha1.ClusterConfigAccepted, v)
	if !v.holds {
		return cc.Status.Domain != "", r.summarize(ctx, before, cc)
	}
	return cc.Status.Domain != "", kube.PatchStatus(ctx, r.Client, before, cc)
}

func (r *configReconciler) validate(ctx context.Context, cc *v1alpha1.ClusterConfig) (domain string, addresses servicerecords.Range, v verdict, err error) {
	domain, invalid := checkDomain(cc.Spec.Domain, cc.Status.ProxyNodes)
	if invalid != nil {
		return domain, addresses, failure(ReasonInvalidDomain, invalid), nil
	}
	networks, ok := r.networks.get(fmt.Sprint(cc.UID, cc.Generation))
	if !ok {
		if networks, err = clusterNetworks(ctx, r.Live, r.Config.Namespace); err != nil {
			return domain, addresses, v, err
		}
		r.networks.set(networks, recheckInterval)
	}
	if addresses, invalid = parseCIDR(cc.Spec.CIDR); invalid == nil {
		invalid = checkOverlap(addresses, networks)
	}
	if invalid == nil && addresses.String() != cc.Status.CIDR {
		stored, err := kube.Find[corev1.ConfigMap](ctx, r.Client, r.Config.Namespace, servicerecords.ConfigMapName)
		if err != nil {
			return domain, addresses, v, err
		}
		records, _ := parseRecords(stored) // The forwarder reports and repairs damage.
		if invalid = checkMove(records, addresses); invalid == nil && cc.Status.CIDR != "" {
			invalid = r.checkProxiesCanChange(ctx, cc)
		}
	}
	if invalid != nil {
		return domain, addresses, failure(ReasonInvalidCIDR, invalid), nil
	}
	return domain, addresses, verdict{true, ReasonAccepted, fmt.Sprintf("Services get names in %s and addresses in %s", domain, addresses)}, nil
}

// run keeps the proxies, the nameserver and split DNS, and notes their state in cc.
func (r *configReconciler) run(ctx context.Context, cc *v1alpha1.ClusterConfig) (time.Duration, error) {
	addresses, err := servicerecords.ParseRange(cc.Status.CIDR)
	if err != nil {
		return 0, fmt.Errorf("status.cidr: %w", err)
	}
	cc.Status.Nameservers = addrStrings(addresses.Addresses(exposeproxy.Replicas(cc), servicerecords.NameserverOffset))
	nameserverErr := r.runNameserver(ctx, cc)
	proxiesAfter, proxiesErr := r.runProxies(ctx, cc, addresses)
	return kube.Soonest(recheckInterval, proxiesAfter, r.keepSplitDNS(ctx, cc, addresses)), errors.Join(nameserverErr, proxiesErr)
}

// remove takes down everything that a deleted ClusterConfig made, and then lets it go.
func (r *configReconciler) remove(ctx context.Context, cc *v1alpha1.ClusterConfig) (time.Duration, error) {
	if !controllerutil.ContainsFinalizer(cc, contract.Finalizer) {
		return 0, nil
	}
	before := cc.DeepCopy()
	waiting, after, err := r.removeChildren(ctx, cc)
	if err != nil {
		return 0, err
	}
	if waiting == "" {
		return 0, kube.SetFinalizer(ctx, r.Client, cc, contract.Finalizer, false)
	}
	return after, r.writeState(ctx, before, cc, kube.State{Phase: kube.Progressing, Reason: ReasonDeleting, Message: waiting})
}

// removeChildren returns what it still waits for, if anything. A tailnet API
// that is away does not keep the proxies running.
func (r *configReconciler) removeChildren(ctx context.Context, cc *v1alpha1.ClusterConfig) (waiting string, after time.Duration, err error) {
	if err := r.dropSplitDNS(ctx, cc); err != nil {
		waiting, after = "removing the split DNS entry: "+err.Error(), retryAfter(err)
	}
	if err := r.removeNameserver(ctx, cc); err != nil {
		return "", 0, err
	}
	status, err := r.Remove(ctx, r.proxySet(cc, servicerecords.Range{}))
	if err != nil {
		return "", 0, err
	}
	if status.Problem != nil {
		// One outage of the API holds up both the split DNS entry and the devices.
		waiting = strings.TrimPrefix(waiting+"; "+status.Problem.Message, "; ")
	} else if !status.Removed {
		waiting = cmp.Or(waiting, "waiting for the proxies to stop")
	}
	// The forwarder deletes these, and must see this ClusterConfig go before the next one comes.
	records, err := kube.Find[corev1.ConfigMap](ctx, r.Client, r.Config.Namespace, servicerecords.ConfigMapName)
	if records != nil && isChild(records) {
		waiting = cmp.Or(waiting, "waiting for the records to be deleted")
		after = time.Second
	}
	return waiting, kube.Soonest(after, status.RequeueAfter), err
}

// memo keeps the result of a costly look-up while its subject stays the same.
type memo[T any] struct {
	subject string
	value   T
	expires time.Time
}

func (m *memo[T]) get(subject string) (T, bool) {
	if subject != m.subject {
		*m = memo[T]{subject: subject}
	}
	return m.value, time.Now().Before(m.expires)
}

// set stores the value for the subject of the last get.
func (m *memo[T]) set(value T, lifetime time.Duration) {
	m.value, m.expires = value, time.Now().Add(lifetime)
}
