package member

import (
	"fmt"
	"reflect"
	"sync"

	"tailscale.com/envknob"
	"tailscale.com/ipn"
	"tailscale.com/ipn/ipnlocal"
	"tailscale.com/net/packet"
	"tailscale.com/net/tstun"
	"tailscale.com/tailcfg"
	"tailscale.com/tsnet"
	"tailscale.com/wgengine"
	"tailscale.com/wgengine/filter"
)

// internals are the parts of tsnet that it does not promise to keep. After an
// upgrade of tailscale.com, e2e/integration/forward shows whether all of this file still holds.
type internals struct {
	backend *ipnlocal.LocalBackend
	engine  wgengine.Engine
	tun     *tstun.Wrapper
}

type nameIndex interface {
	NodeByName(name string) (tailcfg.NodeID, bool)
}

func internalsOf(server *tsnet.Server) (in internals, err error) {
	sys := server.Sys()
	in.engine, in.tun = sys.Engine.Get(), sys.Tun.Get()
	backend := field[*ipnlocal.LocalBackend](reflect.ValueOf(server), "lb")
	if backend == nil || *backend == nil {
		return in, fmt.Errorf("this version of tailscale.com has no %T named lb in %T", in.backend, server)
	}
	in.backend = *backend
	if _, ok := in.backend.NodeBackend().(nameIndex); !ok {
		return in, fmt.Errorf("this version of tailscale.com has no NodeByName in %T", in.backend.NodeBackend())
	}
	return in, nil
}

// field points to an unexported field of a struct, given a pointer to that. It returns nil if there is none of that name and type.
func field[T any](owner reflect.Value, name string) *T {
	value := owner.Elem().FieldByName(name)
	if !value.IsValid() || value.Type() != reflect.TypeFor[T]() {
		return nil
	}
	return (*T)(value.Addr().UnsafePointer())
}

// nodeNamed finds a device in the backend's own index, which is never behind.
func (in internals) nodeNamed(name string) (tailcfg.NodeView, bool) {
	id, ok := in.backend.NodeBackend().(nameIndex).NodeByName(name)
	if !ok {
		return tailcfg.NodeView{}, false
	}
	if nm := in.backend.NetMapNoPeers(); nm != nil && nm.SelfNode.Valid() && nm.SelfNode.ID() == id {
		return nm.SelfNode, true
	}
	return in.backend.PeerByID(id)
}

// interceptInbound makes a server that has not started drop the packets from peers
// that wanted does not want, before the packet filter sees them. Its own network
// stack, which serves the peer API, gets no packet at all.
func interceptInbound(server *tsnet.Server, wanted func(*packet.Parsed) bool) {
	// The engine would use the same hook to cancel a timer that it starts for each connection.
	envknob.Setenv("TS_DEBUG_CONNECT_FAILURES", "false")
	// The hook is read without a lock. Start first reads the store when the
	// engine exists and has no peer yet, so no packet can be on its way.
	server.Store = hookedStore{server.Store, sync.OnceFunc(func() {
		tun := server.Sys().Tun.Get()
		// Asking whether to log a packet costs a twentieth of an upload's CPU. The gateway counts its own refusals.
		if flags := filterFlags(tun); flags != nil {
			*flags = 0
		}
		tun.PostFilterPacketInboundFromWireGuard, tun.PreFilterPacketOutboundToWireGuardNetstackIntercept = nil, nil
		tun.PreFilterPacketInboundFromWireGuard = func(p *packet.Parsed, _ *tstun.Wrapper) filter.Response {
			if wanted(p) {
				return filter.Accept
			}
			return filter.DropSilently
		}
	})}
}

// filterFlags returns what the packet filter logs, or nil if this version of tailscale.com keeps that elsewhere.
func filterFlags(tun *tstun.Wrapper) *filter.RunFlags {
	return field[filter.RunFlags](reflect.ValueOf(tun), "filterFlags")
}

type hookedStore struct {
	ipn.StateStore
	beforeRead func()
}

func (s hookedStore) ReadState(key ipn.StateKey) ([]byte, error) {
	s.beforeRead()
	return s.StateStore.ReadState(key)
}

// controlErrorIn returns the control client's error if a log line reports one.
// The log is the only place where a 404 for the map poll shows.
func controlErrorIn(format string, args []any) error {
	if format != "Received error: %v" || len(args) != 1 {
		return nil
	}
	err, _ := args[0].(error)
	return err
}

// What the control client's errors contain.
const (
	textNodeNotFound = "initial fetch failed 404"
	textRateLimited  = "registration rate limited"
	textUnauthorized = "register request: http 401"
)
