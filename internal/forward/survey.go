package forward

import (
	"net/netip"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"

	"github.com/coredns-ts/coredns-ts/internal/forward/admit"
	"github.com/coredns-ts/coredns-ts/internal/forward/fault"
	"github.com/coredns-ts/coredns-ts/internal/forward/member"
	"github.com/coredns-ts/coredns-ts/internal/route/gatewayroute"
)

// report says what the replica sees and serves.
func (r *replica) report(node *member.Node, routes []*admit.Route, problem error) gatewayroute.Report {
	report := gatewayroute.Report{PodUID: types.UID(r.config.Pod.UID), Problem: fault.Problem(problem)}
	if problem != nil {
		return report
	}
	report.Domain = node.DNS().Domain
	report.Routes = make(map[string]gatewayroute.RouteStatus, len(routes))
	for _, route := range routes {
		if status := r.routeStatus(route); status.Target != "" {
			report.Routes[route.Name] = status
		}
	}
	search := r.notice(gatewayroute.SearchName(r.config.Gateway))
	if report.Search = search.searchVersion; len(search.search.Patterns)+len(search.search.Tags) > 0 {
		report.Devices, report.DevicesOmitted = found(node.Devices(), search.search, report.Domain, r.config.HostnamePrefix)
	}
	// A node that has just been logged out shows an empty tailnet, which is no news about that.
	if report.Domain == "" || node.DNS().Domain == "" || !node.Usable() {
		return r.report(nil, nil, fault.New(fault.Starting, "the device is logging in"))
	}
	return report
}

// amend revises a report for the devices and routes of some names. It reports false if that may not be enough.
func (r *replica) amend(last gatewayroute.Report, names []string) (gatewayroute.Report, bool) {
	status, search := r.keeper.Status(), r.notice(gatewayroute.SearchName(r.config.Gateway)).search
	if last.Problem != nil || status.Problem != nil || len(last.Devices)+last.Later.Len()+len(names) > gatewayroute.MaxDevices {
		return last, false
	}
	changes := gatewayroute.Changes{Routes: map[string]*gatewayroute.RouteStatus{}, Devices: map[string]*gatewayroute.Device{}}
	for _, name := range names {
		routes := r.gate.Routes.To(name)
		if r.proxy.Open(routes) != nil {
			return last, false
		}
		for _, route := range routes {
			state := r.routeStatus(route)
			if changes.Routes[route.Name] = &state; state.Version == "" || state.Target == "" {
				return last, false
			}
		}
		changes.Devices[name] = nil
		if device, exists := status.Node.Device(name); exists && !isOwn(device, r.config.HostnamePrefix) && search.Finds(device, last.Domain) {
			changes.Devices[name] = &device
		}
	}
	return last.With(changes), status.Node.DNS().Domain == last.Domain && status.Node.Usable()
}

// routeStatus has no Target while that is not known.
func (r *replica) routeStatus(route *admit.Route) gatewayroute.RouteStatus {
	status := gatewayroute.RouteStatus{Target: r.resolver.State(route.Target, netip.Addr{})}
	if r.proxy.Serves(route) {
		status.Version = route.Version
	}
	for _, grant := range route.Grants {
		if grant.Address.IsValid() {
			if status.Addresses == nil {
				status.Addresses = map[string]gatewayroute.TargetState{}
			}
			status.Addresses[grant.Address.String()] = r.resolver.State(route.Target, grant.Address)
		}
	}
	return status
}

// found returns the devices that a search finds. The gateway's own are no
// targets, and would make each replica's report differ.
func found(devices []gatewayroute.Device, search gatewayroute.Search, domain, ownPrefix string) (kept []gatewayroute.Device, omitted int) {
	devices = slices.DeleteFunc(devices, func(device gatewayroute.Device) bool {
		return isOwn(device, ownPrefix) || !search.Finds(device, domain)
	})
	slices.SortFunc(devices, func(a, b gatewayroute.Device) int { return strings.Compare(a.Name, b.Name) })
	devices = slices.CompactFunc(devices, func(a, b gatewayroute.Device) bool { return a.Name == b.Name })
	count := min(len(devices), gatewayroute.MaxDevices)
	return devices[:count], len(devices) - count
}

func isOwn(device gatewayroute.Device, ownPrefix string) bool {
	label, _, _ := strings.Cut(device.Name, ".")
	ordinal, own := strings.CutPrefix(label, ownPrefix+"-")
	return own && strings.Trim(ordinal, "0123456789-") == ""
}
