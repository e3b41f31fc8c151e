// Package flushapi holds the types that pass between aggregator and flush.
// Package flush is public, so whatever it declared could never change.
package flushapi

import (
	"context"
	"time"

	"go.uber.org/zap"

	"github.com/rollcall/rollcall/internal/buffer"
	"github.com/rollcall/rollcall/internal/spool"
	"github.com/rollcall/rollcall/internal/store"
)

type writer interface {
	Sync(ctx context.Context, thorough bool) (store.News, error)
	Write(ctx context.Context, entries []buffer.Entry) store.Outcome
	LimitReach(age time.Duration)
}

type namespace interface {
	LastAnswer() time.Time
	Doubts(ctx context.Context) store.Doubts
	Mend(ctx context.Context) error
	Pack(ctx context.Context) error
	Prune(ctx context.Context) error
	FinishErasing(ctx context.Context) error
}

// Config is the parts that a Flusher works with.
type Config struct {
	Buffer   *buffer.Buffer
	Store    namespace
	Writer   writer
	Bridge   *store.Bridge // nil without one
	Spool    *spool.Spool  // nil without one
	Spooled  spool.Found
	Interval time.Duration
	Now      func() time.Time
	Log      *zap.Logger
}

// Flusher is safe for concurrent use. Package flush describes each method.
type Flusher interface {
	Flush(ctx context.Context) error
	Deliver(ctx context.Context, mark func() error, own func(buffer.Entry) bool) error
	Sync(ctx context.Context) error
	CatchUp(ctx context.Context) error
	EraseNotice() string
	Stats() Stats
	SpoolStats() (bytes int64, damagedFiles int)
	Close(ctx context.Context) error
}

// Stats is a flusher's totals and state.
type Stats struct {
	Flushes, FailedFlushes uint64
	FlushTime              time.Duration
	Delivered              uint64
	LastFlush              time.Time
	// TooOld and PastLimit count marks that were accepted and then given up.
	TooOld, PastLimit uint64
	Repairs           uint64
	Reachable         bool
	// Trouble is what is wrong now, or nil.
	Trouble error
}
