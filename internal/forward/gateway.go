// Package forward is one replica of a gateway: a device of a tailnet that
// forwards for Pods. It wires its subpackages together, and decides when the
// replica is ready and when it may stop.
package forward

import (
	"context"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"

	"github.com/coredns-ts/coredns-ts/internal/forward/admit"
	"github.com/coredns-ts/coredns-ts/internal/forward/cores"
	"github.com/coredns-ts/coredns-ts/internal/forward/fault"
	"github.com/coredns-ts/coredns-ts/internal/forward/identity"
	"github.com/coredns-ts/coredns-ts/internal/forward/member"
	"github.com/coredns-ts/coredns-ts/internal/forward/proxy"
	"github.com/coredns-ts/coredns-ts/internal/forward/report"
	"github.com/coredns-ts/coredns-ts/internal/forward/resolve"
	"github.com/coredns-ts/coredns-ts/internal/forward/watch"
)

// Config describes a replica.
type Config struct {
	// Gateway is the name of the TailnetGateway.
	Gateway string
	// HostnamePrefix begins the names of all its devices.
	HostnamePrefix string
	Pod            identity.Pod
	Member         member.Config
	Proxy          proxy.Config
	// DrainTimeout is how long open connections may go on once the replica is told to stop.
	DrainTimeout time.Duration
	Log          *slog.Logger
}

type replica struct {
	config   Config
	api      corev1client.CoreV1Interface
	gate     admit.Gate
	notices  notices
	news     news
	keeper   *identity.Keeper
	resolver *resolve.Resolver
	proxy    *proxy.Server
	reports  *report.Writer

	// stale wakes the loop that listens and reports, and doubted the one that rechecks connections.
	stale, doubted watch.Signal
	nextSurvey     *time.Timer
	synced         func() bool

	state       atomic.Pointer[state]
	lastRecheck atomic.Pointer[time.Time]
	stopping    atomic.Bool
	// wasReady is set once the replica has been ready, so that clients may have been sent to it.
	wasReady atomic.Bool
	warmth   warmth
}

// Run serves until stop ends, and then drains.
func Run(stop context.Context, config Config, api *rest.Config) (err error) {
	registry := prometheus.NewRegistry()
	metrics := prometheus.WrapRegistererWithPrefix("coredns_ts_gateway_", registry)
	r := &replica{config: config, stale: watch.NewSignal(), doubted: watch.NewSignal()}
	if r.api, err = newClient(api, metrics); err != nil {
		return err
	}
	r.keeper = identity.NewKeeper(r.api, config.Pod, config.Member, r.changed)
	r.resolver = resolve.New(r.keeper.Node, func() { r.changed() })
	r.proxy = proxy.New(config.Proxy, &r.gate, r.resolver, metrics)
	r.reports = report.NewWriter(r.api.ConfigMaps(config.Pod.Namespace), config.Pod.Name, config.Log)
	r.state.Store(&state{at: time.Now(), unready: fault.New(fault.Starting, "the replica is starting")})
	r.lastRecheck.Store(new(time.Now()))

	status, err := r.serveStatus(registry, metrics)
	if err != nil {
		return err
	}
	defer status.Close()

	// Routes, Pods and the tailnet are followed to the end of the drain.
	ctx, cancel := context.WithCancel(context.WithoutCancel(stop))
	defer cancel()
	r.nextSurvey = time.AfterFunc(surveyPeriod, func() { r.changed() })
	r.startWatches(ctx)
	go cores.Govern(ctx)
	go r.reports.Run(ctx)
	go r.stale.Loop(ctx, 100*time.Millisecond, 2*surveyPeriod, func() { r.refresh(ctx) })
	go r.doubted.Loop(ctx, 200*time.Millisecond, time.Second, func() {
		cores.WithExtra(r.proxy.Recheck)
		r.lastRecheck.Store(new(time.Now()))
	})
	left := make(chan error, 1)
	go func() { left <- r.keeper.Run(ctx) }()

	select {
	case err := <-left:
		r.proxy.Close()
		return err
	case <-stop.Done():
	}
	r.drain()
	cancel()
	select {
	case err = <-left:
	case <-time.After(leaveTimeout):
	}
	return err
}
