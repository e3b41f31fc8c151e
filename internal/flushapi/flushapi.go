// Package flushapi holds the types that pass between aggregator and flush.
// Package flush is public, so whatever it declared could never change.
package flushapi

import (
	"context"
	"time"

	"go.uber.org/zap"

	"github.com/rollcall/rollcall/internal/buffer"
	"github.com/rollcall/rollcall/internal/buffer/spool"
	"github.com/rollcall/rollcall/internal/store"
	"github.com/rollcall/rollcall/internal/store/upkeep"
	"github.com/rollcall/rollcall/internal/store/write"
)

// Writer delivers marks. Package writer describes each method.
type Writer interface {
	Sync(ctx context.Context, thorough bool) (write.SyncResult, error)
	Write(ctx context.Context, entries []buffer.Entry) write.Outcome
	LimitReplayWindow(age time.Duration)
}

// Bridge shares marks with another service. Package bridge describes each method.
type Bridge interface {
	Mirror(ctx context.Context, entries []buffer.Entry) (failed []buffer.Entry, err error)
	Due() bool
	TakeIn(ctx context.Context, write func([]buffer.Entry) error) error
	StartOver()
	NoteErasures(erasures store.Erasures)
}

// Spool keeps marks on disk. Package spool describes each method.
type Spool interface {
	Append(entries []buffer.Entry) error
	Rewrite(entries []buffer.Entry) error
	Size() (files int, bytes int64)
	Close() error
}

// Config is the parts that a Flusher works with.
type Config struct {
	Buffer  *buffer.Buffer
	Writer  Writer
	Bridge  Bridge // nil without one
	Spool   Spool  // nil without one
	Spooled spool.Found
	// Each list of chores has a goroutine of its own.
	BackgroundTasks, LongBackgroundTasks []upkeep.BackgroundTask
	// Pool, if set, holds the spools of other processes. ErasuresSince is then needed too.
	Pool          *spool.Pool
	ErasuresSince func(context.Context, time.Time) (store.Erasures, error)
	// Record, if set, puts marks on disk once the Writer has delivered them.
	Record func([]buffer.Entry) error
	// LastAnswer is when Redis last answered anybody in this process.
	LastAnswer func() time.Time
	Interval   time.Duration
	Now        func() time.Time
	Log        *zap.Logger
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

// GivenUpError is how Flush and Deliver report a caller's marks that can never be stored,
// once the others are in Redis. It reads as the first refusal.
type GivenUpError struct{ Refusals []write.Refusal }

func (e *GivenUpError) Error() string { return e.Unwrap().Error() }
func (e *GivenUpError) Unwrap() error { return e.Refusals[0].Err }

// Stats is a flusher's totals and state.
type Stats struct {
	Flushes, FailedFlushes uint64
	FlushTime              time.Duration
	FlushDurations         Durations
	Delivered              uint64
	LastFlush              time.Time
	// TooOld and PastLimit count marks that were accepted and then given up.
	TooOld, PastLimit uint64
	Repairs           uint64
	Reachable         bool
	// Trouble is what is wrong now, or nil.
	Trouble error
}
