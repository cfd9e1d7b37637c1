package member

import (
	"net/netip"
	"slices"
	"strings"
	"time"

	"tailscale.com/net/tsaddr"
	"tailscale.com/tailcfg"
	"tailscale.com/types/key"
	"tailscale.com/types/netmap"

	"github.com/coredns-ts/coredns-ts/internal/forward/fault"
	"github.com/coredns-ts/coredns-ts/internal/route/gatewayroute"
)

// DNS is the control server's DNS configuration, with names in canonical form.
type DNS struct {
	Domain string
	// Records hold Tailscale Services, and whatever else the server adds.
	Records map[string][]netip.Addr
	// Resolvers are those of each split DNS domain: addresses, or URLs.
	Resolvers map[string][]string

	source *netmap.NetworkMap
}

// DNS returns the current configuration, which the caller must not change.
func (n *Node) DNS() *DNS {
	nm := n.backend.NetMapNoPeers()
	if last := n.dns.Load(); last != nil && last.source == nm {
		return last
	}
	dns := &DNS{Records: map[string][]netip.Addr{}, Resolvers: map[string][]string{}, source: nm}
	if nm == nil {
		return dns
	}
	dns.Domain = canonical(nm.MagicDNSSuffix())
	for _, record := range nm.DNS.ExtraRecords {
		if addr, err := netip.ParseAddr(record.Value); err == nil && slices.Contains([]string{"", "A", "AAAA"}, record.Type) {
			name := canonical(record.Name)
			dns.Records[name] = append(dns.Records[name], addr.Unmap())
		}
	}
	for domain, resolvers := range nm.DNS.Routes {
		var addrs []string
		for _, resolver := range resolvers {
			addrs = append(addrs, resolver.Addr)
		}
		dns.Resolvers[canonical(domain)] = addrs
	}
	n.dns.Store(dns)
	return dns
}

// Addresses returns those of the device with a full name, or nil if there is none.
func (n *Node) Addresses(name string) []netip.Addr {
	if node, ok := n.withFullName(name); ok {
		return addressesOf(node)
	}
	return nil
}

func (n *Node) withFullName(name string) (tailcfg.NodeView, bool) {
	node, ok := n.nodeNamed(name)
	return node, ok && canonical(node.Name()) == name
}

// Devices returns every peer and every record of the control server, in no order.
func (n *Node) Devices() []gatewayroute.Device {
	var devices []gatewayroute.Device
	n.backend.NodeBackend().AppendMatchingPeers(nil, func(peer tailcfg.NodeView) bool {
		if device, ok := deviceOf(peer); ok {
			devices = append(devices, device)
		}
		return false
	})
	for name := range n.DNS().Records {
		if n.Addresses(name) == nil {
			devices = append(devices, gatewayroute.Device{Name: name})
		}
	}
	return devices
}

// Device returns the one of Devices that has a full name.
func (n *Node) Device(name string) (gatewayroute.Device, bool) {
	if node, ok := n.withFullName(name); ok {
		if _, isPeer := n.backend.PeerByID(node.ID()); !isPeer {
			return gatewayroute.Device{}, false
		}
		return deviceOf(node)
	}
	return gatewayroute.Device{Name: name}, n.DNS().Records[name] != nil
}

func deviceOf(peer tailcfg.NodeView) (gatewayroute.Device, bool) {
	return gatewayroute.Device{Name: canonical(peer.Name()), Tags: peer.Tags().AsSlice()}, peer.Name() != "" && !peer.UnsignedPeerAPIOnly()
}

// A Target is an address that a peer leads to.
type Target struct {
	Addr netip.Addr
	// Doubtful is for a peer that is called offline just after an outage of the
	// control server. It may well be up, and gets a short try.
	Doubtful bool

	node *Node
	peer key.NodePublic
	// local is the node's own address of the same family.
	local netip.Addr
}

// Peer identifies the device or subnet router that the target is behind.
func (t Target) Peer() key.NodePublic { return t.peer }

