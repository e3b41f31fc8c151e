// Package statsd takes StatsD sets, such as "active:42|s", as marks.
package statsd

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"sync"
	"syscall"
	"time"

	"go.uber.org/zap"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/wire"
)

const (
	// receiveBuffer rides out a pause of the process. Linux grants at most net.core.rmem_max.
	receiveBuffer = 8 << 20
	// drainLimit ends the last reads when senders keep the socket full.
	drainLimit = time.Second
	// dropCheckEvery so many datagrams, the listener asks the kernel for drops to log.
	dropCheckEvery = 1024
)

// Socket is a bound *net.UDPConn, or a *net.UnixConn for datagrams.
type Socket interface {
	net.Conn
	syscall.Conn
	SetReadBuffer(bytes int) error
}

// Listener marks the users in a socket's datagrams.
type Listener struct {
	socket Socket
	marker marker

	dropsMu sync.Mutex
	drops   uint64
}

// NewListener takes valid names and patterns of the events that may be marked. The caller closes the socket, after Serve.
func NewListener(socket Socket, agg *aggregator.Aggregator, events []string, log *zap.Logger) *Listener {
	_ = socket.SetReadBuffer(receiveBuffer) // a system that refuses keeps its default
	l := &Listener{socket: socket, marker: marker{agg: agg, log: log}}
	for _, selector := range events {
		l.marker.allowed.Set(selector, struct{}{})
	}
	return l
}

// Serve reads until ctx ends, and then takes what the socket still holds.
func (l *Listener) Serve(ctx context.Context) error {
	defer context.AfterFunc(ctx, func() { _ = l.socket.SetReadDeadline(time.Now()) })()
	buffer := make([]byte, maxDatagram+1) // a datagram that fills it was cut short
	for {
		size, err := l.socket.Read(buffer)
		if errors.Is(err, os.ErrDeadlineExceeded) {
			l.drain(buffer)
			return nil
		} else if err != nil {
			return fmt.Errorf("reading StatsD: %w", err)
		}
		if l.marker.take(buffer[:size]); l.marker.datagrams.Load()%dropCheckEvery == 0 {
			l.dropped()
		}
	}
}

func (l *Listener) drain(buffer []byte) {
	if unixSocket, isUnix := l.socket.(*net.UnixConn); isUnix {
		_ = unixSocket.CloseRead() // senders now get an error, and what they have sent can still be read
	}
	for began := time.Now(); time.Since(began) < drainLimit; {
		size, found := readQueued(l.socket, buffer)
		if !found {
			break
		}
		l.marker.take(buffer[:size])
	}
	l.dropped()
}

// dropped returns how many datagrams the kernel has discarded, or nil if it does not tell.
func (l *Listener) dropped() *uint64 {
	if _, isUDP := l.socket.(*net.UDPConn); !isUDP { // a full Unix socket holds up its senders instead
		return nil
	}
	l.dropsMu.Lock()
	defer l.dropsMu.Unlock()
	wrapping, known := kernelDrops(l.socket)
	if !known {
		return nil
	}
	if l.drops == 0 && wrapping > 0 {
		l.marker.log.Warn("the kernel has dropped StatsD datagrams, so marks are lost; let clients put many lines in one, raise net.core.rmem_max, or use a Unix socket",
			zap.Uint32("datagrams", wrapping))
	}
	l.drops += uint64(wrapping - uint32(l.drops))
	return new(l.drops)
}

// Counts returns the totals so far. It is safe to call during Serve.
func (l *Listener) Counts() wire.StatsDCounts {
	totals := &l.marker.totals
	counts := wire.StatsDCounts{
		Datagrams: l.marker.datagrams.Load(),
		Marks:     totals[marked].Load(),
		Ignored:   totals[ignoredType].Load() + totals[ignoredEvent].Load(),
		Refused:   map[string]uint64{},
		Dropped:   l.dropped(),
	}
	for result, cause := range refusalCauses {
		counts.Refused[cause] = totals[result].Load()
	}
	return counts
}
