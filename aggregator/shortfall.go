package aggregator

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/rollcall/rollcall/internal/store"
)

// Shortfall is one reason why answers may have fewer users than were active. It never names a user.
// Later releases may add to its codes. These are about the whole namespace:
//
//   - "data_lost", "evicted": Redis lost data or evicted keys, at or before At.
//   - "refused": marks for the time from From to At were refused at a limit, by any process.
//   - "erased", "dropped": Count users were erased, or events dropped, from From to At, which is in the last 7 days.
//   - "removed": there are more erases or drops, up to At, than have been counted.
//   - "dropping": Event is being dropped.
//   - "writes_refused": Redis answers queries, but takes no marks.
//   - "replica": Redis is a writable replica.
//
// These are about this process:
//
//   - "not_taken": it has refused Count marks since it started, for one reason, the latest at At.
//   - "pending": Count marks are overdue in its memory, the oldest since From.
//   - "spooled", "spool_damaged": marks wait in its spool, or Count files of that were set aside.
//   - "connections": its connections do not reach Redis.
//   - "bridge_unmatched": as in [Aggregator.Warnings].
type Shortfall struct {
	Code string `json:"code"`
	// From is when it began, or the zero time. Times are whole seconds in the namespace's zone.
	From time.Time `json:"from,omitzero"`
	// At is when it last happened, or the zero time if it still goes on or has no known time.
	At time.Time `json:"at,omitzero"`
	// Count and Event are set where they apply.
	Count int    `json:"count,omitzero"`
	Event string `json:"event,omitzero"`
	// Message says what it affects.
	Message string `json:"message"`
}

// Shortfalls returns all that may be making answers too low: first what still goes on, then the newest.
// It asks Redis, in two round trips unless there are new erases to count. If that fails, it returns
// the error together with what it has found, which includes all that is about this process.
func (a *Aggregator) Shortfalls(ctx context.Context) ([]Shortfall, error) {
	if a.closed.Load() {
		return nil, ErrClosed
	}
	stats := a.Stats()
	var found []Shortfall
	err := stats.Trouble
	if stats.RedisReachable || err == nil { // the caller need not wait for a Redis that is known to be down
		found, err = a.namespaceShortfalls(ctx)
	}
	found = slices.Concat(found, a.undeliveredShortfalls(stats), a.refusedMarkShortfalls(stats.Refused))

	zone := cmp.Or(a.store.KnownCalendar().Zone, time.UTC)
	for i := range found {
		for _, at := range []*time.Time{&found[i].From, &found[i].At} {
			if !at.IsZero() {
				*at = at.Truncate(time.Second).In(zone)
			}
		}
	}
	slices.SortStableFunc(found, newestFirst)
	return found, err
}

func newestFirst(a, b Shortfall) int {
	if a.At.IsZero() || b.At.IsZero() {
		return a.At.Compare(b.At)
	}
	return b.At.Compare(a.At)
}

func (a *Aggregator) namespaceShortfalls(ctx context.Context) ([]Shortfall, error) {
	view, err := a.pages.Begin(ctx, 0)
	if err != nil {
		return nil, err
	}
	found := recordedShortfalls(view.Warnings(ctx))
	refusal, err := a.store.CheckWrites(ctx)
	if refusal != nil {
		found = append(found, Shortfall{Code: "writes_refused", Message: refusal.Error()})
	}
	return append(found, removalShortfalls(view.RecentRemovals(ctx))...), err
}

// recordedShortfalls are those of which answers warn.
func recordedShortfalls(stored store.Warnings) (found []Shortfall) {
	if stored.LostAt != 0 {
		loss := Shortfall{
			Code: "data_lost", At: time.Unix(stored.LostAt, 0),
			Message: "users from before then may be missing, and erases undone: restore a backup",
		}
		if stored.RestoredUntil != 0 {
			loss.From = time.Unix(stored.RestoredUntil, 0)
			loss.Message = "a restore has brought back all that is earlier, but users from that time may be missing"
		}
		found = append(found, loss)
	}

	const evictionCure = ": set maxmemory-policy to noeviction, or add memory"
	if stored.EvictedAt > stored.DaysEvictedAt {
		found = append(found, Shortfall{
			Code: "evicted", At: time.Unix(stored.EvictedAt, 0),
			Message: "users may be missing from the minutes and hours before then, but not from whole days" + evictionCure,
		})
	}
	if stored.DaysEvictedAt != 0 {
		found = append(found, Shortfall{
			Code: "evicted", At: time.Unix(stored.DaysEvictedAt, 0),
			Message: "users from before then may be missing" + evictionCure,
		})
	}

	for limit, spans := range stored.Refused {
		message := fmt.Sprintf("marks for that time were refused at the limit of --max-%s, "+
			"so their users are missing unless they were sent again", store.Limit(limit))
		for _, span := range spans {
			found = append(found, Shortfall{
				Code: "refused", From: time.Unix(span.Start, 0), At: time.Unix(span.End, 0), Message: message,
			})
		}
	}
	if stored.Dropping != "" {
		found = append(found, Shortfall{
			Code: "dropping", Event: stored.Dropping,
			Message: fmt.Sprintf("only some users of event %q may be left, and its new marks wait", stored.Dropping),
		})
	}
	if stored.Replica {
		found = append(found, Shortfall{
			Code: "replica", Message: "all answers may lag behind the primary: connect to the primary",
		})
	}
	return found
}

