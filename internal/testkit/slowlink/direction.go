package slowlink

import (
	"bytes"
	"context"
	"io"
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

type halfCloser interface {
	io.Writer
	CloseWrite() error
}

// direction is one way of a link. It sends one packet at a time, of any connection.
type direction struct {
	delay time.Duration
	fault atomic.Pointer[fault] // nil while the link is sound
	// delivered counts bytes.
	delivered atomic.Int64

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
// A caller who overslept gets the turn that it missed, so that a busy machine does not make the link slower.
func (d *direction) book(waiting int, overslept time.Duration) (size int, sent time.Time) {
	d.mu.Lock()
	defer d.mu.Unlock()
	now := time.Now()
	if d.bytesPerSecond <= 0 {
		return waiting, now
	}
	if due := now.Add(-overslept); d.freeAt.Before(due) {
		d.freeAt = due
	}
	size = min(waiting, max(1, d.bytesPerSecond/packetsPerSecond))
	d.freeAt = d.freeAt.Add(time.Duration(size) * time.Second / time.Duration(d.bytesPerSecond))
	return size, d.freeAt
}

// send cuts what it reads into packets, at the link's pace, and closes packets at the end.
func (d *direction) send(ctx context.Context, from io.Reader, packets chan<- packet) {
	defer close(packets)
	buffer := make([]byte, largestPacket)
	var overslept time.Duration
	for {
		n, err := from.Read(buffer)
		for data := bytes.Clone(buffer[:n]); len(data) > 0; {
			size, sent := d.book(len(data), overslept)
			select {
			case packets <- packet{data[:size], sent.Add(d.delay)}:
			case <-ctx.Done():
				return
			}
			if sleepUntil(ctx, sent.Add(-readAhead)) != nil {
				return
			}
			data, overslept = data[size:], max(0, time.Since(sent))
		}
		if err != nil {
			return
		}
		if n < len(buffer) { // the sender had no more waiting
			overslept = 0
		}
	}
}

// deliver writes each packet when it arrives, and then passes on the end of the stream.
func (d *direction) deliver(ctx context.Context, packets <-chan packet, to halfCloser) error {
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
		d.delivered.Add(int64(len(p.data)))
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
