// Package slowlink puts a server at the far end of a slow or faulty network
// link, for tests and benchmarks. The link is a TCP proxy on loopback.
package slowlink

import (
	"context"
	"fmt"
	"net"
	"sync"
	"time"
)

// socketBuffer keeps the kernel from taking megabytes off a sender's hands,
// which would hide the link from it.
const socketBuffer = 128 << 10

// Config describes a link. The zero value has no delay and no limit.
type Config struct {
	// RoundTrip is the delay there and back, half in each direction.
	// Opening a connection is not delayed.
	RoundTrip time.Duration
	// BytesPerSecond is the bandwidth of each direction, which all connections share.
	BytesPerSecond int
}

// Link forwards connections to one address. It reads from a sender only as
// fast as it forwards, apart from the bytes in flight. It is safe for
// concurrent use.
type Link struct {
	listener net.Listener
	up, down direction
	stop     context.CancelFunc
	running  sync.WaitGroup
}

// Start listens on a free loopback port and forwards to target, a host:port.
// A connection that target refuses is closed.
func Start(target string, config Config) (*Link, error) {
	if config.RoundTrip < 0 || config.BytesPerSecond < 0 {
		return nil, fmt.Errorf("slowlink: %+v has a negative value; use zero for no delay or no limit", config)
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, fmt.Errorf("slowlink: %w", err)
	}
	ctx, stop := context.WithCancel(context.Background())
	l := &Link{listener: listener, stop: stop}
	l.up.delay, l.down.delay = config.RoundTrip/2, config.RoundTrip/2
	l.SetBytesPerSecond(config.BytesPerSecond)
	l.running.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			l.running.Go(func() { l.serve(ctx, client, target) })
		}
	})
	return l, nil
}

// Addr returns the host:port to connect to in place of the target.
func (l *Link) Addr() string { return l.listener.Addr().String() }

// Bytes returns how much the link has delivered, in both directions together.
func (l *Link) Bytes() int64 { return l.up.delivered.Load() + l.down.delivered.Load() }

// SetBytesPerSecond changes the bandwidth, for open connections too. Zero
// lifts the limit. Bytes in flight keep their time of arrival.
func (l *Link) SetBytesPerSecond(bytes int) {
	l.up.setBytesPerSecond(bytes)
	l.down.setBytesPerSecond(bytes)
}

// Close cuts every connection, drops the bytes in flight and waits for the
// link's goroutines. Closing twice is harmless.
func (l *Link) Close() {
	l.stop()
	_ = l.listener.Close()
	l.running.Wait()
}

func (l *Link) serve(ctx context.Context, client net.Conn, target string) {
	defer client.Close()
	server, err := new(net.Dialer).DialContext(ctx, "tcp", target)
	if err != nil {
		return
	}
	defer server.Close()

	ctx, cut := context.WithCancel(ctx)
	var carrying sync.WaitGroup
	carry := func(d *direction, from, to *net.TCPConn) {
		_ = from.SetReadBuffer(socketBuffer) // without it, back-pressure only sets in later
		packets := make(chan packet, packetsInFlight)
		l.running.Go(func() { d.send(ctx, from, packets) })
		carrying.Go(func() {
			if d.deliver(ctx, packets, to) != nil {
				cut()
			}
		})
	}
	carry(&l.up, client.(*net.TCPConn), server.(*net.TCPConn))
	carry(&l.down, server.(*net.TCPConn), client.(*net.TCPConn))
	l.running.Go(func() {
		carrying.Wait()
		cut()
	})
	<-ctx.Done() // the deferred closes end any read or write that is blocked
}
