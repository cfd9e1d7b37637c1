package gatewayroute

import (
	"maps"
	"reflect"
	"slices"
	"strings"
)

// Changes are the routes and devices in which a Report differs from an earlier one. Nil stands for one that is gone.
type Changes struct {
	Routes  map[string]*RouteStatus `json:"routes,omitempty"`
	Devices map[string]*Device      `json:"devices,omitempty"`
}

// Len counts the routes and devices.
func (c Changes) Len() int { return len(c.Routes) + len(c.Devices) }

// SameHead reports whether two Reports differ at most in their routes and devices.
func (r Report) SameHead(other Report) bool {
	return reflect.DeepEqual(r.head(), other.head())
}

func (r Report) head() Report {
	r.Routes, r.Devices, r.Later = nil, nil, Changes{}
	return r
}

// With returns a copy that has more Later changes. It costs nothing for the routes that stay.
func (r Report) With(c Changes) Report {
	r.Later = Changes{Routes: merged(r.Later.Routes, c.Routes), Devices: merged(r.Later.Devices, c.Devices)}
	return r
}

func merged[V any](first, second map[string]V) map[string]V {
	both := make(map[string]V, len(first)+len(second))
	maps.Copy(both, first)
	maps.Copy(both, second)
	return both
}

// Route returns the latest status of a Service, or nil.
func (r Report) Route(service string) *RouteStatus {
	if status, changed := r.Later.Routes[service]; changed {
		return status
	}
	if status, known := r.Routes[service]; known {
		return &status
	}
	return nil
}

// Device returns the latest device of a name, or nil.
func (r Report) Device(name string) *Device {
	if device, changed := r.Later.Devices[name]; changed {
		return device
	}
	if i, found := slices.BinarySearchFunc(r.Devices, name, func(d Device, name string) int { return strings.Compare(d.Name, name) }); found {
		return &r.Devices[i]
	}
	return nil
}

// Only returns a copy with the latest of some routes and devices, and with no Later changes.
func (r Report) Only(services, names []string) Report {
	only := r.head()
	only.Routes = make(map[string]RouteStatus, len(services))
	for _, service := range services {
		if status := r.Route(service); status != nil {
			only.Routes[service] = *status
		}
	}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		if device := r.Device(name); device != nil {
			only.Devices = append(only.Devices, *device)
		}
	}
	return only
}

// Flat returns the Report with its Later changes worked into Routes and Devices.
func (r Report) Flat() Report {
	if r.Later.Len() == 0 {
		return r
	}
	return r.Only(r.keys(true))
}

// keys lists the Services and device names of Later, and with all also the others.
func (r Report) keys(all bool) (services, names []string) {
	if all {
		services = slices.Collect(maps.Keys(r.Routes))
		for _, device := range r.Devices {
			names = append(names, device.Name)
		}
	}
	return slices.AppendSeq(services, maps.Keys(r.Later.Routes)), slices.AppendSeq(names, maps.Keys(r.Later.Devices))
}

// ChangesTo returns what With needs to give next's routes and devices. If both
// Reports came from one by With, it looks only at their Later changes.
func (r Report) ChangesTo(next Report) Changes {
	related := reflect.ValueOf(r.Routes).Pointer() == reflect.ValueOf(next.Routes).Pointer() &&
		len(r.Devices) == len(next.Devices) && (len(r.Devices) == 0 || &r.Devices[0] == &next.Devices[0])
	c := Changes{Routes: map[string]*RouteStatus{}, Devices: map[string]*Device{}}
	for _, side := range []Report{r, next} {
		services, names := side.keys(!related)
		for _, service := range services {
			if old, now := r.Route(service), next.Route(service); old != now && (old == nil || now == nil || !old.equal(*now)) {
				c.Routes[service] = now
			}
		}
		for _, name := range names {
			if old, now := r.Device(name), next.Device(name); old != now && (old == nil || now == nil || !slices.Equal(old.Tags, now.Tags)) {
				c.Devices[name] = now
			}
		}
	}
	return c
}

func (s RouteStatus) equal(other RouteStatus) bool {
	return s.Version == other.Version && s.Target == other.Target && maps.Equal(s.Addresses, other.Addresses)
}
