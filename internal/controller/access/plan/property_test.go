package plan

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"path"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/coredns-ts/coredns-ts/api/gateway/v1alpha1"
	"github.com/coredns-ts/coredns-ts/internal/route/gatewayroute"
)

const (
	// clientMemory is how long a client, or kube-proxy, may still use an address or a port.
	clientMemory = time.Minute
	// slowestWrite is the deadline of a reconciler.
	slowestWrite = time.Minute
)

// chaos changes a world at random, with a cache that lags and writes that land late.
type chaos struct {
	*world
	*rand.Rand
	// history has the states of the Services that the cache has yet to pass. It shows the first.
	history  []map[string]*corev1.Service
	inFlight []write
	// crowded has the turn of listen ports start again at every plan, as in a pool that is nearly full.
	crowded bool
	// handedOut says for which target each address and listen port was last usable, and when.
	handedOut map[string]handout
	everHad   map[string]bool
	reuses    int
}

type handout struct {
	target string
	until  time.Time
}

func TestNoOrderOfEventsAdmitsAStrangerOrMisleadsAClient(t *testing.T) {
	reuses := 0
	for seed := range uint64(40) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			c := &chaos{world: newWorld(t), Rand: rand.New(rand.NewPCG(seed, 0)), crowded: seed%2 == 0, handedOut: map[string]handout{}, everHad: map[string]bool{}}
			c.history, c.writesLag = []map[string]*corev1.Service{{}}, true
			for range 250 {
				c.act()
				c.checkHandouts()
			}
			c.checkTheEnd()
			reuses += c.reuses
		})
	}
	if reuses < 100 {
		t.Errorf("only %d addresses and ports passed to another target, which proves little", reuses)
	}
}

func pick[T any](r *rand.Rand, items ...T) T { return items[r.IntN(len(items))] }

func (c *chaos) act() {
	device := full(pick(c.Rand, "db", "web", "build-1", "build-2"))
	switch c.IntN(22) {
	case 0, 1, 16:
		c.set(pick(c.Rand, "a", "b", "c"), c.randomSpec())
	case 2:
		tag := pick(c.Rand, "tag:prod", "tag:test")
		c.devices[device], c.everHad[device+tag] = []string{tag}, true
	case 3:
		delete(c.devices, device)
	case 4:
		c.report(c.IntN(2))
	case 5:
		if replica := c.IntN(4); replica < 2 {
			c.Replicas[replica].Report = gatewayroute.Report{}
		}
	case 6:
		c.Now = c.Now.Add(pick(c.Rand, time.Second, 40*time.Second, 70*time.Second, Rest+time.Second))
	case 7, 8:
		c.history = c.history[c.IntN(len(c.history)):]
	case 9, 10:
		c.planFromCache()
	case 11, 12:
		for _, name := range slices.Sorted(maps.Keys(c.plan.Routes)) {
			if wr, differs := c.prepare(name, c.history[0][name]); differs && c.IntN(4) > 0 {
				c.inFlight = append(c.inFlight, wr)
			}
		}
	case 13, 14:
		c.Shuffle(len(c.inFlight), reflect.Swapper(c.inFlight))
		landing := c.IntN(len(c.inFlight) + 1)
		for _, wr := range c.inFlight[landing:] {
			if c.Now.Sub(wr.sent) < slowestWrite {
				c.land(wr)
			}
		}
		c.inFlight = c.inFlight[:landing]
	case 15: // A restart. In a crowded pool, only the Services can tell the new leader what is taken.
		if c.Ledger, c.plan = (Ledger{}), (Plan{}); c.crowded {
			c.history, c.inFlight = c.history[len(c.history)-1:], nil
		}
	default: // Writes land at once, though the cache may not show the last ones.
		if c.IntN(2) == 0 {
			c.history = c.history[len(c.history)-1:]
		}
		c.planFromCache()
		for _, name := range slices.Sorted(maps.Keys(c.plan.Routes)) {
			if wr, differs := c.prepare(name, c.history[0][name]); differs {
				c.land(wr)
			}
		}
	}
}

func (c *chaos) land(wr write) {
	c.commit(wr)
	c.checkHandouts()
	c.history = append(c.history, maps.Clone(c.services))
}

func (c *chaos) randomSpec() string {
	if c.IntN(4) == 0 {
		return ""
	}
	return pick(c.Rand, `hosts: [db]`, `hosts: [db, web]`, `hosts: ["build-*"]`, `hosts: ["*"]`, `tags: ["tag:prod"]`,
		`hosts: ["*.corp.internal"]`, `hosts: [git.corp.internal]`, `addresses: [{name: db, ip: 10.0.0.1}]`) +
		pick(c.Rand, `, ports: [{port: 22, name: x}]`, `, ports: [{port: 80, name: x}, {port: 22}]`, `, ports: [{port: 22, endPort: 23, protocol: UDP}]`) +
		pick(c.Rand, ``, `, podSelector: {matchLabels: {app: x}}`)
}

