package forward

import (
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/coredns-ts/coredns-ts/internal/forward/cores"
	"github.com/coredns-ts/coredns-ts/internal/forward/fault"
	"github.com/coredns-ts/coredns-ts/internal/route/gatewayroute"
)

// wedgedAfter is how long a loop may go without a pass. Between them, the loops
// take the locks of tsnet and of the data path, and none waits for the network.
const wedgedAfter = 30 * time.Second

func (r *replica) serveStatus(registry *prometheus.Registry, metrics prometheus.Registerer) (*http.Server, error) {
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	flag := func(name, help string, problem func() error) {
		promauto.With(metrics).NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help}, func() float64 {
			if problem() != nil {
				return 0
			}
			return 1
		})
	}
	flag("ready", "1 if the replica is ready.", r.unready)
	flag("tailnet_connected", "1 if the replica is logged in and hears from the control server.", func() error { return r.keeper.Status().Problem })

	mux := http.NewServeMux()
	mux.Handle("GET /healthz", probe(func() error { return r.wedged(time.Now()) }))
	mux.Handle("GET /readyz", probe(r.unready))
	mux.Handle("GET /metrics", aside(promhttp.HandlerFor(registry, promhttp.HandlerOpts{MaxRequestsInFlight: 4}).ServeHTTP))
	mux.HandleFunc("GET "+gatewayroute.ExplainPath, onlyForwarded(r.explain))
	mux.HandleFunc("GET "+gatewayroute.ViewPath, onlyForwarded(aside(r.serveView)))
	listener, err := net.ListenTCP("tcp", net.TCPAddrFromAddrPort(netip.AddrPortFrom(r.config.Proxy.Address, gatewayroute.StatusPort)))
	if err != nil {
		return nil, err
	}
	server := &http.Server{Handler: mux, ReadTimeout: 15 * time.Second, WriteTimeout: 15 * time.Second, IdleTimeout: 2 * time.Minute, MaxHeaderBytes: 8 << 10}
	go func() { _ = server.Serve(listener) }() // If it fails, so do the probes.
	return server, nil
}

func probe(problem func() error) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		if err := problem(); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ok")
	}
}

func (r *replica) unready() error {
	if r.stopping.Load() {
		return fault.New(fault.Stopping, "the replica is draining")
	}
	if err := r.wedged(time.Now()); err != nil {
		return err
	}
	return r.state.Load().unready
}

func (r *replica) wedged(now time.Time) error {
	for loop, last := range map[string]time.Time{
		"follows the routes": r.state.Load().at, "follows the tailnet": r.keeper.Status().At, "rechecks connections": *r.lastRecheck.Load(),
	} {
		if !last.IsZero() && now.Sub(last) > wedgedAfter {
			return fmt.Errorf("the loop that %s has been stuck for %s", loop, now.Sub(last).Round(time.Second))
		}
	}
	return nil
}

// aside is for an answer that grows with the routes or the tailnet.
func aside(next http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, request *http.Request) { cores.WithExtra(func() { next(w, request) }) }
}

// onlyForwarded keeps what a handler tells of the tailnet and of tenants from other Pods.
func onlyForwarded(next http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, request *http.Request) {
		// Not all of 127.0.0.0/8: a service mesh delivers other Pods' requests from 127.0.0.6.
		from, _ := netip.ParseAddrPort(request.RemoteAddr)
		if addr := from.Addr().Unmap(); addr != netip.IPv6Loopback() && addr != netip.AddrFrom4([4]byte{127, 0, 0, 1}) {
			http.Error(w, "this is served only through a port-forward; use `kubectl tsdns`", http.StatusForbidden)
			return
		}
		next(w, request)
	}
}

func (r *replica) explain(w http.ResponseWriter, request *http.Request) {
	question, err := gatewayroute.ReadQuestion(request.URL.Query())
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	explanation := r.proxy.Explain(request.Context(), question)
	explanation.Problem = fault.Problem(r.state.Load().problem)
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(explanation)
}
