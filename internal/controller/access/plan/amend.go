package plan

import (
	"maps"
	"reflect"
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"

	"github.com/coredns-ts/coredns-ts/api/gateway/v1alpha1"
	"github.com/coredns-ts/coredns-ts/internal/route"
	"github.com/coredns-ts/coredns-ts/internal/route/gatewayroute"
)

// MaxAmended is the number of routes above which a whole plan costs little more.
const MaxAmended = 256

// Amend is Make for the commonest change: devices come and go, and their routes are written
// and reported. It runs Make's steps on those routes alone. touched names the Services that
// have changed, or whose slices have, since the Ledger's plan, and the Input holds only those.
//
// It reports false if the change could affect any other route. Make must then follow.
func Amend(in Input, touched []string) (Plan, bool) {
	whole := in.Ledger.whole
	if whole == nil || whole.unamendable || !whole.sameSetting(in) {
		return Plan{}, false
	}
	whole.unamendable = true // Until the end, since a failure leaves it half changed.
	scope, ok := whole.scopeOf(in, touched)
	if !ok {
		return Plan{}, false
	}
	part := whole.split(in, touched, scope)
	part.readServices()
	part.readRoutes()
	part.readReports()
	part.indexCarriers()

	names := slices.Collect(maps.Values(scope))
	affected := map[*request]bool{}
	for _, r := range whole.requests {
		if r.forget(names) {
			affected[r] = true
		}
	}
	part.matchDevices(whole.requests)
	wants := wantsOf(whole.requests, func(r *request) []*want { return r.wantsFor(names) })
	part.admit(wants)

	out := Plan{Scope: slices.AppendSeq([]string{}, maps.Keys(scope)), Routes: part.finishRoutes(), Statuses: maps.Clone(whole.statuses)}
	for _, w := range wants {
		part.judge(w)
		affected[w.request], part.unamendable = true, part.unamendable || w.subdomains
	}
	if part.unamendable || blockEnd(part.pool.next) != blockEnd(whole.pool.next) {
		return Plan{}, false
	}
	for r := range affected {
		out.Statuses[r.key()] = part.statusOf(r)
	}
	whole.join(part, out)
	whole.Replicas = in.Replicas
	out.Ledger, out.Used, out.Again = whole.Ledger, whole.total, whole.again
	return out, true
}

// sameSetting reports whether nothing has changed but routes, and what the replicas say of routes and devices.
func (p *planner) sameSetting(in Input) bool {
	sameAccess := func(a, b *v1alpha1.TailnetAccess) bool {
		return route.CompareAges(a, b) == 0 && a.UID == b.UID && a.Generation == b.Generation &&
			a.DeletionTimestamp.Equal(b.DeletionTimestamp) && reflect.DeepEqual(&a.Spec, &b.Spec)
	}
	sameReplica := func(a, b Replica) bool {
		return a.Pod.UID == b.Pod.UID && slices.Equal(a.Pod.Status.PodIPs, b.Pod.Status.PodIPs) && a.Report.SameHead(b.Report)
	}
	return len(p.views) > 0 && p.views[0].Domain == p.domain && (p.again.IsZero() || in.Now.Before(p.again)) &&
		p.Gateway != nil && in.Gateway != nil && p.Gateway.UID == in.Gateway.UID && reflect.DeepEqual(&p.Gateway.Spec, &in.Gateway.Spec) &&
		p.Limits == in.Limits && !in.Frozen && maps.Equal(p.Refusals, in.Refusals) && reflect.DeepEqual(p.Search, in.Search) &&
		maps.EqualFunc(p.Namespaces, in.Namespaces, maps.Equal) && slices.EqualFunc(p.Replicas, in.Replicas, sameReplica) &&
		slices.EqualFunc(p.Accesses, byAge(in.Accesses), sameAccess)
}

