package slowlink

import (
	"context"
	"errors"
)

// Stream is one of a link's two directions.
type Stream string

// Requests flow to the target, and replies from it.
const (
	Requests Stream = "requests"
	Replies  Stream = "replies"
)

var errCut = errors.New("slowlink: the connection is cut")

// fault ends each connection that has delivered its allowance of bytes: at
// once, or for a stall when the fault is over.
type fault struct {
	allowance int
	stalls    bool
	over      chan struct{}
}

// CutAfter closes each connection, open or new, once it has carried so many more bytes of a stream.
func (l *Link) CutAfter(stream Stream, bytes int) {
	l.direction(stream).setFault(&fault{allowance: bytes, over: make(chan struct{})})
}

// Stall keeps connections open and lets nothing of a stream through. Those
// that were held up are closed when the link heals.
func (l *Link) Stall(stream Stream) {
	l.direction(stream).setFault(&fault{stalls: true, over: make(chan struct{})})
}

// Heal ends CutAfter and Stall.
func (l *Link) Heal() {
	l.up.setFault(nil)
	l.down.setFault(nil)
}

func (l *Link) direction(stream Stream) *direction {
	if stream == Requests {
		return &l.up
	}
	return &l.down
}

func (d *direction) setFault(f *fault) {
	if old := d.fault.Swap(f); old != nil {
		close(old.over)
	}
}

// strike returns the error that ends a connection, when it is time.
func (f *fault) strike(ctx context.Context) error {
	if f.stalls {
		select {
		case <-f.over:
		case <-ctx.Done():
		}
	}
	return errCut
}
