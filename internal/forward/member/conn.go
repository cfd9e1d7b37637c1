package member

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/netip"
	"time"

	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/tcpip/adapters/gonet"
	"gvisor.dev/gvisor/pkg/tcpip/transport/tcp"
	"gvisor.dev/gvisor/pkg/waiter"

	"github.com/coredns-ts/coredns-ts/internal/forward/link"
	"github.com/coredns-ts/coredns-ts/internal/forward/watch"
)

// An endpoint can be waited on without a buffer to read into, so that an idle one needs none.
type endpoint struct {
	ep     tcpip.Endpoint
	queue  waiter.Queue
	entry  waiter.Entry
	events chan struct{}
	remote netip.AddrPort
}

const inputEvents = waiter.ReadableEvents | waiter.EventErr | waiter.EventHUp

func (e *endpoint) open(n *Node, protocol tcpip.TransportProtocolNumber, remote netip.AddrPort) error {
	ep, err := n.stack.NewEndpoint(protocol, networkOf(remote.Addr()), &e.queue)
	if err != nil {
		return dialError(err, remote)
	}
	e.ep, e.remote = ep, remote
	e.entry, e.events = waiter.NewChannelEntry(inputEvents)
	e.queue.EventRegister(&e.entry)
	return nil
}

// Readable reports whether Read would return at once.
func (e *endpoint) Readable() bool { return e.ep.Readiness(inputEvents)&inputEvents != 0 }

// AwaitReadable waits until Read would return at once, and reports false if ctx ends first.
func (e *endpoint) AwaitReadable(ctx context.Context) bool {
	for !e.Readable() {
		select {
		case <-e.events:
		case <-ctx.Done():
			return false
		}
	}
	return ctx.Err() == nil
}

// A Flow exchanges datagrams with one port of a target.
type Flow struct {
	*gonet.UDPConn
	endpoint
}

// Send reports whether the stack took a datagram. Unlike Write, it never blocks.
func (f *Flow) Send(datagram []byte) bool {
	_, err := f.ep.Write(bytes.NewReader(datagram), tcpip.WriteOptions{})
	return err == nil
}

// Receive takes a datagram, if there is one. Unlike Read, it never blocks.
func (f *Flow) Receive(p []byte) (n int, ok bool, err error) {
	into := tcpip.SliceWriter(p)
	result, failure := f.ep.Read(&into, tcpip.ReadOptions{})
	if _, empty := failure.(*tcpip.ErrWouldBlock); failure == nil || empty {
		return result.Count, !empty, nil
	}
	return 0, false, dialError(failure, f.remote)
}

// A Stream is a TCP connection to a target.
type Stream struct {
	*gonet.TCPConn
	endpoint
	// handshake is how long connecting took.
	handshake time.Duration
}

// UsefulBuffer is the send buffer that fills the path to the target at several Gbit/s. More only queues
// in WireGuard and at the target, until that drops it. So on short paths all large uploads share one amount.
func (s *Stream) UsefulBuffer(uploads int) int {
	const shared, least, bytesPerSecond = 4 << 20, 1 << 20, 500 << 20
	size := min(max(shared/max(uploads, 1), least, int(s.handshake.Seconds()*bytesPerSecond)), MaxBuffer)
	return size - size%s.Batch()
}

// Batch is the size of write that costs least for each byte.
func (s *Stream) Batch() int { return link.Batch(s.remote.Addr().Is4()) }

var errBroken = errors.New("the target reset the connection, or stopped answering")

// Read never takes a reset for the end of the stream. The stack reports it only
// once, and perhaps to a writer.
func (s *Stream) Read(p []byte) (int, error) {
	n, err := s.TCPConn.Read(p)
	if errors.Is(err, io.EOF) && s.state() == tcp.StateError {
		err = errBroken
	}
	return n, err
}

// AwaitBreak is for a stream that has been read to its end. It returns an error
// when the stream breaks, and nil when ctx ends.
func (s *Stream) AwaitBreak(ctx context.Context) error {
	for s.state() != tcp.StateError {
		select {
		case <-s.events:
		case <-ctx.Done():
			return nil
		}
	}
	return errBroken
}

// Finish ends the sending side, and waits until the target has all that was written.
func (s *Stream) Finish(ctx context.Context) error {
	_ = s.CloseWrite() // It fails only in a state that ends the loop.
	// The stack has no event for this.
	for wait := time.Millisecond; ; wait = min(2*wait, time.Second) {
		switch s.state() {
		case tcp.StateError:
			return errBroken
		case tcp.StateFinWait2, tcp.StateTimeWait, tcp.StateClose:
			return nil
		}
		if !watch.Sleep(ctx, wait) {
			return context.Cause(ctx)
		}
	}
}

// Reset tells the target that the connection failed, and wakes whoever reads or writes.
func (s *Stream) Reset() { s.ep.Abort() }

// SetSendBuffer bounds what the stack holds for the target.
func (s *Stream) SetSendBuffer(size int) { s.ep.SocketOptions().SetSendBufferSize(int64(size), true) }

// SetReceiveBuffer bounds what the stack holds from the target.
func (s *Stream) SetReceiveBuffer(size int) {
	s.ep.SocketOptions().SetReceiveBufferSize(int64(size), true)
}

// Writable reports whether the stack holds less than the send buffer's size.
func (s *Stream) Writable() bool {
	return s.ep.Readiness(waiter.WritableEvents)&waiter.WritableEvents != 0
}

func (s *Stream) state() tcp.EndpointState { return tcp.EndpointState(s.ep.State()) }