// scopeOf returns the names that a change is about, by their Service, if each stands alone.
func (p *planner) scopeOf(in Input, touched []string) (scope map[string]string, ok bool) {
	scope, services := map[string]string{}, slices.Clone(touched)
	for i, replica := range in.Replicas {
		changes := p.Replicas[i].Report.ChangesTo(replica.Report)
		services = slices.AppendSeq(services, maps.Keys(changes.Routes))
		for name := range changes.Devices {
			scope[ServiceName(p.Name, name)] = name
		}
	}
	for _, service := range services {
		if d := p.drafts[service]; d != nil && scope[service] == "" {
			scope[service] = d.Name
		}
	}
	for _, svc := range in.Services {
		name := p.readingOf(svc).stored.Name
		if scope[svc.Name] = name; !p.isPlain(svc, name) {
			return nil, false
		}
	}
	if len(scope) > MaxAmended {
		return nil, false
	}
	for service, name := range scope {
		if service != ServiceName(p.Name, name) || !p.standsAlone(service, name) {
			return nil, false
		}
		if d := p.drafts[service]; d != nil && d.live != nil && (d.stored.Name != name || !p.isPlain(d.live, name)) {
			return nil, false
		}
	}
	return scope, true
}

// isPlain reports whether a Service is the gateway's, and publishes nothing but a name.
func (p *planner) isPlain(svc *corev1.Service, name string) bool {
	exact, wildcard, _ := route.NamesOf(svc)
	return svc.Labels[gatewayroute.LabelGateway] == p.Name && (exact == "" || exact == name) && wildcard == ""
}

// standsAlone reports whether a name is a device's that no other Service carries, and no wildcard of ours covers.
func (p *planner) standsAlone(service, name string) bool {
	for node := range lineage(name) {
		if len(p.wildcards[node]) > 0 {
			return false
		}
	}
	return p.isDevice(name) && !slices.ContainsFunc(p.carriers[name], func(svc *corev1.Service) bool { return svc.Name != service })
}

// split takes some routes out of a planner, and returns one that sees only those. The two share
// the listen ports and the accounts.
func (p *planner) split(in Input, touched []string, scope map[string]string) *planner {
	for _, service := range touched {
		delete(p.slicesOf, service)
	}
	for _, slice := range in.Slices {
		service := slice.Labels[discoveryv1.LabelServiceName]
		p.slicesOf[service] = append(p.slicesOf[service], slice)
	}
	in.Services, in.Slices, in.Ledger.loans = slices.Clone(in.Services), nil, map[string][]loan{}
	for service := range scope {
		in.Slices, in.Ledger.loans[service] = append(in.Slices, p.slicesOf[service]...), p.Ledger.loans[service]
		d := p.drafts[service]
		if d == nil {
			continue
		}
		if d.live != nil && !slices.Contains(touched, service) {
			in.Services = append(in.Services, d.live)
		}
		p.countDraft(d, -1)
		for _, port := range d.ports {
			delete(p.pool.taken, port.listen)
		}
	}
	in.Replicas = slices.Clone(in.Replicas)
	services, names := slices.Collect(maps.Keys(scope)), slices.Collect(maps.Values(scope))
	for i, replica := range in.Replicas {
		in.Replicas[i].Report = replica.Report.Only(services, names)
	}
	part := newPlanner(in)
	part.search, part.pool, part.used, part.total, part.again = p.search, p.pool, p.used, p.total, p.again
	return part
}

// join takes back what split gave out.
func (p *planner) join(part *planner, out Plan) {
	for _, service := range out.Scope {
		delete(p.drafts, service)
		delete(p.Ledger.loans, service)
		delete(p.Ledger.readings, service)
	}
	ledger := part.ledger()
	maps.Copy(p.drafts, part.drafts)
	maps.Copy(p.Ledger.loans, ledger.loans)
	maps.Copy(p.Ledger.readings, ledger.readings)
	p.Ledger.next, p.pool, p.total, p.again, p.statuses, p.unamendable = ledger.next, part.pool, part.total, part.again, out.Statuses, false
}

// forget puts a request's wants for some names back to what its access lists, and reports whether it had any.
func (r *request) forget(names []string) bool {
	wants := r.wantsFor(names)
	for _, w := range wants {
		r.names--
		delete(r.verdicts, w)
		if *w = (want{request: r, name: w.name, address: w.address, subdomains: w.subdomains, origin: w.origin}); w.origin != listed {
			delete(r.wants, w.name)
		}
	}
	return len(wants) > 0
}

func (r *request) wantsFor(names []string) (wants []*want) {
	for _, name := range names {
		if w := r.wants[name]; w != nil {
			wants = append(wants, w)
		}
	}
	return wants
}
