package aggregator

import (
	"errors"
	"iter"
	"slices"
	"sync/atomic"
	"time"
)

// Stats is the state of this process's aggregator, and its totals since [New].
// A user who is marked repeatedly within a minute mostly counts as one mark.
type Stats struct {
	// PendingMarks are not yet in Redis, and take PendingBytes of heap.
	// OldestPending is how long the oldest of them has waited.
	PendingMarks  int
	PendingBytes  int64
	OldestPending time.Duration
	// Refusing is true while new marks get ErrBufferFull or ErrClosed.
	Refusing bool
	Refused  Refused

	// Flushes counts the attempts that had something to deliver. LastFlush is
	// when one last succeeded, or the zero time.
	Flushes, FailedFlushes uint64
	FlushTime              time.Duration
	FlushDurations         Durations
	DeliveredMarks         uint64
	LastFlush              time.Time
	// Repairs counts the times that Redis may have lost writes, and recent marks were sent again.
	Repairs uint64
	// PackedPages counts the pages of closed buckets that this process has compressed.
	PackedPages uint64
	// SpoolBytes is the size of the spool. DamagedSpoolFiles were set aside.
	SpoolBytes        int64
	DamagedSpoolFiles int

	// Connections counts the calls of [Event.Connect] that are still open.
	// ConnectionTrouble is what keeps them from reaching Redis now, or nil.
	Connections       int
	ConnectionTrouble error

	Queries, FailedQueries uint64
	QueryTime              time.Duration
	QueryDurations         Durations

	// RedisReachable is whether Redis answered when it was last asked.
	RedisReachable bool
	// Trouble is what keeps the flusher from its work now, or nil.
	Trouble error
}

// Refused counts the marks that were not stored, by the kind of their error.
// BadID includes the placeholders that were skipped.
// TooOld and LimitExceeded include marks that were given up at a flush.
type Refused struct {
	BadID, BadRequest, TooOld, InFuture, LimitExceeded, BufferFull, Closed uint64
}

// durationBounds are the upper bounds of a histogram's buckets: from a warm query to a request's time limit.
var durationBounds = [...]time.Duration{
	100 * time.Microsecond, 250 * time.Microsecond, 500 * time.Microsecond,
	time.Millisecond, 2500 * time.Microsecond, 5 * time.Millisecond,
	10 * time.Millisecond, 25 * time.Millisecond, 50 * time.Millisecond,
	100 * time.Millisecond, 250 * time.Millisecond, 500 * time.Millisecond,
	time.Second, 2500 * time.Millisecond, 5 * time.Second, 10 * time.Second, 30 * time.Second,
}

// Durations is a histogram of how long flushes or queries took.
type Durations struct {
	buckets [len(durationBounds) + 1]uint64 // the last has no bound
}

// AtMost yields ascending bounds, each with how many took no longer than that.
func (d Durations) AtMost() iter.Seq2[time.Duration, uint64] {
	return func(yield func(time.Duration, uint64) bool) {
		var count uint64
		for i, bound := range durationBounds {
			count += d.buckets[i]
			if !yield(bound, count) {
				return
			}
		}
	}
}

// histogram gathers Durations. It is safe for concurrent use.
type histogram struct {
	buckets [len(durationBounds) + 1]atomic.Uint64
	total   atomic.Int64
}

func (h *histogram) add(took time.Duration) {
	bucket, _ := slices.BinarySearch(durationBounds[:], took)
	h.buckets[bucket].Add(1)
	h.total.Add(int64(took))
}

// load returns a count that agrees with the buckets, whatever is added meanwhile.
func (h *histogram) load() (count uint64, total time.Duration, durations Durations) {
	for i := range h.buckets {
		durations.buckets[i] = h.buckets[i].Load()
		count += durations.buckets[i]
	}
	return count, time.Duration(h.total.Load()), durations
}

