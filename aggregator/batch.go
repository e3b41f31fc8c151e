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

// Marks is some users who were active at one time, or on one date.
//
// What programs write when they have no user is nobody: undefined, null, NULL,
// (null), None, NaN, <nil>, -, [object Object], anonymousUser, AnonymousUser and
// the zero UUID. Every way of marking skips such a placeholder without an error,
// and counts it in [Refused].BadID. Queries and erases take it like any ID.
type Marks struct {
	// Event is the name of an event. "" is the default event.
	Event string
	// At is when the users were active. The zero time is now.
	At time.Time
	// On, in place of At, is the date on which they were active, as for [Event.MarkOn].
	On time.Time
	// IDs are the users.
	IDs []string
	// Exact says that placeholders among the IDs are users.
	Exact bool
}

func (m Marks) event() string { return cmp.Or(m.Event, DefaultEvent) }

// isNow reports whether the marks have neither a time nor a date.
func (m Marks) isNow() bool { return m.At.IsZero() && m.On.IsZero() }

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
	if slices.ContainsFunc(batch, func(marks Marks) bool { return !marks.isNow() }) {
		if _, err := a.store.Calendar(ctx); err != nil {
			return err
		}
	}
	return nil
}

// bypassFilter makes every mark a timed one, so that the buffer does not drop it as a repeat. The
// buffer's filter knows that a mark was taken before, but not that it is in Redis.
func (a *Aggregator) bypassFilter(checked []buffer.Marks) {
	now := calendar.MinuteOf(a.now())
	for i := range checked {
		makeTimed(&checked[i], now)
	}
}

// makeTimed has marks bypass the filter. Those without a minute or a date get the given minute.
func makeTimed(marks *buffer.Marks, minute int64) {
	if !marks.Timed && !marks.Dated {
		marks.Minute = minute
	}
	marks.Timed = true
}

// takeBatch gives the buffer what checkBatch made of a batch, unless that failed with err. It counts what is refused.
func (a *Aggregator) takeBatch(checked []buffer.Marks, batch []Marks, err error) error {
	if err == nil {
		err = a.buffer.MarkAll(checked)
	}
	given := 0
	for _, marks := range batch {
		given += len(marks.IDs)
	}
	if err != nil {
		a.noteRefusal(err, checked...)
		return a.counters.refuse(err, given)
	}
	kept := 0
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
	var limit store.Limit
	switch {
	case errors.Is(err, ErrLimitExceeded):
		limit = store.EventsLimit
	case errors.Is(err, ErrBufferFull):
		limit = store.BufferLimit
	default:
		return
	}
	for _, marks := range refused {
		switch zone := a.store.KnownCalendar().Zone; {
		case marks.Dated && zone == nil:
			a.store.NoteRefusedSpan(limit, calendar.Anywhere(marks.Minute))
		case marks.Dated:
			a.store.NoteRefusal(limit, calendar.Calendar{Zone: zone}.StartOf(calendar.DateAtMidnight(marks.Minute)))
		case marks.Timed:
			a.store.NoteRefusal(limit, marks.Minute)
		default:
			a.store.NoteRefusal(limit, calendar.MinuteOf(a.now()))
		}
	}
}

// checkBatch appends the batch to checked in the buffer's form, or returns the first fault that it finds.
func (a *Aggregator) checkBatch(checked []buffer.Marks, batch []Marks) ([]buffer.Marks, error) {
	var now time.Time // read only if a mark has a time or a date
	for _, marks := range batch {
		if err := ident.CheckEvent(marks.event()); err != nil {
			return nil, err
		}
		if err := checkIDs(marks.IDs); err != nil {
			return nil, err
		}
		if now.IsZero() && !marks.isNow() {
			now = a.now()
		}
		next, err := a.forBuffer(marks, now)
		if err != nil {
			return nil, err
		}
		checked = append(checked, next)
	}
	return checked, nil
}

// forBuffer checks the time of marks whose event and IDs are valid, and leaves out placeholders unless they are users.
func (a *Aggregator) forBuffer(marks Marks, now time.Time) (buffer.Marks, error) {
	ready := buffer.Marks{Event: marks.event(), IDs: marks.IDs, Timed: !marks.At.IsZero(), Dated: !marks.On.IsZero()}
	switch {
	case ready.Timed && ready.Dated:
		return buffer.Marks{}, fault.New(ErrBadRequest, "the marks have both a time (at) and a date (on): give only one")
	case ready.Dated:
		ready.Minute = calendar.MidnightOf(marks.On)
		if err := a.checkDate(ready.Minute, now); err != nil {
			return buffer.Marks{}, err
		}
	case ready.Timed:
		if err := a.checkTime(marks.At, now); err != nil {
			return buffer.Marks{}, err
		}
		ready.Minute = min(calendar.MinuteOf(marks.At), calendar.MinuteOf(now))
	}
	if !slices.ContainsFunc(ready.IDs, ident.IsPlaceholder) {
		return ready, nil
	}
	if !marks.Exact {
		ready.IDs = slices.DeleteFunc(slices.Clone(ready.IDs), ident.IsPlaceholder)
	} else if !ready.Timed {
		// A placeholder must stay out of the filter, or a later mark that should be skipped and
		// counted would pass for a repeat. Timed marks bypass the filter.
		makeTimed(&ready, calendar.MinuteOf(a.now()))
	}
	return ready, nil
}

func (a *Aggregator) checkTime(at, now time.Time) error {
	if at.Sub(now) > maxLead {
		return fault.New(ErrInFuture,
			"%s is more than %s ahead of now, %s: check the clock, the zone and the unit",
			at.Format(time.RFC3339), calendar.FormatDuration(maxLead), now.In(at.Location()).Format(time.RFC3339))
	}
	known, now := a.knownRetention(now)
	return known.CheckKept(at, now)
}

// checkDate is checkTime for the date of a midnight in UTC.
func (a *Aggregator) checkDate(midnight int64, now time.Time) error {
	if err := calendar.CheckBegun(midnight, now); err != nil {
		return err
	}
	known, now := a.knownRetention(now)
	return known.CheckDateKept(midnight, now)
}

// knownRetention returns the calendar and the time by which to judge whether a mark is too old.
func (a *Aggregator) knownRetention(now time.Time) (calendar.Calendar, time.Time) {
	known := a.store.KnownCalendar()
	if known.Zone == nil || known.Keep[calendar.Day] == 0 {
		// Until Redis has answered, refuse only what no zone or retention could
		// keep. The flusher judges the rest, and counts what it must drop.
		known.Zone = time.UTC
		known.Keep[calendar.Day] = cmp.Or(known.Keep[calendar.Day], calendar.MaxKeep)
		now = now.Add(-25 * time.Hour)
	}
	return known, now
}

type eventWhen struct {
	event string
	when  buffer.When
}

// ownedBy recognises the entries that hold any of some timed marks.
func ownedBy(batch []buffer.Marks) func(buffer.Entry) bool {
	var ids map[eventWhen][]string
	var once sync.Once // most flushes go well and never ask
	return func(entry buffer.Entry) bool {
		once.Do(func() {
			ids = map[eventWhen][]string{}
			for _, marks := range batch {
				k := eventWhen{marks.Event, marks.When()}
				ids[k] = append(ids[k], marks.IDs...)
			}
		})
		return slices.ContainsFunc(ids[eventWhen{entry.Event, entry.When()}], entry.Users.Has)
	}
}
