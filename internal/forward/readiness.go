package forward

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"tailscale.com/types/key"

	"github.com/coredns-ts/coredns-ts/internal/forward/admit"
	"github.com/coredns-ts/coredns-ts/internal/forward/cores"
	"github.com/coredns-ts/coredns-ts/internal/forward/fault"
	"github.com/coredns-ts/coredns-ts/internal/forward/member"
	"github.com/coredns-ts/coredns-ts/internal/route/gatewayroute"
)

const (
	// yieldAfter gives the other replicas time to report that they too have lost the control server.
	yieldAfter = 10 * time.Second
	// A new node opens tunnels to at most maxWarm peers, for at most warmTimeout, before it is ready.
	maxWarm     = 256
	warmTimeout = 5 * time.Second
	// surveyPeriod is how often every route is looked at, for the changes that come with no news.
	surveyPeriod = 2 * time.Second
)

// state is the result of one refresh.
type state struct {
	at     time.Time
	report gatewayroute.Report
	// problem is what the report says, and unready what /readyz says.
	problem, unready error
	listenErr        error
	// cutOffSince is when the watch first showed that this replica has lost the control server.
	cutOffSince time.Time
}

// refresh brings the listeners, the report and readiness up to date. It does no I/O that can block.
func (r *replica) refresh(ctx context.Context) {
	last := r.state.Load()
	if names := r.news.take(); len(names) > 0 && last.unready == nil && last.listenErr == nil {
		if report, ok := r.amend(last.report, names); ok {
			r.publish(report)
			r.state.Store(&state{at: time.Now(), report: report})
			return
		}
	}
	r.nextSurvey.Reset(surveyPeriod)
	cores.WithExtra(func() { r.survey(ctx, last) })
}

func (r *replica) publish(report gatewayroute.Report) {
	search := r.notice(gatewayroute.SearchName(r.config.Gateway))
	r.reports.Set(report, search.search.ReadsChanges)
}

// survey is refresh for every route.
func (r *replica) survey(ctx context.Context, last *state) {
	next := &state{at: time.Now()}
	defer func() {
		if fmt.Sprint(last.unready) != fmt.Sprint(next.unready) {
			r.config.Log.Info("Readiness changed", "ready", next.unready == nil, "cause", next.unready)
		}
		r.wasReady.CompareAndSwap(false, next.unready == nil && !r.stopping.Load())
		r.state.Store(next)
	}()
	if !r.synced() {
		next.unready = fault.New(fault.Starting, "waiting to list Pods, Services and ConfigMaps; if this lasts, the log has the API server's answer")
		next.problem = next.unready
		r.publish(r.report(nil, nil, next.problem))
		r.stale.Raise()
		return
	}
	routes, status := r.gate.Routes.All(), r.keeper.Status()
	next.problem = status.Problem
	// A port that is taken is likely to be so in every replica. It holds up a
	// rollout, but does not take all other routes from a replica that serves.
	if next.listenErr = r.proxy.Listen(routes); next.problem == nil && !r.wasReady.Load() {
		next.problem = next.listenErr
	}
	if next.listenErr != nil && fmt.Sprint(next.listenErr) != fmt.Sprint(last.listenErr) {
		r.config.Log.Error("Cannot listen; trying again", "error", next.listenErr)
	}
	next.report = r.report(status.Node, routes, next.problem)
	r.publish(next.report)

	next.unready = next.problem
	switch {
	case next.problem == nil:
		next.unready = r.warmUp(ctx, status.Node, routes)
	case fault.ReasonOf(next.problem) == fault.ControlUnreachable && r.wasReady.Load() && status.Node.Usable():
		if !r.shouldYield(last, next) {
			next.unready = nil
		}
	}
}

// shouldYield reports whether a replica that has lost the control server should
// leave the work to others. If they have lost it too, an old view is the best there is.
func (r *replica) shouldYield(last, next *state) bool {
	// Its own problem in the watch shows that what it reads of the others is no older.
	own := r.notice(gatewayroute.ReportName(r.config.Pod.Name)).report.Problem
	if own == nil || own.Reason != string(fault.ControlUnreachable) {
		return false
	}
	if next.cutOffSince = last.cutOffSince; next.cutOffSince.IsZero() {
		next.cutOffSince = next.at
	}
	return next.at.Sub(next.cutOffSince) >= yieldAfter && r.siblingInTouch()
}

// warmth says for which node tunnels are being opened, and for which that is done.
type warmth struct {
	started *member.Node
	done    atomic.Pointer[member.Node]
}

// warmUp returns an error until the node has tunnels to its targets, so that the
// first client of a new replica does not wait for a handshake.
func (r *replica) warmUp(ctx context.Context, node *member.Node, routes []*admit.Route) error {
	if r.warmth.done.Load() == node {
		return nil
	}
	if r.warmth.started != node {
		r.warmth.started = node
		go func() {
			r.openTunnels(ctx, routes)
			r.warmth.done.Store(node)
			r.stale.Raise()
		}()
	}
	return fault.New(fault.Starting, "opening tunnels to the targets")
}

func (r *replica) openTunnels(ctx context.Context, routes []*admit.Route) {
	ctx, cancel := context.WithTimeout(ctx, warmTimeout)
	defer cancel()
	var group errgroup.Group
	seen := map[key.NodePublic]bool{}
	for _, route := range routes {
		for _, grant := range route.Grants {
			if target, err := r.resolver.Peek(route.Target, grant.Address); err == nil && !seen[target.Peer()] && len(seen) < maxWarm {
				seen[target.Peer()] = true
				group.Go(func() error { return target.Warm(ctx) })
			}
		}
	}
	if err := group.Wait(); err != nil {
		r.config.Log.Warn("Not every tunnel is open; going on without it", "first", err)
	}
}
