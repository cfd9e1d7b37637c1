// Package plan decides what the accesses of one gateway need: routes, the search
// for devices, and each access's status. It does no I/O.
package plan

import (
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/coredns-ts/coredns-ts/api/gateway/v1alpha1"
	"github.com/coredns-ts/coredns-ts/internal/route"
	"github.com/coredns-ts/coredns-ts/internal/route/gatewayroute"
)

const (
	// Grace is how long a device that has left the tailnet keeps its route.
	Grace = 5 * time.Minute
	// Rest is how long a port that nobody wants keeps its listen port, and the last
	// such port its ClusterIP. It outlasts DNS caches, kube-proxy's lag and a slow write.
	Rest = 2 * time.Minute
)

// Input is the cluster as the cache shows it. Make changes none of it, and Amend only the Ledger.
type Input struct {
	Now time.Time
	// Name is the gateway's. Gateway is nil if it is missing or being deleted.
	Name    string
	Gateway *v1alpha1.TailnetGateway
	// Namespace is the operator's.
	Namespace string
	// Reserved are names and wildcards that no access may touch.
	Reserved route.Reserved
	Limits   Limits

	// Accesses are those that name the gateway.
	Accesses   []*v1alpha1.TailnetAccess
	Namespaces map[string]labels.Set
	// Replicas are the gateway's serving Pods.
	Replicas []Replica
	// Services and Slices are all that the plugin would read in Namespace, or for Amend the touched ones.
	Services []*corev1.Service
	Slices   []*discoveryv1.EndpointSlice
	// Search is the gateway's search ConfigMap, or nil.
	Search *corev1.ConfigMap

	// Ledger is that of the previous Plan. After a restart it is zero.
	Ledger Ledger
	// Refusals has the error of each object whose last write failed, by its name.
	Refusals map[string]string
	// Frozen is set if the search ConfigMap could not be written. No listen port is then given out.
	Frozen bool
}

// A Replica is a serving Pod and its own report, which is zero until it has written one.
type Replica struct {
	Pod    *corev1.Pod
	Report gatewayroute.Report
	// ReportVersion is the resource version of the report's ConfigMap.
	ReportVersion string
	Reader        gatewayroute.Reader
}

// A Plan is what should exist.
type Plan struct {
	// Search, if not nil, must be written before any of Routes: it reserves their listen ports.
	Search *corev1.ConfigMap
	// Routes are by the name of their Service. They include those that only rest.
	Routes map[string]*Route
	// Scope, if not nil, lists the only Services that Routes speaks of. The others are as in the last plan.
	Scope    []string
	Statuses map[types.NamespacedName]Status
	Ledger   Ledger
	// Used counts the gateway's names and ports, resting ones included.
	Used Usage
	// Again, if not zero, is when the passing of time alone changes the plan.
	Again time.Time
}

type planner struct {
	Input
	// views are the reports of the replicas that have a live view of the tailnet.
	views        []gatewayroute.Report
	podAddresses map[corev1.IPFamily][]string
	domain       string
	// drafts and readings are by the name of their Service.
	drafts   map[string]*draft
	readings map[string]*reading
	search   search
	pool     pool
	// used is by account, and total is the gateway's.
	used     map[string]Usage
	total    Usage
	carriers map[string][]*corev1.Service
	slicesOf map[string][]*discoveryv1.EndpointSlice
	again    time.Time
	// below has the records under each domain.
	below map[string][]carrier
	// wildcards are the wants for shared wildcards, by their domain.
	wildcards map[string][]*want
	requests  []*request
	statuses  map[types.NamespacedName]Status
	// unamendable is set if the next plan must be whole, as when routes compete for a listen port or for room.
	unamendable bool
}

func newPlanner(in Input) *planner {
	return &planner{Input: in, drafts: make(map[string]*draft, len(in.Services)), used: map[string]Usage{}, podAddresses: map[corev1.IPFamily][]string{}}
}

// Make plans one gateway.
func Make(in Input) Plan {
	p := newPlanner(in)
	p.readServices()
	p.readSearch()
	p.readRoutes()
	p.readReports()
	p.indexCarriers()

	p.Accesses = byAge(in.Accesses)
	for _, access := range p.Accesses {
		if access.DeletionTimestamp == nil {
			p.requests = append(p.requests, p.newRequest(access))
		}
	}
	searchMap := p.finishSearch(p.requests)
	p.matchDevices(p.requests)
	p.admit(wantsOf(p.requests, func(r *request) []*want { return slices.Collect(maps.Values(r.wants)) }))

	out := Plan{Routes: p.finishRoutes(), Statuses: map[types.NamespacedName]Status{}}
	for _, r := range p.requests {
		for _, w := range r.wants {
			p.judge(w)
		}
		out.Statuses[r.key()] = p.statusOf(r)
	}
	out.Search, out.Ledger = p.searchToWrite(searchMap), p.ledger()
	out.Ledger.whole, out.Used, out.Again = p, p.total, p.again
	p.Ledger, p.statuses, p.unamendable = out.Ledger, out.Statuses, p.unamendable || p.Frozen || out.Search != nil
	return out
}

func byAge(accesses []*v1alpha1.TailnetAccess) []*v1alpha1.TailnetAccess {
	return slices.SortedFunc(slices.Values(accesses), route.CompareAges)
}

// due reports whether a deadline has passed, and otherwise notes it for Plan.Again.
func (p *planner) due(deadline time.Time) bool {
	if !p.Now.Before(deadline) {
		return true
	}
	if p.again.IsZero() || deadline.Before(p.again) {
		p.again = deadline
	}
	return false
}
