// Package link is a network stack whose only interface is a tun.Device for tsnet.
//
// It stands in for tsnet's own stack, which allocates memory for each packet, and
// so makes a byte cost far more than in a proxy that uses the kernel.
package link

import (
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tailscale/wireguard-go/conn"
	"github.com/tailscale/wireguard-go/device"
	"github.com/tailscale/wireguard-go/tun"
	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/tcpip/header"
	"gvisor.dev/gvisor/pkg/tcpip/link/channel"
	"gvisor.dev/gvisor/pkg/tcpip/network/ipv4"
	"gvisor.dev/gvisor/pkg/tcpip/network/ipv6"
	"gvisor.dev/gvisor/pkg/tcpip/stack"
	"gvisor.dev/gvisor/pkg/tcpip/transport/tcp"
	"gvisor.dev/gvisor/pkg/tcpip/transport/udp"
	"tailscale.com/net/tstun"

	"github.com/coredns-ts/coredns-ts/internal/forward/cores"
)

// NIC is the stack's interface. It has every address, so a socket must bind to the one that it means.
const NIC = 1

const (
	maxPacket   = 1<<16 - 1
	queueLength = 512
)

var mtu = int(tstun.DefaultTUNMTU())

// A Device is WireGuard's side of the interface.
type Device struct {
	Stack *stack.Stack

	inner  *endpoint
	events chan tun.Event
	close  func()
	// heardShort is set if the last packet for the stack had a little TCP data.
	heardShort atomic.Bool
	// These belong to Read.
	ackDelay time.Duration
	timer    *time.Timer
	next     *stack.PacketBuffer
	flat     []byte
}

// endpoint is the stack's side.
type endpoint struct {
	*channel.Endpoint
	outbound chan *stack.PacketBuffer
	closed   chan struct{}
}

// New returns a Device whose stack has some TCP options.
func New(options ...tcpip.SettableTransportProtocolOption) (*Device, error) {
	d := &Device{
		inner:  &endpoint{channel.New(0, uint32(mtu), ""), make(chan *stack.PacketBuffer, queueLength), make(chan struct{})},
		events: make(chan tun.Event), ackDelay: ackDelay, timer: time.NewTimer(ackDelay),
	}
	cores.WithAll(func() { // TCP starts one worker for each core that it finds now.
		d.Stack = stack.New(stack.Options{
			NetworkProtocols:   []stack.NetworkProtocolFactory{ipv4.NewProtocol, ipv6.NewProtocol},
			TransportProtocols: []stack.TransportProtocolFactory{tcp.NewProtocol, udp.NewProtocol},
		})
	})
	d.inner.SupportedGSOKind = stack.HostGSOSupported
	d.close = sync.OnceFunc(func() {
		close(d.inner.closed)
		close(d.events)
		d.Stack.Close()
	})
	failures := []tcpip.Error{d.Stack.CreateNIC(NIC, d.inner), d.Stack.SetPromiscuousMode(NIC, true), d.Stack.SetSpoofing(NIC, true)}
	for _, option := range options {
		failures = append(failures, d.Stack.SetTransportProtocolOption(tcp.ProtocolNumber, option))
	}
	for _, failure := range failures {
		if failure != nil {
			d.close()
			return nil, fmt.Errorf("setting up the network stack: %s", failure)
		}
	}
	d.Stack.SetRouteTable([]tcpip.Route{{Destination: header.IPv4EmptySubnet, NIC: NIC}, {Destination: header.IPv6EmptySubnet, NIC: NIC}})
	return d, nil
}

// Batch returns the most TCP data whose packets the kernel takes from WireGuard as one UDP
// batch. A few bytes more would make a second batch, and cost a quarter more on the whole path.
func Batch(ipv4 bool) int {
	const maxDatagram = maxPacket - header.IPv4MinimumSize - header.UDPMinimumSize
	return maxDatagram / (mtu + device.MessageTransportSize) * segmentData(ipv4)
}

// segmentData is what the stack puts in a full packet. It leaves room for all TCP options.
func segmentData(ipv4 bool) int {
	if ipv4 {
		return mtu - header.IPv4MinimumSize - header.TCPHeaderMaximumSize
	}
	return mtu - header.IPv6MinimumSize - header.TCPHeaderMaximumSize
}

// GSOMaxSize lets the stack send a Batch as one segment, which Read splits.
func (*endpoint) GSOMaxSize() uint32 {
	return uint32(Batch(true)) + header.TCPTotalHeaderMaximumSize + 1
}

// WritePackets waits for room. A packet that was dropped here would look to TCP like congestion.
func (e *endpoint) WritePackets(packets stack.PacketBufferList) (int, tcpip.Error) {
	for i, packet := range packets.AsSlice() {
		if isStackReply(packet) {
			select {
			case e.outbound <- packet.IncRef():
			default:
				packet.DecRef()
			}
			continue
		}
		select {
		case e.outbound <- packet.IncRef():
		case <-e.closed:
			packet.DecRef()
			return i, &tcpip.ErrClosedForSend{}
		}
	}
	return packets.Len(), nil
}

// isStackReply reports whether a packet is no socket's, as a reset for an unknown connection is.
// Those are sent from within Write, and WireGuard stops reading while it waits for that to return.
func isStackReply(packet *stack.PacketBuffer) bool {
	return packet.GSOOptions.Type == stack.GSONone && packet.TransportProtocolNumber != header.UDPProtocolNumber
}

// Close ends the stack and its connections.
func (d *Device) Close() error {
	d.close()
	return nil
}

// IsFakeTun tells tailscale.com that the host has no such interface.
func (*Device) IsFakeTun() bool { return true }

// File implements tun.Device.
func (*Device) File() *os.File { return nil }

// Name implements tun.Device.
func (*Device) Name() (string, error) { return tstun.FakeTUNName, nil }

// MTU implements tun.Device.
func (*Device) MTU() (int, error) { return mtu, nil }

// Events implements tun.Device. There are none.
func (d *Device) Events() <-chan tun.Event { return d.events }

// BatchSize implements tun.Device.
func (*Device) BatchSize() int { return conn.IdealBatchSize }
