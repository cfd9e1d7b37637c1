// Package member runs one device of a tailnet in user space. It says what the
// tailnet shows, dials into it and nowhere else, and accepts nothing from it.
package member

import (
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"log/slog"
	"reflect"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"
	"gvisor.dev/gvisor/pkg/tcpip/stack"
	"tailscale.com/envknob"
	"tailscale.com/ipn"
	"tailscale.com/tailcfg"
	"tailscale.com/tsnet"
)

// Config is what stays the same from one login to the next.
type Config struct {
	Hostname string
	// LoginServer is empty for Tailscale's own.
	LoginServer  string
	AcceptRoutes bool
	// Dir holds caches and logs, and no identity.
	Dir string
	// KeepAlive is how long a connection is idle before its target is probed.
	// One that does not answer for as long again is taken for dead.
	KeepAlive time.Duration
	Log       *slog.Logger
}

// A Node is a running device.
type Node struct {
	internals
	// hasInternals is for screen, which may run before they are set.
	hasInternals atomic.Bool

	config  Config
	authKey string
	server  *tsnet.Server
	// stack has one link, which is WireGuard.
	stack   *stack.Stack
	stop    context.CancelFunc
	changed func(devices ...string)

	control  control
	loggedIn atomic.Bool
	disowned atomic.Bool // The control server has said that it does not know the device.
	dns      atomic.Pointer[DNS]
	tunnels  singleflight.Group
	ports    sourcePorts
	dialing  sync.Map // flow to context.CancelCauseFunc
}

// Start logs in with the identity in store, or else with authKey. It does not wait
// for the result. It calls changed, which must not block, when anything may have changed.
// If that is known to be only some devices, it names them.
func Start(config Config, store ipn.StateStore, authKey string, changed func(devices ...string)) (*Node, error) {
	// Port mapping would send probes into the cluster's network.
	envknob.Setenv("TS_DISABLE_PORTMAPPER", "true")
	if config.LoginServer != "" && config.LoginServer != ipn.DefaultControlURL {
		envknob.SetNoLogsNoSupport()
	}
	device, err := newLink()
	if err != nil {
		return nil, err
	}
	n := &Node{config: config, authKey: authKey, stack: device.Stack, changed: changed, ports: sourcePorts{seed: maphash.MakeSeed(), started: time.Now()}}
	n.control.lastHeard = time.Now()
	n.server = &tsnet.Server{
		Dir: config.Dir, Hostname: config.Hostname, ControlURL: config.LoginServer,
		Store: store, AuthKey: authKey, Logf: n.logf, UserLogf: n.logf, Tun: device,
	}
	interceptInbound(n.server, n.screen)
	if err := n.server.Start(); err != nil {
		return nil, errors.Join(err, device.Close())
	}
	if err := n.configure(); err != nil {
		return nil, errors.Join(err, n.server.Close())
	}
	ctx, stop := context.WithCancel(context.Background())
	n.stop = stop
	go n.followBus(ctx)
	go n.checkRegistration(ctx)
	return n, nil
}

func (n *Node) configure() (err error) {
	if n.internals, err = internalsOf(n.server); err != nil {
		return err
	}
	n.hasInternals.Store(true)
	// CorpDNS is off because the built-in resolver would use the host's network.
	_, err = n.backend.EditPrefs(&ipn.MaskedPrefs{
		Prefs: ipn.Prefs{RouteAll: n.config.AcceptRoutes}, RouteAllSet: true, CorpDNSSet: true,
	})
	return err
}

// followBus takes the IPN bus only as a hint, since it leaves out some changes.
// The bus drops a watcher that falls behind.
func (n *Node) followBus(ctx context.Context) {
	for ctx.Err() == nil {
		n.backend.WatchNotifications(ctx, ipn.NotifyPeerPatches|ipn.NotifyNoNetMap, func() { n.changed() }, func(notice *ipn.Notify) bool {
			if !reflect.DeepEqual(notice, &ipn.Notify{Version: notice.Version}) { // An empty one comes with each new peer.
				n.changed(n.devicesIn(notice)...)
			}
			return true
		})
	}
}

// devicesIn returns the devices that a notice is about, or none if it may affect other targets too.
func (n *Node) devicesIn(notice *ipn.Notify) (names []string) {
	if notice.SelfChange != nil || len(notice.PeersRemoved) > 0 {
		return nil
	}
	var ids []tailcfg.NodeID
	for _, peer := range notice.PeersChanged {
		ids = append(ids, peer.ID)
	}
	for _, patch := range notice.PeerChangedPatch {
		ids = append(ids, patch.NodeID)
	}
	for _, id := range ids {
		peer, known := n.backend.PeerByID(id)
		if !known || peer.AllowedIPs().Len() > peer.Addresses().Len() { // It routes for others.
			return nil
		}
		names = append(names, canonical(peer.Name()))
	}
	return names
}

func (n *Node) logf(format string, args ...any) {
	if err := controlErrorIn(format, args); err != nil {
		n.noteControlError(err)
	}
	if n.config.Log.Enabled(context.Background(), slog.LevelDebug) {
		n.config.Log.Debug("tsnet", "line", n.redact(fmt.Sprintf(format, args...)))
	}
}

// Close ends the node and all its connections. The device stays in the tailnet.
func (n *Node) Close() error {
	n.loggedIn.Store(false)
	n.stop()
	// The targets hear of this only while tsnet still sends.
	for _, endpoint := range n.stack.RegisteredEndpoints() {
		endpoint.Abort()
	}
	return n.server.Close()
}
