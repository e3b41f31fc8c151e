package aggregator

import (
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/rollcall/rollcall/internal/buffer"
	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/fault"
	"github.com/rollcall/rollcall/internal/ident"
)

// MarkOn records that a user was active on a date: the one that the time shows in its own location,
// as in MarkOn(id, time.Now().In(userZone)). The mark goes into that day alone, and into no hour or minute,
// so it counts only in windows that hold the whole day. It makes no arrival, and no live view shows it.
//
// The date may be any that has begun somewhere on earth and is still kept. As with [Event.Mark],
// a repeat within the minute takes no lock and allocates nothing.
func (e *Event) MarkOn(id int64, date time.Time) error {
	if part := e.part.Load(); part != nil {
		midnight := calendar.MidnightOf(date)
		if uint64(id) < ident.SmallLimit {
			if part.SeenOn(midnight, uint32(id)) {
				return nil
			}
		} else if part.SeenIntOn(midnight, id) {
			return nil
		}
	}
	var digits [20]byte
	return e.markOn(string(strconv.AppendInt(digits[:0], id, 10)), date)
}

// MarkStringOn is [Event.MarkOn] for any ID.
func (e *Event) MarkStringOn(id string, date time.Time) error {
	if small, ok := ident.Small(id); ok {
		return e.MarkOn(int64(small), date)
	}
	if part := e.part.Load(); part != nil && part.SeenNameOn(calendar.MidnightOf(date), id) {
		return nil
	}
	return e.markOn(id, date)
}

// markOn takes an ID that the date's filter does not know. Like markName, it does not let id escape.
func (e *Event) markOn(id string, date time.Time) error {
	a := e.agg
	if date.IsZero() { // far more often a missing value than a wish for "today"
		err := fault.New(ErrTooOld, "the date of the mark is the zero time: give a date, or use Mark for now")
		return a.counters.refuse(err, 1)
	}
	if part := e.part.Load(); part != nil && !ident.IsPlaceholder(id) {
		midnight := calendar.MidnightOf(date)
		err := ident.Check(id)
		if err == nil {
			err = a.checkDate(midnight, a.now())
		}
		if err == nil {
			err = part.MarkOn(midnight, id)
		}
		if !errors.Is(err, buffer.ErrRetired) {
			a.noteRefusal(err, buffer.Marks{Minute: midnight, Dated: true})
			return a.counters.refuse(err, 1)
		}
	}
	return e.markFirst(strings.Clone(id), date)
}

// MarkOn is [Event.MarkOn] for the default event.
func (a *Aggregator) MarkOn(id int64, date time.Time) error { return a.active.MarkOn(id, date) }

// MarkStringOn is [Event.MarkStringOn] for the default event.
func (a *Aggregator) MarkStringOn(id string, date time.Time) error {
	return a.active.MarkStringOn(id, date)
}
