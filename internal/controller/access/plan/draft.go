package plan

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coredns-ts/coredns-ts/api/gateway/v1alpha1"
	"github.com/coredns-ts/coredns-ts/internal/route"
	"github.com/coredns-ts/coredns-ts/internal/route/gatewayroute"
)

// A draft is a route while it is being planned.
type draft struct {
	charge
	service string
	// live is the Service in the cache, or nil.
	live *corev1.Service
	*reading

	Route
	// result is the finished Route.
	result *Route
	ports  map[portKey]*draftPort
	// grantBytes is by namespace, with the sum under "".
	grantBytes map[string]int
	// heldBy is the Service for whose sake a record is not published.
	heldBy *corev1.Service
	// progress is nil until a status needs it.
	progress *v1alpha1.Problem
}

type draftPort struct {
	charge
	listen int32
	// lent and freed come from the Ledger.
	lent  bool
	freed time.Time
	// name is what namer, the first namespace to want the port, asks for, and shared whether another uses it too.
	name, namer string
	shared      bool
}

func (p *planner) draftOf(service string) *draft {
	if p.drafts[service] == nil {
		p.drafts[service] = &draft{service: service, reading: &reading{}, ports: map[portKey]*draftPort{}, grantBytes: map[string]int{}}
	}
	return p.drafts[service]
}

// readRoutes finds the listen ports that are in use, in Services and in the Ledger.
func (p *planner) readRoutes() {
	for _, svc := range p.Services {
		if svc.Labels[gatewayroute.LabelGateway] != p.Name {
			continue
		}
		d := p.draftOf(svc.Name)
		d.live, d.reading = svc, p.readings[svc.Name]
		d.Name = d.stored.Name
		for _, port := range svc.Spec.Ports {
			if listen := listenPort(port); p.pool.taken[listen] {
				d.Surrendered, p.unamendable = append(d.Surrendered, listen), true
			} else if listen != 0 {
				p.pool.taken[listen] = true
				d.ports[keyOf(port)] = &draftPort{listen: listen}
			}
		}
	}
	for service, loans := range p.Ledger.loans {
		for _, l := range loans {
			if l.freed.IsZero() || !p.due(l.freed.Add(Rest)) {
				p.readLoan(p.draftOf(service), l)
			}
		}
	}
	for _, d := range p.drafts {
		p.countDraft(d, 1)
	}
}

// countDraft adds a draft's name and ports to the gateway's, or with a sign of -1 takes them off.
func (p *planner) countDraft(d *draft, sign int) {
	if len(d.ports) > 0 {
		p.count(d.charge, Usage{Names: sign})
	}
	for _, port := range d.ports {
		p.count(port.charge, Usage{Ports: sign})
	}
}

func (p *planner) readLoan(d *draft, l loan) {
	if d.ports[l.portKey] == nil && !p.pool.taken[l.listen] {
		p.pool.taken[l.listen] = true
		d.ports[l.portKey] = &draftPort{listen: l.listen}
	}
	if port := d.ports[l.portKey]; port != nil {
		port.account, port.lent, port.freed = l.account, true, l.freed
		d.account = max(d.account, l.account)
	}
}

func (p *planner) finishRoutes() map[string]*Route {
	routes := make(map[string]*Route, len(p.drafts))
	for service, d := range p.drafts {
		if d.live != nil || d.wanted {
			routes[service] = p.finishRoute(d)
		}
	}
	return routes
}

func (p *planner) finishRoute(d *draft) *Route {
	d.Gateway, d.Owner, d.Domain, d.Lane = p.Name, p.owner(), p.domain, d.account
	// A namespace's own address for a name comes before a wildcard that covers the name.
	slices.SortFunc(d.Grants, func(a, b gatewayroute.Grant) int {
		return cmp.Or(b.Address.Compare(a.Address), cmp.Compare(a.Access, b.Access))
	})
	d.finishPorts()
	if base, shared := strings.CutPrefix(d.Name, route.WildcardPrefix); shared && d.wanted {
		d.Wildcard = base
	} else if d.wanted {
		d.Record = d.Name
	}
	if d.Record != "" && p.yields(d, d.Record) {
		d.Record = ""
	}
	if d.Wildcard != "" && p.yields(d, route.WildcardPrefix+d.Wildcard) {
		d.Wildcard = ""
	}
	d.result = d.finished()
	return d.result
}

var looksDefault = regexp.MustCompile(`^(tcp|udp)-\d+$`)

// finishPorts lists and names the wanted ports. A new name interrupts a port for
// a moment, so one that several namespaces use keeps the name that it has.
func (d *draft) finishPorts() {
	kept, taken := map[portKey]string{}, map[string]bool{}
	if d.live != nil {
		for _, live := range d.live.Spec.Ports {
			if port := d.ports[keyOf(live)]; port != nil && port.wanted && (port.shared || port.name == live.Name) {
				kept[keyOf(live)], taken[live.Name] = live.Name, true
			}
		}
	}
	for _, key := range slices.SortedFunc(maps.Keys(d.ports), portKey.compare) {
		port := d.ports[key]
		if !port.wanted {
			continue
		}
		name := port.name
		if name == "" || taken[name] || looksDefault.MatchString(name) {
			name = key.defaultName()
		}
		name = cmp.Or(kept[key], name)
		taken[name] = true
		d.Ports = append(d.Ports, Port{key, name, port.listen})
	}
}

// owner returns the zero value if there is no gateway.
func (p *planner) owner() metav1.OwnerReference {
	if p.Gateway == nil {
		return metav1.OwnerReference{}
	}
	return metav1.OwnerReference{APIVersion: v1alpha1.GroupVersion.String(), Kind: "TailnetGateway", Name: p.Name, UID: p.Gateway.UID}
}
