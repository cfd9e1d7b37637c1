package plan

import (
	"reflect"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/coredns-ts/coredns-ts/internal/route"
	"github.com/coredns-ts/coredns-ts/internal/route/gatewayroute"
)

// A reading is what one version of a Service says. The Ledger keeps it, because
// decoding and comparing every Service again would be most of a plan's cost.
type reading struct {
	resourceVersion string
	claim           route.Claim
	stored          gatewayroute.Route
	state           state
	version         string
	// carried is a Route that the Service was found to carry, with nothing left for time to change.
	carried *Route
}

// readServices also puts them in the order of their claims.
func (p *planner) readServices() {
	p.readings = make(map[string]*reading, len(p.Services))
	for _, svc := range p.Services {
		p.readings[svc.Name] = p.readingOf(svc)
	}
	p.Services = slices.SortedFunc(slices.Values(p.Services), func(a, b *corev1.Service) int {
		return p.readings[a.Name].claim.Compare(p.readings[b.Name].claim)
	})
}

func (p *planner) readingOf(svc *corev1.Service) *reading {
	r := p.Ledger.readings[svc.Name]
	if r == nil || r.resourceVersion != svc.ResourceVersion {
		r = &reading{resourceVersion: svc.ResourceVersion, claim: route.ClaimOf(svc), state: readState(svc), version: gatewayroute.Version(svc)}
		r.stored, _ = gatewayroute.Read(svc) // What cannot be read is written anew.
	}
	return r
}

// finished returns the draft's Route: the very one of an earlier plan, if its Service carries that.
func (d *draft) finished() *Route {
	if d.carried != nil && reflect.DeepEqual(d.carried, &d.Route) {
		return d.carried
	}
	return new(d.Route)
}

// isCarried reports whether the draft's Service is as it should be.
func (p *planner) isCarried(d *draft) bool {
	if d.carried == d.result {
		return true
	}
	next, again := d.Service(d.live, p.Now)
	same := SameService(d.live, next)
	if same && again.IsZero() {
		d.carried = d.result
	} else if same {
		p.due(again)
	}
	return same
}