// Target returns the first of some addresses that can be dialled, IPv4 first, or says why none can.
func (n *Node) Target(addrs ...netip.Addr) (Target, error) {
	var first error
	for _, want4 := range []bool{true, false} {
		for _, addr := range addrs {
			if addr = addr.Unmap(); addr.Is4() != want4 {
				continue
			}
			target, err := n.target(addr)
			if err == nil {
				return target, nil
			}
			if first == nil || fault.ReasonOf(first) == fault.NoRoute && fault.ReasonOf(err) != fault.NoRoute {
				first = err
			}
		}
	}
	if first == nil {
		first = fault.New(fault.NotFound, "the name has no address")
	}
	return Target{}, first
}

func (n *Node) target(addr netip.Addr) (Target, error) {
	route, ok := n.backend.PeerForIP(addr)
	local := n.ownAddressLike(addr)
	switch {
	case !addr.IsGlobalUnicast() || addr == tsaddr.TailscaleServiceIP() || addr == tsaddr.TailscaleServiceIPv6() || ok && route.IsSelf:
		return Target{}, fault.New(fault.NoRoute, "%s is the gateway itself, or no address of another host", addr)
	case !ok && tsaddr.IsTailscaleIP(addr):
		return Target{}, fault.New(fault.NoRoute, "no device that the gateway can see has or hosts %s; check that one does, and that the tailnet's policy lets the gateway reach it", addr)
	case !ok && !n.config.AcceptRoutes:
		return Target{}, fault.New(fault.NoRoute, "%s needs a subnet route: set acceptRoutes on the TailnetGateway", addr)
	case !ok || route.Route.Bits() == 0:
		return Target{}, fault.New(fault.NoRoute, "no subnet router that the gateway can see has an approved route to %s", addr)
	case !local.IsValid():
		return Target{}, fault.New(fault.NoRoute, "the gateway has no tailnet address of the same family as %s", addr)
	case expired(route.Node):
		return Target{}, fault.New(fault.KeyExpired, "the key of %s has expired: log in again on that device, or turn off its key expiry", canonical(route.Node.Name()))
	}
	target := Target{Addr: addr, node: n, peer: route.Node.Key(), local: local}
	if online, known := route.Node.Online().GetOk(); known && !online {
		if target.Doubtful = n.doubtsOffline(); !target.Doubtful {
			return Target{}, fault.New(fault.Offline, "%s is offline: start Tailscale on that device", canonical(route.Node.Name()))
		}
	}
	return target, nil
}

// Gone reports whether no peer with a valid key leads to the target any more.
func (t Target) Gone() bool {
	route, ok := t.node.backend.PeerForIP(t.Addr)
	return !ok || expired(route.Node)
}

func (n *Node) ownAddressLike(addr netip.Addr) netip.Addr {
	if nm := n.backend.NetMapNoPeers(); nm != nil {
		for _, own := range nm.GetAddresses().All() {
			if own.Addr().Is4() == addr.Is4() {
				return own.Addr()
			}
		}
	}
	return netip.Addr{}
}

// policySource says whom a rule of the tailnet's policy must name to let the node through.
func (n *Node) policySource() string {
	if nm := n.backend.NetMapNoPeers(); nm != nil && nm.SelfNode.Valid() && nm.SelfNode.IsTagged() {
		return "the gateway's tags (" + strings.Join(nm.SelfNode.Tags().AsSlice(), ", ") + ")"
	}
	return "the user whose auth key the gateway has"
}

func expired(node tailcfg.NodeView) bool {
	return node.Expired() || !node.KeyExpiry().IsZero() && node.KeyExpiry().Before(time.Now())
}

func addressesOf(node tailcfg.NodeView) []netip.Addr {
	addrs := make([]netip.Addr, 0, node.Addresses().Len())
	for _, prefix := range node.Addresses().All() {
		addrs = append(addrs, prefix.Addr())
	}
	return addrs
}

func canonical(name string) string { return strings.ToLower(strings.TrimSuffix(name, ".")) }
