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
	"golang.org/x/sync/errgroup"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/api"
)

const (
	// receiveBuffer is the room that an address asks for, to ride out a pause of the process.
	receiveBuffer = 8 << 20
	// drainLimit ends the last reads when senders keep the socket full.
	drainLimit = time.Second
	// dropCheckEvery is the number of datagrams after which the listener asks the kernel for drops to log.
	dropCheckEvery = 1024
)

// Socket is a bound *net.UDPConn, or a *net.UnixConn for datagrams.
type Socket interface {
	net.Conn
	syscall.Conn
}

// ListenUDP binds one or more sockets that share the address's datagrams between them.
func ListenUDP(address *net.UDPAddr) ([]Socket, error) {
	first, err := net.ListenUDP("udp", address)
	if err != nil {
		return nil, err
	}
	if sockets, err := shareAddress(first); err == nil {
		return sockets, nil
	}
	// This system cannot share an address, so one socket has to do. If it refuses the size too, it keeps its default.
	_ = first.SetReadBuffer(receiveBuffer)
	return []Socket{first}, nil
}

// Listener marks the users in the datagrams of some sockets, and counts them together.
type Listener struct {
	sockets []Socket
	marker  *marker

	syslogWarning sync.Once

	dropsMu sync.Mutex
	drops   uint64
}

// NewListener takes valid names and patterns of the events that may be marked.
// The caller closes the sockets, after Serve.
func NewListener(sockets []Socket, agg *aggregator.Aggregator, events []string, log *zap.Logger) *Listener {
	return &Listener{sockets: sockets, marker: newMarker(agg, log, events...)}
}

// Serve reads until ctx ends or a socket fails, and then takes what the sockets still hold.
func (l *Listener) Serve(ctx context.Context) error {
	readers, ctx := errgroup.WithContext(ctx)
	for _, socket := range l.sockets {
		readers.Go(func() error { return l.read(ctx, socket) })
	}
	err := readers.Wait()
	l.dropped()
	return err
}

func (l *Listener) read(ctx context.Context, socket Socket) error {
	defer context.AfterFunc(ctx, func() { _ = socket.SetReadDeadline(time.Now()) })()
	buffer := make([]byte, maxDatagram+1) // a datagram that fills it was cut short
	for {
		size, err := socket.Read(buffer)
		if errors.Is(err, os.ErrDeadlineExceeded) {
			l.drain(socket, buffer)
			return nil
		}
		if err != nil {
			return fmt.Errorf("reading StatsD on %s: %w", socket.LocalAddr(), err)
		}
		l.take(socket, buffer[:size])
		if l.marker.datagrams.Load()%dropCheckEvery == 0 {
			l.dropped()
		}
	}
}

func (l *Listener) take(socket Socket, datagram []byte) {
	isSyslog := l.marker.take(datagram)
	_, isUnix := socket.(*net.UnixConn)
	if !isSyslog || !isUnix {
		return
	}
	// The loss happens in the sender, so this is its only trace here.
	l.syslogWarning.Do(func() {
		l.marker.log.Warn("syslog lines arrive on a Unix socket, and nginx discards a line whenever that is full, " +
			"so marks may be lost uncounted; add --statsd udp://127.0.0.1:8125 and send them there")
	})
}

func (l *Listener) drain(socket Socket, buffer []byte) {
	if unixSocket, isUnix := socket.(*net.UnixConn); isUnix {
		_ = unixSocket.CloseRead() // senders now get an error, and what they have sent can still be read
	}
	for began := time.Now(); time.Since(began) < drainLimit; {
		size, found := readQueued(socket, buffer)
		if !found {
			break
		}
		l.take(socket, buffer[:size])
	}
}

// dropped returns how many datagrams the kernel has discarded, or nil if it does not tell.
func (l *Listener) dropped() *uint64 {
	l.dropsMu.Lock()
	defer l.dropsMu.Unlock()
	var wrapping uint32
	anyKnown := false
	for _, socket := range l.sockets {
		if _, isUDP := socket.(*net.UDPConn); !isUDP { // a full Unix socket holds up or fails its senders instead
			continue
		}
		if drops, known := kernelDrops(socket); known {
			wrapping += drops
			anyKnown = true
		}
	}
	if !anyKnown {
		return nil
	}
	if l.drops == 0 && wrapping > 0 {
		l.marker.log.Warn("the kernel has dropped StatsD datagrams, so marks are lost; "+
			"give the sidecar more CPU, let clients put many lines in a datagram, or use HTTP batches",
			zap.Uint32("datagrams", wrapping))
	}
	l.drops += uint64(wrapping - uint32(l.drops))
	return new(l.drops)
}

// Counts returns the totals so far. It is safe to call during Serve.
func (l *Listener) Counts() api.StatsDCounts {
	totals := &l.marker.totals
	counts := api.StatsDCounts{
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
