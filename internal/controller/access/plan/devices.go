package plan

import (
	"slices"
	"time"

	"github.com/coredns-ts/coredns-ts/internal/contract"
	"github.com/coredns-ts/coredns-ts/internal/route/gatewayroute"
)

// readReports finds the views, and the tailnet's domain: the latest that anything remembers.
func (p *planner) readReports() {
	var domains []string
	for _, replica := range p.Replicas {
		for _, family := range Families {
			if address := addressOf(replica.Pod, family); address != "" {
				p.podAddresses[family] = append(p.podAddresses[family], address)
			}
		}
		if report := replica.Report; report.Problem == nil && report.PodUID == replica.Pod.UID {
			p.views, domains = append(p.views, report.Flat()), append(domains, report.Domain)
		}
	}
	for _, svc := range slices.Backward(p.Services) {
		if d := p.drafts[svc.Name]; d != nil && d.state.Domain != "" {
			domains = append(domains, d.state.Domain)
			break
		}
	}
	if p.Gateway != nil {
		domains = append(domains, p.Gateway.Status.Domain)
	}
	if i := slices.IndexFunc(domains, contract.IsDomain); i >= 0 {
		p.domain = domains[i]
	}
}

// matchDevices gives each request the devices that its patterns and tags find.
func (p *planner) matchDevices(requests []*request) {
	requests = slices.DeleteFunc(slices.Clone(requests), func(r *request) bool { return !r.searches() })
	if len(requests) == 0 {
		return
	}
	for name, device := range p.knownDevices() {
		found := false
		for _, r := range requests {
			if r.search.Finds(gatewayroute.Device{Name: name, Tags: device.Tags}, p.domain) {
				r.add(name, matched)
				found = true
			}
		}
		if found {
			p.draftOf(ServiceName(p.Name, name)).Device = device
		}
	}
}

func (r *request) searches() bool { return len(r.search.Patterns)+len(r.search.Tags) > 0 }

// knownDevices returns those that a view has, and those that only their route remembers.
func (p *planner) knownDevices() map[string]*Device {
	devices := map[string]*Device{}
	for _, view := range p.views {
		for _, device := range view.Devices {
			if devices[device.Name] == nil && contract.IsDomain(device.Name) && p.unfit(device.Name) == "" {
				devices[device.Name] = &Device{Tags: sortedSet(device.Tags)}
			}
		}
	}
	for _, d := range p.drafts {
		if d.state.Device != nil && devices[d.stored.Name] == nil {
			if device := p.remember(d); device != nil {
				devices[d.stored.Name] = device
			}
		}
	}
	return devices
}

// remember decides about a device that no view has. It returns nil only on the word of them all.
func (p *planner) remember(d *draft) *Device {
	device := *d.state.Device
	gone, passedOver := 0, 0
	for _, view := range p.views {
		switch status, reported := view.Routes[d.service]; {
		case reported && status.Target == gatewayroute.TargetNotFound:
			gone++
		case reported && view.Search == p.search.version && view.DevicesOmitted == 0:
			passedOver++ // It is there, and has lost the tag.
		}
	}
	switch {
	case len(p.views) == 0 || gone+passedOver < len(p.views):
		return &device
	case passedOver > 0:
		return nil
	case device.Left == 0:
		device.Left = leftNow
	case p.due(time.Unix(device.Left, 0).Add(Grace)):
		return nil
	}
	return &device
}