func removalShortfalls(removals store.Removals) (found []Shortfall) {
	add := func(code string, removal store.Removal, message string) {
		found = append(found, Shortfall{
			Code: code, From: time.Unix(removal.First, 0), At: time.Unix(removal.Last, 0),
			Count: removal.Count, Event: removal.Event, Message: message,
		})
	}
	for _, erase := range slices.Backward(removals.Erases) {
		if erase.Event == "" {
			add("erased", erase, "their marks from before then are gone, so past figures may have fallen")
		} else {
			add("erased", erase, fmt.Sprintf("their marks in event %q from before then are gone", erase.Event))
		}
	}
	for _, drop := range slices.Backward(removals.Drops) {
		if drop.Event == "" {
			add("dropped", drop, "all their marks from before then are gone")
		} else {
			add("dropped", drop, fmt.Sprintf("all marks of event %q from before then are gone", drop.Event))
		}
	}
	if removals.UncountedUntil != 0 {
		found = append(found, Shortfall{
			Code: "removed", At: time.Unix(removals.UncountedUntil, 0),
			Message: "the erase log has not been read to its end, so there may be more erases and drops than are listed",
		})
	}
	return found
}

// undeliveredShortfalls are about what this process has taken, and Redis lacks.
func (a *Aggregator) undeliveredShortfalls(stats Stats) (found []Shortfall) {
	// Some marks are pending at nearly all times, until the next flush.
	const longestFlush = 5 * time.Second
	isOverdue := stats.Trouble != nil || stats.OldestPending > a.flushInterval+longestFlush
	if stats.PendingMarks > 0 && isOverdue {
		found = append(found, Shortfall{
			Code: "pending", From: a.now().Add(-stats.OldestPending), Count: stats.PendingMarks,
			Message: "they have not reached Redis, so the answers of other processes lack them",
		})
	}
	if stats.SpoolBytes > 0 {
		size := humanize.IBytes(uint64(stats.SpoolBytes))
		found = append(found, Shortfall{
			Code: "spooled", Message: size + " of marks are on this process's disk, and answers may lack them until Redis has them",
		})
	}
	if stats.DamagedSpoolFiles > 0 {
		found = append(found, Shortfall{
			Code: "spool_damaged", Count: stats.DamagedSpoolFiles,
			Message: "the users of their marks may be missing: the log names the files",
		})
	}
	if stats.ConnectionTrouble != nil {
		found = append(found, Shortfall{
			Code:    "connections",
			Message: "users who are connected to this process may not count as connected: " + stats.ConnectionTrouble.Error(),
		})
	}
	if a.intake != nil {
		if message := a.intake.Warning(); message != "" {
			found = append(found, Shortfall{Code: "bridge_unmatched", Message: message})
		}
	}
	return found
}

func (a *Aggregator) refusedMarkShortfalls(refused Refused) (found []Shortfall) {
	add := func(marks uint64, reason string, times ...time.Time) {
		if marks > 0 {
			found = append(found, Shortfall{
				Code: "not_taken", At: slices.MaxFunc(times, time.Time.Compare), Count: int(marks),
				Message: reason + ", so their users are missing unless they were sent again",
			})
		}
	}
	c := &a.counters
	flushed := a.flusher.Stats()
	add(refused.BadID, "their IDs were not valid, or were placeholders such as undefined", c.badID.latest())
	add(refused.BadRequest, "their requests were not valid", c.badRequest.latest())
	add(refused.TooOld, "they were older than the days that are kept", c.tooOld.latest(), flushed.LastTooOld)
	add(refused.InFuture, "their times were in the future", c.inFuture.latest())
	add(refused.LimitExceeded, "they were past a limit, such as that of names or events",
		c.pastLimit.latest(), flushed.LastPastLimit)
	add(refused.BufferFull, "the buffer was full", c.bufferFull.latest())
	return found
}
