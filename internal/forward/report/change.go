package report

import (
	"maps"

	"github.com/coredns-ts/coredns-ts/internal/route/gatewayroute"
)

// A change is how two reports differ.
type change int

const (
	same change = iota
	// flap is for targets that have been online before, and now come and go.
	flap
	urgent
)

// history holds the Services whose target was reported online, and has been away but not missing since.
type history map[string]bool

func (h history) note(before gatewayroute.Report, changes gatewayroute.Changes) {
	for service, now := range changes.Routes {
		old := before.Route(service)
		wasOnline := h[service] || old != nil && old.Target == gatewayroute.TargetOnline
		if delete(h, service); now != nil && wasOnline && now.Target != gatewayroute.TargetOnline && comesAndGoes(now.Target) {
			h[service] = true
		}
	}
}

// judge takes the changes between two reports.
func (h history) judge(before, after gatewayroute.Report, changes gatewayroute.Changes) change {
	if !before.SameHead(after) || len(changes.Devices) > 0 {
		return urgent
	}
	result := same
	for service, now := range changes.Routes {
		old := before.Route(service)
		if old == nil || now == nil || old.Version != now.Version || !maps.EqualFunc(old.Addresses, now.Addresses, onlyFlaps) ||
			!onlyFlaps(old.Target, now.Target) || old.Target != now.Target && old.Target != gatewayroute.TargetOnline && !h[service] {
			return urgent
		}
		result = flap
	}
	return result
}

func onlyFlaps(a, b gatewayroute.TargetState) bool {
	return a == b || comesAndGoes(a) && comesAndGoes(b)
}

func comesAndGoes(state gatewayroute.TargetState) bool {
	return state == gatewayroute.TargetOnline || state == gatewayroute.TargetOffline || state == gatewayroute.TargetDNSFailed
}
