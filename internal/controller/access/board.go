package access

import (
	"maps"
	"reflect"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/coredns-ts/coredns-ts/internal/controller/access/plan"
)

// board holds the latest plans for the writers, and the writers' failures for the planner.
type board struct {
	mu    sync.Mutex
	plans map[string]posted
	// routes are those of all plans.
	routes map[string]*plan.Route
	// refusals are by the name of the object.
	refusals map[string]string
	// touched are by gateway. One that is missing needs a whole plan.
	touched map[string]sets.Set[string]
}

// posted is one gateway's plan. Only its Ledger still changes, and that belongs to the planner.
type posted struct {
	plan.Plan
	exists   bool
	replicas []plan.Replica
	took     time.Duration
	// since is when each access's reason last changed.
	since map[types.NamespacedName]time.Time
}

func newBoard() *board {
	return &board{plans: map[string]posted{}, routes: map[string]*plan.Route{}, refusals: map[string]string{}, touched: map[string]sets.Set[string]{}}
}

// post replaces a gateway's plan, and returns the Services and accesses for which it differs.
func (b *board) post(gateway string, next posted) (services []string, accesses []types.NamespacedName) {
	last := b.plan(gateway)
	next.since = map[types.NamespacedName]time.Time{}
	for key, status := range next.Statuses {
		if next.since[key] = last.since[key]; status.Reason != last.Statuses[key].Reason {
			next.since[key] = time.Now()
		}
		if !reflect.DeepEqual(status, last.Statuses[key]) {
			accesses = append(accesses, key)
		}
	}

	b.mu.Lock()
	defer b.mu.Unlock()
	scope := slices.Values(next.Scope)
	if next.Scope == nil {
		scope = maps.Keys(b.routes)
	}
	for service := range scope {
		if route := b.routes[service]; route != nil && route.Gateway == gateway && next.Routes[service] == nil {
			delete(b.routes, service)
			services = append(services, service) // So that its writer stops trying.
		}
	}
	for service, route := range next.Routes {
		if !reflect.DeepEqual(route, b.routes[service]) {
			services = append(services, service)
		}
		b.routes[service] = route
	}
	if b.plans[gateway] = next; !next.exists && len(next.Routes)+len(next.Statuses) == 0 {
		delete(b.plans, gateway)
		delete(b.touched, gateway)
	}
	return services, accesses
}

// touch notes that one of a gateway's routes has changed, or with "" that anything may have.
func (b *board) touch(gateway, service string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if touched := b.touched[gateway]; service == "" || touched.Len() >= plan.MaxAmended {
		delete(b.touched, gateway)
	} else if touched != nil {
		touched.Insert(service)
	}
}

// takeTouched returns the routes that have changed since the last call, if no other Service has.
func (b *board) takeTouched(gateway string) (services []string, only bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	touched, only := b.touched[gateway]
	b.touched[gateway] = sets.New[string]()
	return touched.UnsortedList(), only
}

func (b *board) plan(gateway string) posted {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.plans[gateway]
}

func (b *board) route(service string) *plan.Route {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.routes[service]
}

// laneOf keeps one namespace's thousands of routes from delaying another's one.
func (b *board) laneOf(req reconcile.Request) string {
	service, family := plan.ParseSliceName(req.Name)
	if family == "" {
		service = req.Name
	}
	if route := b.route(service); route != nil {
		return route.Lane
	}
	return ""
}

// pace is how long a plan waits for more changes, which leaves most of a core to the writers.
func (b *board) pace(req reconcile.Request) time.Duration {
	return min(20*time.Millisecond+4*b.plan(req.Name).took, time.Second)
}

// setRefusal records why an object could not be written, or "", and reports whether that is news.
// The first message stays, since some differ on every try.
func (b *board) setRefusal(object, refusal string) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	_, refused := b.refusals[object]
	if refusal == "" {
		delete(b.refusals, object)
	} else if !refused {
		b.refusals[object] = refusal
	}
	return refused == (refusal == "")
}

func (b *board) allRefusals() map[string]string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return maps.Clone(b.refusals)
}