// Stats does no I/O. For what the namespace holds, see [Aggregator.Usage].
func (a *Aggregator) Stats() Stats {
	buffered := a.buffer.Stats()
	flushed := a.flusher.Stats()
	c := &a.counters
	stats := Stats{
		PendingMarks:  buffered.Pending.Marks,
		PendingBytes:  buffered.Pending.Bytes,
		OldestPending: a.buffer.OldestAge(),
		Refusing:      buffered.Refusing,
		Refused: Refused{
			BadID:         c.badID.Load(),
			BadRequest:    c.badRequest.Load(),
			TooOld:        c.tooOld.Load() + flushed.TooOld,
			InFuture:      c.inFuture.Load(),
			LimitExceeded: c.pastLimit.Load() + flushed.PastLimit,
			BufferFull:    c.bufferFull.Load(),
			Closed:        c.closed.Load(),
		},
		FailedFlushes:     flushed.FailedFlushes,
		DeliveredMarks:    flushed.Delivered,
		LastFlush:         flushed.LastFlush,
		Repairs:           flushed.Repairs,
		PackedPages:       a.compactor.PackedPages(),
		SpoolBytes:        flushed.SpoolBytes,
		DamagedSpoolFiles: flushed.DamagedSpoolFiles,
		FailedQueries:     c.failedQueries.Load(),
		// A query may have had an answer before the flusher has first asked.
		RedisReachable: flushed.Reachable || (flushed.Trouble == nil && !a.store.Redis.LastAnswer().IsZero()),
		Trouble:        flushed.Trouble,
	}
	stats.Connections, stats.ConnectionTrouble = a.connections.Stats()
	// These are read after the failures, so that they are never fewer.
	stats.Flushes, stats.FlushTime, stats.FlushDurations = c.flushes.load()
	stats.Queries, stats.QueryTime, stats.QueryDurations = c.queries.load()
	return stats
}

// CountRefused adds to [Stats] marks that the caller has refused itself, such as those of a request
// that it could not decode, so that the metrics show every mark that was lost. The reason is
// matched with the Err values of [Refused]; any other counts as ErrBadRequest.
func (a *Aggregator) CountRefused(reason error, marks int) {
	_ = a.counters.refuse(reason, max(marks, 0))
}

// counters are the totals that an aggregator keeps itself. The first ones count refused marks.
type counters struct {
	badID, badRequest, tooOld, inFuture, pastLimit, bufferFull, closed refusalCounter

	flushes, queries histogram
	failedQueries    atomic.Uint64
}

// refusalCounter counts refused marks, and remembers when it last grew. It is safe for concurrent use.
type refusalCounter struct {
	marks  atomic.Uint64
	grewAt atomic.Int64 // in Unix seconds
}

func (r *refusalCounter) Add(marks uint64) {
	if marks > 0 {
		r.grewAt.Store(time.Now().Unix()) // first, so that a count is never seen without a time
		r.marks.Add(marks)
	}
}

func (r *refusalCounter) Load() uint64 { return r.marks.Load() }

func (r *refusalCounter) latest() time.Time { return time.Unix(r.grewAt.Load(), 0) }

// refuse counts some marks as refused unless err is nil, and returns err.
func (c *counters) refuse(err error, marks int) error {
	if err != nil {
		c.counterFor(err).Add(uint64(marks))
	}
	return err
}

func (c *counters) counterFor(err error) *refusalCounter {
	switch {
	case errors.Is(err, ErrBufferFull):
		return &c.bufferFull
	case errors.Is(err, ErrBadID):
		return &c.badID
	case errors.Is(err, ErrTooOld):
		return &c.tooOld
	case errors.Is(err, ErrInFuture):
		return &c.inFuture
	case errors.Is(err, ErrLimitExceeded):
		return &c.pastLimit
	case errors.Is(err, ErrClosed):
		return &c.closed
	}
	return &c.badRequest
}

func (c *counters) queried(took time.Duration, err error) {
	c.queries.add(took)
	if errors.Is(err, ErrUnavailable) {
		c.failedQueries.Add(1)
	}
}