func (c *chaos) planFromCache() {
	if c.crowded && c.Search != nil {
		c.Search = c.Search.DeepCopy()
		c.Search.Data[keyReserved], c.Ledger.next = "", 0
	}
	c.replan(c.history[0])
	for _, route := range c.plan.Routes {
		for _, grant := range route.Grants {
			c.checkCovered(route.Name, grant, func(tag string) bool { return c.everHad[route.Name+tag] })
		}
	}
}

// checkHandouts fails if an address or a listen port leads to two targets within a client's memory.
func (c *chaos) checkHandouts() {
	seen := map[string]bool{}
	note := func(key, target string, usable bool) {
		last, known := c.handedOut[key]
		if seen[key] || known && last.target != target && c.Now.Sub(last.until) < clientMemory {
			c.Fatalf("%s leads to %s, and %v ago led to %s", key, target, c.Now.Sub(last.until), last.target)
		}
		if seen[key] = true; usable {
			if known && last.target != target {
				c.reuses++
			}
			c.handedOut[key] = handout{target, c.Now}
		}
	}
	for _, svc := range c.services {
		route, _ := gatewayroute.Read(svc)
		note(svc.Spec.ClusterIP, route.Name, len(route.Grants) > 0)
		for _, port := range route.Ports {
			note(fmt.Sprint("port ", port.Listen), fmt.Sprint(route.Name, " ", port.Protocol, " ", port.Number), slices.ContainsFunc(route.Grants, func(g gatewayroute.Grant) bool {
				return slices.ContainsFunc(g.Ports, func(r gatewayroute.PortRange) bool { return r.Contains(port) })
			}))
		}
	}
}

// names reports whether an access names a target, and at which address.
func names(access *v1alpha1.TailnetAccess, name string, hasTag func(string) bool) (bool, string) {
	for _, entry := range access.Spec.Addresses {
		if full(entry.Name) == name {
			return true, entry.IP
		}
	}
	return slices.ContainsFunc(access.Spec.Tags.Strings(), hasTag) || slices.ContainsFunc(access.Spec.Hosts, func(host v1alpha1.Host) bool {
		matched, _ := path.Match(full(string(host)), name)
		return matched
	}), "invalid IP"
}

func (c *chaos) checkCovered(name string, grant gatewayroute.Grant, hasTag func(string) bool) {
	for _, access := range c.Accesses {
		var ports []gatewayroute.PortRange
		for _, port := range access.Spec.Ports {
			protocol := map[string]corev1.Protocol{"": corev1.ProtocolTCP, "UDP": corev1.ProtocolUDP}[port.Protocol]
			ports = append(ports, gatewayroute.PortRange{Protocol: protocol, First: port.Port, Last: max(port.Port, port.EndPort)})
		}
		if named, address := names(access, name, hasTag); named && address == grant.Address.String() && slices.Equal(grant.Ports, ports) &&
			slices.Equal(grant.Namespaces, []string{access.Namespace}) && reflect.DeepEqual(grant.Pods, access.Spec.PodSelector) {
			return
		}
	}
	c.Fatalf("no access covers the grant %+v on %s", grant, name)
}

// checkTheEnd lets all settle. Then exactly what the accesses name is granted, and a restart changes nothing.
func (c *chaos) checkTheEnd() {
	c.settle()
	c.checkHandouts()
	for _, wait := range []time.Duration{Grace, Rest + time.Second} {
		c.Now = c.Now.Add(wait)
		c.checkHandouts()
		c.settle()
		c.checkHandouts()
	}
	for _, svc := range c.services {
		route, _ := gatewayroute.Read(svc)
		if len(route.Grants) == 0 || strings.Contains(svc.Annotations[AnnotationState], "resting") {
			c.Errorf("%s still rests", route.Name)
		}
		for _, grant := range route.Grants {
			c.checkCovered(route.Name, grant, func(tag string) bool { return slices.Contains(c.devices[route.Name], tag) })
		}
	}
	for name, tags := range c.devices {
		for _, access := range c.Accesses {
			named, _ := names(access, name, func(tag string) bool { return slices.Contains(tags, tag) })
			if svc := c.service(name); named && (svc == nil || !strings.Contains(svc.Annotations[gatewayroute.AnnotationRoute], `"`+access.Namespace+`/a"`)) {
				c.Errorf("namespace %s lacks %s among %s", access.Namespace, name, c.routes())
			}
		}
	}
	c.Ledger = Ledger{}
	if writes := c.settle(); writes > 0 {
		c.Errorf("%d writes after a restart", writes)
	}
}
