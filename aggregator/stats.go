package aggregator

import (
	"errors"
	"iter"
	"sync/atomic"
	"time"

	"github.com/rollcall/rollcall/internal/flushapi"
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

// Durations is a histogram of how long flushes or queries took.
type Durations struct{ buckets flushapi.Durations }

// AtMost yields ascending bounds, each with how many took no longer than that.
func (d Durations) AtMost() iter.Seq2[time.Duration, uint64] {
	return func(yield func(time.Duration, uint64) bool) {
		var count uint64
		for i, bound := range flushapi.Bounds {
			if count += d.buckets[i]; !yield(bound, count) {
				return
			}
		}
	}
}

// Stats does no I/O. For what the namespace holds, see [Aggregator.Usage].
func (a *Aggregator) Stats() Stats {
	held, flushed, c := a.buffer.Stats(), a.flusher.Stats(), &a.counters
	stats := Stats{
		PendingMarks: held.Pending.Marks, PendingBytes: held.Pending.Bytes, OldestPending: a.buffer.OldestAge(), Refusing: held.Refusing,
		Refused: Refused{
			BadID: c.badID.Load(), BadRequest: c.badRequest.Load(), InFuture: c.inFuture.Load(),
			TooOld: c.tooOld.Load() + flushed.TooOld, LimitExceeded: c.pastLimit.Load() + flushed.PastLimit,
			BufferFull: c.bufferFull.Load(), Closed: c.closed.Load(),
		},
		Flushes: flushed.Flushes, FailedFlushes: flushed.FailedFlushes, FlushTime: flushed.FlushTime, FlushDurations: Durations{flushed.FlushDurations},
		DeliveredMarks: flushed.Delivered, LastFlush: flushed.LastFlush, Repairs: flushed.Repairs, PackedPages: a.keeper.PackedPages(),
		FailedQueries: c.failedQueries.Load(), QueryTime: time.Duration(c.queryTime.Load()),
		Trouble: flushed.Trouble,
		// A query may have had an answer before the flusher has first asked.
		RedisReachable: flushed.Reachable || (flushed.Trouble == nil && !a.store.Redis.LastAnswer().IsZero()),
	}
	for i := range c.queries {
		queries := c.queries[i].Load()
		stats.QueryDurations.buckets[i], stats.Queries = queries, stats.Queries+queries
	}
	stats.SpoolBytes, stats.DamagedSpoolFiles = a.flusher.SpoolStats()
	return stats
}

// CountRefused adds to [Stats] marks that the caller has refused itself, such as those of a request
// that it could not decode, so that the metrics show every mark that was lost. The reason is
// matched with the Err values of [Refused]; any other counts as ErrBadRequest.
func (a *Aggregator) CountRefused(reason error, marks int) {
	_ = a.counters.refuse(reason, max(marks, 0))
}

type counters struct {
	badID, badRequest, tooOld, inFuture, pastLimit, bufferFull, closed atomic.Uint64

	queries       [len(flushapi.Durations{})]atomic.Uint64 // by how long they took
	failedQueries atomic.Uint64
	queryTime     atomic.Int64
}

// refuse counts some marks as refused unless err is nil, and returns err.
func (c *counters) refuse(err error, marks int) error {
	if err != nil {
		c.counterFor(err).Add(uint64(marks))
	}
	return err
}

func (c *counters) counterFor(err error) *atomic.Uint64 {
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
	c.queries[flushapi.BucketOf(took)].Add(1)
	c.queryTime.Add(int64(took))
	if errors.Is(err, ErrUnavailable) {
		c.failedQueries.Add(1)
	}
}
