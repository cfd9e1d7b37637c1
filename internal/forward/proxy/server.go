// Package proxy is the gateway's data path. It listens on the routes' ports, and
// carries what is admitted to its target.
package proxy

import (
	"errors"
	"io"
	"log/slog"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"

	"github.com/coredns-ts/coredns-ts/internal/forward/admit"
	"github.com/coredns-ts/coredns-ts/internal/forward/fault"
	"github.com/coredns-ts/coredns-ts/internal/forward/quota"
	"github.com/coredns-ts/coredns-ts/internal/forward/resolve"
)

// maxWaiting bounds the connections and flows whose Pod is not known yet.
const maxWaiting = 2048

// Config sets up a Server. One namespace can use at most half of each limit.
type Config struct {
	// Address is where to listen. If it is not valid, that is everywhere, in both families.
	Address netip.Addr

	MaxConnections, MaxFlows, MaxBufferBytes int

	LogConnections bool
	Log            *slog.Logger
}

// A Server forwards for all routes of a gate.
type Server struct {
	config   Config
	gate     *admit.Gate
	resolver *resolve.Resolver
	metrics  *metrics
	refusals refusals

	connections, flows, waiting, memory *quota.Quota
	// lastArrival is when a client last got through, in Unix nanoseconds.
	lastArrival atomic.Int64
	// largeUploads counts the connections whose send buffer has grown.
	largeUploads atomic.Int32

	listenMu  sync.Mutex
	listeners map[admit.Listen]io.Closer
	closed    bool

	mu       sync.Mutex
	sessions map[*session]struct{}
}

// New returns a Server that listens nowhere until Listen is called.
func New(config Config, gate *admit.Gate, resolver *resolve.Resolver, registry prometheus.Registerer) *Server {
	s := &Server{
		config: config, gate: gate, resolver: resolver, refusals: newRefusals(),
		connections: quota.New(config.MaxConnections), flows: quota.New(config.MaxFlows),
		waiting: quota.New(maxWaiting), memory: quota.New(config.MaxBufferBytes),
		listeners: map[admit.Listen]io.Closer{}, sessions: map[*session]struct{}{},
	}
	s.metrics = newMetrics(registry, s.memory)
	return s
}

// Listen is Open, and also closes all other ports.
func (s *Server) Listen(routes []*admit.Route) error {
	failure := s.Open(routes)
	s.listenMu.Lock()
	defer s.listenMu.Unlock()
	wanted := make(map[admit.Listen]bool, len(s.listeners))
	for _, route := range routes {
		for _, port := range route.Ports {
			wanted[admit.ListenOf(port)] = true
		}
	}
	for listen, listener := range s.listeners {
		if !wanted[listen] {
			_ = listener.Close()
			delete(s.listeners, listen)
		}
	}
	s.metrics.keep(routes)
	s.refusals.keep(routes)
	return failure
}

// Open opens the ports of the routes. It returns the first failure, by port.
func (s *Server) Open(routes []*admit.Route) (failure error) {
	s.listenMu.Lock()
	defer s.listenMu.Unlock()
	var failedPort int32
	for _, route := range routes {
		for _, port := range route.Ports {
			listen := admit.ListenOf(port)
			if s.closed || s.listeners[listen] != nil {
				continue
			}
			listener, err := s.open(listen)
			if err == nil {
				s.listeners[listen] = listener
			} else if failure == nil || listen.Port < failedPort {
				failure, failedPort = fault.New(fault.CannotListen, "for Service %s: %v; nothing else in the gateway's Pod may use that port", route.Name, err), listen.Port
			}
		}
	}
	return failure
}

func (s *Server) open(listen admit.Listen) (io.Closer, error) {
	address := netip.AddrPortFrom(s.config.Address, uint16(listen.Port))
	switch listen.Protocol {
	case corev1.ProtocolTCP:
		listener, err := net.ListenTCP("tcp", net.TCPAddrFromAddrPort(address))
		if err == nil {
			go s.accept(listen, listener)
		}
		return listener, err
	case corev1.ProtocolUDP:
		conn, err := net.ListenUDP("udp", net.UDPAddrFromAddrPort(address))
		if err == nil {
			go s.receive(listen, conn)
		}
		return conn, err
	}
	return io.NopCloser(nil), nil // Serves says that it is not served.
}

// Serves reports whether every port of a route is open, and the route's alone.
func (s *Server) Serves(route *admit.Route) bool {
	s.listenMu.Lock()
	defer s.listenMu.Unlock()
	for _, port := range route.Ports {
		listen := admit.ListenOf(port)
		if _, err := s.gate.Routes.Binding(listen); err != nil || s.listeners[listen] == nil || port.Protocol == corev1.ProtocolSCTP {
			return false
		}
	}
	return route.Err == nil
}

func (s *Server) accept(listen admit.Listen, listener *net.TCPListener) {
	for {
		client, err := listener.AcceptTCP()
		switch {
		case errors.Is(err, net.ErrClosed):
			return
		case err != nil: // Out of file descriptors, most likely.
			if s.refusals.logs.Allow() {
				s.config.Log.Error("Cannot accept a connection", "error", err)
			}
			time.Sleep(50 * time.Millisecond)
		default:
			if session := s.begin(listen, client.RemoteAddr().(*net.TCPAddr).AddrPort()); session != nil {
				go session.serveTCP(client)
			} else {
				reset(client)
			}
		}
	}
}

// Activity returns how many TCP connections are open, and when a client last got through.
func (s *Server) Activity() (connections int, lastArrival time.Time) {
	return s.connections.Used() + s.waiting.Used(), time.Unix(0, s.lastArrival.Load())
}

// Close stops listening, and resets all that is open.
func (s *Server) Close() {
	s.listenMu.Lock()
	s.closed = true
	for _, listener := range s.listeners {
		_ = listener.Close()
	}
	s.listenMu.Unlock()
	for _, session := range s.snapshot() {
		session.end(fault.New(fault.Stopping, "the replica is stopping"))
	}
}
