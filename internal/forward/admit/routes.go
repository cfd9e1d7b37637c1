package admit

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/coredns-ts/coredns-ts/internal/contract"
	"github.com/coredns-ts/coredns-ts/internal/forward/fault"
	"github.com/coredns-ts/coredns-ts/internal/forward/watch"
	"github.com/coredns-ts/coredns-ts/internal/route/gatewayroute"
)

// A Listen is a port on the gateway's Pod.
type Listen struct {
	Protocol corev1.Protocol
	Port     int32
}

// ListenOf returns the Listen that leads to a port of a target.
func ListenOf(port gatewayroute.Port) Listen { return Listen{port.Protocol, port.Listen} }

// A Route is a route Service, ready for decisions. It never changes.
type Route struct {
	metav1.ObjectMeta
	// Target is the name that the route leads to.
	Target string
	// Subdomains is true if DNS gives the route for the names below Target too.
	Subdomains bool
	Version    string
	Ports      []gatewayroute.Port
	Grants     []Grant
	// Err says why the Service cannot be read. Such a route admits nobody.
	Err error
}

// A Grant has its pod selector parsed.
type Grant struct {
	gatewayroute.Grant
	Selector labels.Selector
}

// TrimService returns the route in a Service.
func TrimService(svc *corev1.Service) *Route {
	stored, err := gatewayroute.Read(svc)
	if err != nil {
		// kube-proxy still sends its clients to its ports, so no other route may have them.
		stored, _ = gatewayroute.Read(&corev1.Service{
			ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{gatewayroute.AnnotationRoute: "{}"}}, Spec: svc.Spec,
		})
	}
	route := &Route{ObjectMeta: watch.Identity(svc.ObjectMeta), Target: stored.Name, Version: gatewayroute.Version(svc), Ports: stored.Ports, Err: err}
	route.Subdomains = svc.Annotations[contract.AnnotationWildcardName] != ""
	for _, grant := range stored.Grants {
		selector, err := metav1.LabelSelectorAsSelector(cmp.Or(grant.Pods, &metav1.LabelSelector{}))
		if err != nil {
			selector = labels.Nothing()
		}
		route.Grants = append(route.Grants, Grant{grant, selector})
	}
	return route
}

// Domain returns what the names of a shared wildcard end in, with its leading dot.
func (r *Route) Domain() (suffix string, shared bool) { return strings.CutPrefix(r.Target, "*") }

// Covers reports whether the grant opens a port to a namespace, for the Pods that it selects.
func (g *Grant) Covers(namespace string, port gatewayroute.Port) bool {
	return slices.Contains(g.Namespaces, namespace) && g.Opens(port)
}

// Opens reports whether the grant includes a port.
func (g *Grant) Opens(port gatewayroute.Port) bool {
	return slices.ContainsFunc(g.Ports, func(r gatewayroute.PortRange) bool { return r.Contains(port) })
}

// A Binding is one port of one route.
type Binding struct {
	Route *Route
	Port  gatewayroute.Port
}

// GrantFor returns the first grant that admits a Pod, or nil.
func (b Binding) GrantFor(pod *Pod) *Grant {
	for i := range b.Route.Grants {
		if grant := &b.Route.Grants[i]; grant.Covers(pod.Namespace, b.Port) && grant.Selector.Matches(pod.labels) {
			return grant
		}
	}
	return nil
}

// Routes are all the routes of a gateway. The zero value has none.
type Routes struct {
	mu        sync.RWMutex
	byService map[string]*Route
	byTarget  map[string][]*Route
	byListen  map[Listen][]Binding
}

// Update replaces one route by another. Either may be nil.
func (r *Routes) Update(before, after *Route) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.byService == nil {
		r.byService, r.byTarget, r.byListen = map[string]*Route{}, map[string][]*Route{}, map[Listen][]Binding{}
	}
	if old := r.byService[cmp.Or(before, after).Name]; old != nil {
		delete(r.byService, old.Name)
		remove(r.byTarget, old.Target, old)
		for _, port := range old.Ports {
			remove(r.byListen, ListenOf(port), Binding{old, port})
		}
	}
	if after != nil {
		r.byService[after.Name] = after
		r.byTarget[after.Target] = append(r.byTarget[after.Target], after)
		for _, port := range after.Ports {
			r.byListen[ListenOf(port)] = append(r.byListen[ListenOf(port)], Binding{after, port})
		}
	}
}

// All returns the routes, in no order.
func (r *Routes) All() []*Route {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return slices.Collect(maps.Values(r.byService))
}

// To returns the routes that lead to a name. A resting route may have a successor.
func (r *Routes) To(name string) []*Route {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return slices.Clone(r.byTarget[name])
}

// Binding returns where a port leads. If two routes claim it, it leads nowhere,
// since nothing says which of them a client meant. The Binding is then one of them.
func (r *Routes) Binding(listen Listen) (Binding, error) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	switch claims := r.byListen[listen]; len(claims) {
	case 0:
		return Binding{}, fault.New(fault.NoPort, "no route has the gateway's %s port %d", listen.Protocol, listen.Port)
	case 1:
		return claims[0], nil
	default:
		return claims[0], fault.New(fault.PortConflict, "Services %s and %s both lead to the gateway's %s port %d; delete one, and the operator makes it again",
			claims[0].Route.Name, claims[1].Route.Name, listen.Protocol, listen.Port)
	}
}

// claimOf returns a Service's Binding for a port, which is zero if it has none.
func (r *Routes) claimOf(service string, port gatewayroute.Port) Binding {
	r.mu.RLock()
	defer r.mu.RUnlock()
	if route := r.byService[service]; route != nil && slices.Contains(route.Ports, port) {
		return Binding{route, port}
	}
	return Binding{}
}

// Named returns the route that DNS would give for a name: its own, that of the
// nearest device above it, or the nearest shared wildcard.
func (r *Routes) Named(name string) *Route {
	find := func(name string) *Route {
		if routes := r.To(name); len(routes) > 0 {
			return slices.MaxFunc(routes, func(a, b *Route) int { return cmp.Compare(len(a.Grants), len(b.Grants)) })
		}
		return nil
	}
	if route := find(name); route != nil {
		return route
	}
	for _, domain, _ := strings.Cut(name, "."); domain != ""; _, domain, _ = strings.Cut(domain, ".") {
		if route := find("*." + domain); route != nil {
			return route
		}
		if route := find(domain); route != nil && route.Subdomains {
			return route
		}
	}
	return nil
}

// remove takes a value out of a map of lists.
func remove[K, V comparable](lists map[K][]V, key K, value V) {
	if lists[key] = slices.DeleteFunc(lists[key], func(v V) bool { return v == value }); len(lists[key]) == 0 {
		delete(lists, key)
	}
}
