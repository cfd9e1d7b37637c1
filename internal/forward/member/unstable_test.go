package member

import (
	"errors"
	"testing"

	"tailscale.com/envknob"
	"tailscale.com/ipn"
	"tailscale.com/net/packet"
	"tailscale.com/tsnet"
	"tailscale.com/types/ipproto"
	"tailscale.com/types/logger"
	"tailscale.com/wgengine/filter"
)

// An unreadable store ends Start before it has an identity, and so before any peer.
type unreadable struct{ ipn.StateStore }

func (unreadable) ReadState(ipn.StateKey) ([]byte, error) { return nil, errors.New("unreadable") }

func TestInboundIsScreenedBeforeThereIsAnIdentity(t *testing.T) {
	t.Setenv("TS_DISABLE_PORTMAPPER", "true")
	envknob.SetNoLogsNoSupport()
	device, err := newLink()
	if err != nil {
		t.Fatal(err)
	}
	n := &Node{server: &tsnet.Server{Tun: device, Dir: t.TempDir(), ControlURL: "http://127.0.0.1:1", Store: unreadable{}, UserLogf: logger.Discard}}
	interceptInbound(n.server, n.screen)
	if err := n.server.Start(); err == nil {
		t.Fatal("it started without its state")
	}
	defer n.server.Sys().Engine.Get().Close()

	tun := n.server.Sys().Tun.Get()
	if tun.PostFilterPacketOutboundToWireGuard != nil {
		t.Error("the engine starts a timer for each connection, and nothing cancels it")
	}
	if tun.PostFilterPacketInboundFromWireGuard != nil {
		t.Error("tsnet's own stack gets packets")
	}
	if flags := filterFlags(tun); flags == nil || *flags != 0 {
		t.Error("the packet filter asks of each packet whether to log it")
	}
	if !n.server.Sys().IsNetstack() {
		t.Error("tsnet takes the link for an interface of the host")
	}
	hook := tun.PreFilterPacketInboundFromWireGuard
	if hook == nil {
		t.Fatal("there is no hook")
	}
	if got := hook(&packet.Parsed{IPProto: ipproto.UDP}, tun); got != filter.DropSilently {
		t.Errorf("an early datagram got %v", got)
	}
	n.hasInternals.Store(true)
	if got := hook(&packet.Parsed{IPProto: ipproto.TCP, TCPFlags: packet.TCPSynAck}, tun); got != filter.Accept {
		t.Errorf("the answer to a dial got %v", got)
	}
}
