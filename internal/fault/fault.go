// Package fault holds the kinds of error that callers act on. Package
// aggregator exports and documents them.
package fault

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// The kinds, for errors.Is.
var (
	ErrBadRequest    = errors.New("bad request")
	ErrBadID         = errors.New("bad user ID")
	ErrBadWindow     = errors.New("bad window")
	ErrTooOld        = errors.New("older than what is kept")
	ErrInFuture      = errors.New("in the future")
	ErrLimitExceeded = errors.New("limit exceeded")
	ErrBufferFull    = errors.New("the buffer of undelivered marks is full: " +
		"try again once Redis has taken them, or raise --max-buffer (WithMaxBuffer)")
	ErrBusy         = errors.New("too many live views or streams, or one that is too slow")
	ErrUnavailable  = errors.New("redis is unavailable")
	ErrClosed       = errors.New("the aggregator is closed")
	ErrConflict     = errors.New("settings conflict with the recorded ones")
	ErrIncomparable = errors.New("sets cannot be compared")
)

// New returns an error of the given kind whose text is the message alone, so
// that it can be shown as it is. The format may wrap a cause with %w.
func New(kind error, format string, args ...any) error {
	return &kindError{kind: kind, detail: fmt.Errorf(format, args...)}
}

// KindOf returns the kind that [New] gave to err or to what it wraps, or else err.
func KindOf(err error) error {
	if made, ok := errors.AsType[*kindError](err); ok {
		return made.kind
	}
	return err
}

// options maps the flags that messages name to their options in package aggregator.
var options = map[string]string{
	"--prefix":             "WithPrefix",
	"--zone":               "WithZone",
	"--keep-minutes":       "WithKeep",
	"--keep-hours":         "WithKeep",
	"--keep-days":          "WithKeep",
	"--flush-interval":     "WithFlushInterval",
	"--max-buffer":         "WithMaxBuffer",
	"--max-names":          "WithMaxNames",
	"--max-events":         "WithMaxEvents",
	"--allow-eviction":     "WithAllowEviction",
	"--cache":              "WithCacheSize",
	"--spool":              "WithSpool",
	"--bridge":             "WithBridge",
	"--bridge-time-format": "WithBridge",
}

// flagOrQuote also matches quoted text, so that a flag within a user's text is passed over.
var flagOrQuote = regexp.MustCompile(`"(\\.|[^"\\])*"|--[a-z-]+`)

// WithOptions adds the Go options of the flags that a message names, since an embedding app has no flags.
func WithOptions(message string) string {
	var named []string
	for _, name := range flagOrQuote.FindAllString(message, -1) {
		option := options[name]
		if option != "" && !slices.Contains(named, option) && !strings.Contains(message, option) {
			named = append(named, option)
		}
	}
	if named == nil {
		return message
	}
	return message + " (in Go: " + strings.Join(named, ", ") + ")"
}

type kindError struct{ kind, detail error }

func (e *kindError) Error() string   { return WithOptions(e.detail.Error()) }
func (e *kindError) Unwrap() []error { return []error{e.kind, e.detail} }
