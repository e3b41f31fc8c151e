package slowlink

import (
	"bytes"
	"context"
	"net"
	"sync"
	"sync/atomic"
	"time"
)

const (
	largestPacket = 32 << 10
	// packetsInFlight bounds what one connection holds for a receiver that does not read.
	packetsInFlight = 256
	// packetsPerSecond keeps packets short on a slow link, so that connections
	// take turns and a new bandwidth applies soon.
	packetsPerSecond = 100
	// readAhead has the next packet waiting when the link falls free, so that
	// a timer that fires late wastes no bandwidth.
	readAhead = 10 * time.Millisecond
)

type packet struct {
	data    []byte
	arrives time.Time
}

// direction is one way of a link. It sends one packet at a time, of any connection.
type direction struct {
	delay time.Duration
	fault atomic.Pointer[fault] // nil while the link is sound

	mu             sync.Mutex
	bytesPerSecond int
	freeAt         time.Time // when the last packet booked has been sent
}

func (d *direction) setBytesPerSecond(bytes int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.bytesPerSecond = bytes
}

// book takes the next turn for some of the waiting bytes. It returns how many, and when they have been sent.
func (d *direction) book(waiting int) (size int, sent time.Time) {
	d.mu.Lock()
	defer d.mu.Unlock()
	now := time.Now()
	if d.bytesPerSecond <= 0 {
		return waiting, now
	}
	if d.freeAt.Before(now) {
		d.freeAt = now
	}
	size = min(waiting, max(1, d.bytesPerSecond/packetsPerSecond))
	d.freeAt = d.freeAt.Add(time.Duration(size) * time.Second / time.Duration(d.bytesPerSecond))
	return size, d.freeAt
}

// send cuts what it reads into packets, at the link's pace, and closes packets at the end.
func (d *direction) send(ctx context.Context, from net.Conn, packets chan<- packet) {
	defer close(packets)
	buffer := make([]byte, largestPacket)
	for {
		n, err := from.Read(buffer)
		for data := bytes.Clone(buffer[:n]); len(data) > 0; {
			size, sent := d.book(len(data))
			select {
			case packets <- packet{data[:size], sent.Add(d.delay)}:
			case <-ctx.Done():
				return
			}
			if sleepUntil(ctx, sent.Add(-readAhead)) != nil {
				return
			}
			data = data[size:]
		}
		if err != nil {
			return
		}
	}
}

// deliver writes each packet when it arrives, and then passes on the end of the stream.
func (d *direction) deliver(ctx context.Context, packets <-chan packet, to *net.TCPConn) error {
	carried := map[*fault]int{} // since each began
	for p := range packets {
		if err := sleepUntil(ctx, p.arrives); err != nil {
			return err
		}
		if f := d.fault.Load(); f != nil {
			if left := f.allowance - carried[f]; left <= len(p.data) {
				_, _ = to.Write(p.data[:left]) // the connection ends either way
				return f.strike(ctx)
			}
			carried[f] += len(p.data)
		}
		if _, err := to.Write(p.data); err != nil {
			return err
		}
	}
	return to.CloseWrite()
}

func sleepUntil(ctx context.Context, at time.Time) error {
	if wait := time.Until(at); wait > 0 {
		select {
		case <-time.After(wait):
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}
