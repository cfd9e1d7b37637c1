package proxy

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net"
	"os"
	"strings"
	"time"

	"github.com/coredns-ts/coredns-ts/internal/forward/cores"
	"github.com/coredns-ts/coredns-ts/internal/forward/fault"
	"github.com/coredns-ts/coredns-ts/internal/forward/member"
	"github.com/coredns-ts/coredns-ts/internal/forward/sniff"
)

const (
	// nameTimeout is how long a client of a shared wildcard has to say which name it means.
	nameTimeout = 5 * time.Second
	// lastWords is how long a target that takes no more data has to deliver its answer.
	lastWords = time.Second
	// shrinkPeriod is how often an enlarged send buffer is checked for being empty.
	shrinkPeriod = time.Second
)

// reset closes a connection so that the client sees a failure, not an end of data.
func reset(client *net.TCPConn) {
	_ = client.SetLinger(0)
	_ = client.Close()
}

func (c *session) serveTCP(client *net.TCPConn) {
	spare := context.AfterFunc(c.ctx, func() { reset(client) })
	err := c.forwardTCP(client)
	if spare(); err != nil {
		reset(client)
	} else {
		_ = client.Close()
	}
	c.finish(err)
}

func (c *session) forwardTCP(client *net.TCPConn) error {
	if err := c.admit(); err != nil {
		return err
	}
	target, err := c.connect(client)
	if err != nil {
		return err
	}
	defer target.Close()
	spare := context.AfterFunc(c.ctx, target.Reset)

	// A direction that is done watches its side for a break, until the other is done too.
	uploaded, finishUpload := context.WithCancel(c.ctx)
	defer finishUpload()
	downloaded := make(chan struct{})
	go func() {
		defer close(downloaded)
		err := c.download(client, target)
		if err == nil {
			err = target.AwaitBreak(uploaded)
		}
		if err != nil {
			c.end(err)
		}
		_ = client.SetReadDeadline(time.Unix(1, 0))
	}()
	if err := c.upload(client, target); err != nil {
		c.end(err)
	} else {
		_ = client.SetReadDeadline(time.Time{})
		finishUpload()
		if err := awaitBreak(client); err != nil {
			c.end(err)
		}
	}
	<-downloaded

	if spare(); c.ctx.Err() != nil {
		target.Reset()
	}
	return context.Cause(c.ctx)
}

// connect dials the route's name or, for a shared wildcard, the one that the client asks for.
func (c *session) connect(client *net.TCPConn) (*member.Stream, error) {
	domain, shared := c.pass.Route.Domain()
	if !shared {
		return dial(c, c.pass.Route.Target, member.Target.DialTCP)
	}
	if !c.server.memory.Take(c.owner, sniff.MaxBytes) {
		return nil, c.outOfMemory()
	}
	defer c.server.memory.Return(c.owner, sniff.MaxBytes)
	_ = client.SetReadDeadline(time.Now().Add(nameTimeout))
	name, start, err := sniff.Name(client)
	_ = client.SetReadDeadline(time.Time{})
	if err != nil {
		return nil, c.refuse(fault.New(fault.NoName, "%s carries only TLS and HTTP, which say the name that they mean, and %v; for other protocols, list the exact name in the access", c.pass.Route.Target, err))
	}
	if !strings.HasSuffix(name, domain) {
		return nil, c.refuse(fault.New(fault.OutsideDomain, "the client asked for %s at the address of %s; make its TLS server name or Host header the name that it dials", name, c.pass.Route.Target))
	}
	target, err := dial(c, name, member.Target.DialTCP)
	if err != nil {
		return nil, err
	}
	defer context.AfterFunc(c.ctx, target.Reset)()
	n, err := target.Write(start)
	if c.countSent(n); err != nil {
		return nil, errors.Join(err, target.Close())
	}
	return target, nil
}

func (c *session) upload(client *net.TCPConn, target *member.Stream) error {
	raw, err := client.SyscallConn()
	if err != nil {
		return err
	}
	uploads := &c.server.largeUploads
	window := c.newWindow(member.MinSendBuffer, func() int { return target.UsefulBuffer(int(uploads.Load())) }, target.SetSendBuffer)
	defer window.release()
	large := false
	defer func() {
		if large {
			uploads.Add(-1)
		}
	}()
	for batch := target.Batch(); ; {
		if window.grown() && !large {
			uploads.Add(1)
			_ = client.SetReadDeadline(time.Now().Add(shrinkPeriod))
		} else if large && !window.grown() {
			uploads.Add(-1)
			_ = client.SetReadDeadline(time.Time{})
		}
		large = window.grown()
		buf, n, err := readStream(raw, batch)
		switch {
		case errors.Is(err, os.ErrDeadlineExceeded) && c.ctx.Err() == nil:
			window.shrinkIf(target.Writable)
			_ = client.SetReadDeadline(time.Now().Add(shrinkPeriod))
			continue
		case errors.Is(err, io.EOF):
			return c.afterLastWords(target.Finish(c.ctx))
		case err != nil:
			return err
		case !window.reserve(n):
			buffers.Put(buf)
			return c.outOfMemory()
		}
		n, err = target.Write(buf[:n])
		buffers.Put(buf)
		if c.countSent(n); err != nil {
			return c.afterLastWords(err)
		}
		if !window.grown() {
			window.release()
		}
	}
}

// afterLastWords delays an error of the target, so that what it said before is not lost.
func (c *session) afterLastWords(err error) error {
	if err != nil {
		select {
		case <-c.ctx.Done():
		case <-time.After(lastWords):
		}
	}
	return err
}

func (c *session) download(client *net.TCPConn, target *member.Stream) error {
	window := c.newWindow(member.MinReceiveBuffer, func() int { return member.MaxBuffer }, target.SetReceiveBuffer)
	defer window.release()
	for target.AwaitReadable(c.ctx) {
		buf := buffers.Get().(*buffer)
		n, readErr := target.Read(buf[:])
		if n == len(buf) { // Decrypting can go on while this is written.
			cores.Behind()
		}
		var err error
		switch {
		case n == 0:
		case !window.reserve(n):
			err = c.outOfMemory()
		default:
			n, err = client.Write(buf[:n])
			c.countReceived(n)
		}
		buffers.Put(buf)
		if err = cmp.Or(err, readErr); errors.Is(err, io.EOF) {
			return client.CloseWrite()
		} else if err != nil {
			return err
		}
		if !target.Readable() {
			window.release()
		}
	}
	return context.Cause(c.ctx)
}

func (c *session) outOfMemory() error {
	return c.refuse(fault.New(fault.OutOfMemory, "namespace %s has its share of this replica's %d MiB of buffers, in connections that wait for a slow reader; close those, or add replicas",
		c.pass.Pod.Namespace, c.server.config.MaxBufferBytes>>20))
}
