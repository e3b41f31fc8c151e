package aggregator

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/rollcall/rollcall/internal/buffer"
	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/fault"
	"github.com/rollcall/rollcall/internal/ident"
	"github.com/rollcall/rollcall/internal/store"
)

// maxLead is how far ahead a mark's time may be and still count as now.
const maxLead = 5 * time.Minute

// Marks is some users who were active at one time.
//
// What programs write when they have no user is nobody: undefined, null, NULL,
// (null), None, NaN, <nil>, -, [object Object], anonymousUser, AnonymousUser and
// the zero UUID. Every way of marking skips such a placeholder without an error,
// and counts it in [Refused].BadID. Queries and erases take it like any ID.
type Marks struct {
	Event string    // "" is the default event
	At    time.Time // the zero time is now
	IDs   []string
	Exact bool // placeholders among the IDs are users
}

// MarkBatch takes all the marks, or none if one of them is refused. A placeholder
// is skipped and spoils no other ID. It never waits for Redis and does not retain its arguments.
func (a *Aggregator) MarkBatch(batch ...Marks) error {
	var few [4]buffer.Marks
	checked, err := a.checkBatch(few[:0], batch)
	return a.takeBatch(checked, batch, err)
}

// MarkBatchSync is [Aggregator.MarkBatch], and returns once these marks are in
// Redis. After ErrUnavailable they stay pending; sending them again is harmless.
func (a *Aggregator) MarkBatchSync(ctx context.Context, batch ...Marks) error {
	// Without Redis the marks are taken all the same.
	if err := a.learnWhatIsKept(ctx, batch); err != nil {
		return cmp.Or(a.MarkBatch(batch...), err)
	}
	checked, err := a.checkBatch(nil, batch)
	a.bypassFilter(checked)
	return a.flusher.Deliver(ctx, func() error { return a.takeBatch(checked, batch, err) }, ownedBy(checked))
}

// learnWhatIsKept asks Redis for the retention, so that marks which it could not keep are refused before any is taken.
func (a *Aggregator) learnWhatIsKept(ctx context.Context, batch []Marks) error {
	if slices.ContainsFunc(batch, func(marks Marks) bool { return !marks.At.IsZero() }) {
		if _, err := a.store.Calendar(ctx); err != nil {
			return err
		}
	}
	return nil
}

// bypassFilter gives every mark a minute. The filter knows that a mark was taken, not that it is in Redis now.
func (a *Aggregator) bypassFilter(checked []buffer.Marks) {
	for i, now := 0, calendar.MinuteOf(a.now()); i < len(checked); i++ {
		if !checked[i].Timed {
			checked[i].Timed, checked[i].Minute = true, now
		}
	}
}

func (a *Aggregator) takeBatch(checked []buffer.Marks, batch []Marks, err error) error {
	if err == nil {
		err = a.buffer.MarkAll(checked)
	}
	given, kept := 0, 0
	for _, marks := range batch {
		given += len(marks.IDs)
	}
	if err != nil {
		a.noteRefusal(err, checked...)
		return a.counters.refuse(err, given)
	}
	for _, marks := range checked {
		kept += len(marks.IDs)
	}
	if placeholders := given - kept; placeholders > 0 {
		a.counters.badID.Add(uint64(placeholders))
	}
	return nil
}

// noteRefusal makes answers warn for the time of marks that the buffer had no room for.
func (a *Aggregator) noteRefusal(err error, refused ...buffer.Marks) {
	limit := store.BufferLimit
	if errors.Is(err, ErrLimitExceeded) {
		limit = store.EventsLimit
	} else if !errors.Is(err, ErrBufferFull) {
		return
	}
	for _, marks := range refused {
		if !marks.Timed {
			marks.Minute = calendar.MinuteOf(a.now())
		}
		a.store.NoteRefusal(limit, marks.Minute)
	}
}

func (a *Aggregator) checkBatch(checked []buffer.Marks, batch []Marks) ([]buffer.Marks, error) {
	var now time.Time
	for _, marks := range batch {
		next := buffer.Marks{Event: cmp.Or(marks.Event, DefaultEvent), IDs: marks.IDs, Timed: !marks.At.IsZero()}
		if err := ident.CheckEvent(next.Event); err != nil {
			return nil, err
		}
		for _, id := range marks.IDs {
			if err := ident.Check(id); err != nil {
				return nil, err
			}
		}
		if next.Timed {
			if now.IsZero() {
				now = a.now()
			}
			if err := a.checkTime(marks.At, now); err != nil {
				return nil, err
			}
			next.Minute = min(calendar.MinuteOf(marks.At), calendar.MinuteOf(now))
		}
		checked = append(checked, a.settlePlaceholders(next, marks.Exact))
	}
	return checked, nil
}

// settlePlaceholders leaves placeholders out, unless the marks are exact.
func (a *Aggregator) settlePlaceholders(marks buffer.Marks, exact bool) buffer.Marks {
	switch {
	case !slices.ContainsFunc(marks.IDs, ident.IsPlaceholder):
	case !exact:
		marks.IDs = slices.DeleteFunc(slices.Clone(marks.IDs), ident.IsPlaceholder)
	case !marks.Timed:
		// Timed marks bypass the filter, where a later ordinary mark would pass for a repeat.
		marks.Timed, marks.Minute = true, calendar.MinuteOf(a.now())
	}
	return marks
}

func (a *Aggregator) checkTime(at, now time.Time) error {
	if at.Sub(now) > maxLead {
		return fault.New(ErrInFuture, "%s is more than %s ahead of now, %s: check the clock, the zone and the unit",
			at.Format(time.RFC3339), calendar.FormatDuration(maxLead), now.In(at.Location()).Format(time.RFC3339))
	}
	known := a.store.KnownCalendar()
	if known.Zone == nil || known.Keep[calendar.Day] == 0 {
		// Until Redis has answered, refuse only what no zone or retention could
		// keep. The flusher judges the rest, and counts what it must drop.
		known.Zone = time.UTC
		known.Keep[calendar.Day] = cmp.Or(known.Keep[calendar.Day], calendar.MaxKeep)
		now = now.Add(-25 * time.Hour)
	}
	return known.CheckKept(at, now)
}

type eventMinute struct {
	event  string
	minute int64
}

// ownedBy recognises the entries that hold any of some timed marks.
func ownedBy(batch []buffer.Marks) func(buffer.Entry) bool {
	var ids map[eventMinute][]string
	var once sync.Once // most flushes go well and never ask
	return func(entry buffer.Entry) bool {
		once.Do(func() {
			ids = map[eventMinute][]string{}
			for _, marks := range batch {
				k := eventMinute{marks.Event, marks.Minute}
				ids[k] = append(ids[k], marks.IDs...)
			}
		})
		return slices.ContainsFunc(ids[eventMinute{entry.Event, entry.Minute}], entry.Users.Has)
	}
}
