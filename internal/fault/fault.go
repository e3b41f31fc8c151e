// Package fault holds the kinds of error that callers act on. Package
// aggregator exports and documents them.
package fault

import (
	"errors"
	"fmt"
)

// The kinds, for errors.Is.
var (
	ErrBadRequest    = errors.New("bad request")
	ErrBadID         = errors.New("bad user ID")
	ErrBadWindow     = errors.New("bad window")
	ErrTooOld        = errors.New("older than what is kept")
	ErrInFuture      = errors.New("in the future")
	ErrLimitExceeded = errors.New("limit exceeded")
	ErrBufferFull    = errors.New("the buffer of undelivered marks is full: try again once Redis has taken them, or raise --max-buffer")
	ErrUnavailable   = errors.New("redis is unavailable")
	ErrClosed        = errors.New("the aggregator is closed")
	ErrConflict      = errors.New("settings conflict with the recorded ones")
	ErrIncomparable  = errors.New("sets cannot be compared")
)

// New returns an error of the given kind whose text is the message alone, so
// that it can be shown as it is. The format may wrap a cause with %w.
func New(kind error, format string, args ...any) error {
	return &kinded{kind: kind, detail: fmt.Errorf(format, args...)}
}

type kinded struct{ kind, detail error }

func (e *kinded) Error() string   { return e.detail.Error() }
func (e *kinded) Unwrap() []error { return []error{e.kind, e.detail} }
