package buffer

import (
	"strconv"
	"testing"
	"time"

	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/ident"
	"github.com/rollcall/rollcall/internal/testkit"
)

const daySeconds = 24 * 60 * 60

var epochDate = calendar.MidnightOf(epoch.UTC())

func TestAMarkForADateIsABackfillOnlyOnceTheDateHasEndedEverywhere(t *testing.T) {
	ends := time.Unix(epochDate, 0).Add(36 * time.Hour)
	for now, want := range map[time.Time]bool{
		ends.Add(-50 * time.Hour): false, ends.Add(-time.Second): false, ends.Add(4 * time.Minute): false, ends.Add(5 * time.Minute): true,
	} {
		b := New(func() time.Time { return now }, 1<<20, 1)
		testkit.Must(t, b.Event(ident.DefaultEvent).MarkOn(epochDate, "7"))
		if entry := b.Seal()[0]; entry.Backfill != want || !entry.Dated || entry.Date() != calendar.DateOf(epoch.UTC()) {
			t.Errorf("%v after the date's end: %+v", now.Sub(ends), entry)
		}
	}
}

func TestRecentMarksForADateGrowOldThoughOthersKeepComing(t *testing.T) {
	recent := NewRecent(5*time.Minute, 1<<20)
	for minute := range 60 {
		begun := epoch.Add(time.Duration(minute) * time.Minute)
		recent.Add([]Entry{{Event: "studied", Minute: epochDate, Dated: true, Users: ident.UsersOf(strconv.Itoa(minute)), Begun: begun}})
		recent.Age(time.Minute)
	}
	recent.Scrub(func(entries []Entry) []Entry { return entries })
	if marks := Weigh(recent.Drain()).Marks; marks != 5 {
		t.Errorf("%d marks are kept, want those of 5 minutes", marks)
	}
}

func TestTheListenerHearsNoMarkForADate(t *testing.T) {
	b := New(atEpoch, 1<<20, 1)
	b.Listen(func(mark Heard) { t.Errorf("heard %+v", mark) })
	tail, _ := b.BeginTail()
	defer tail.End()
	testkit.Must(t, b.Event(ident.DefaultEvent).MarkOn(epochDate, "7"))
	if marks, _ := tail.NewMarks(); len(marks) != 1 || !marks[0].Dated {
		t.Errorf("the tail has %+v", marks)
	}
}

func TestABackfillOfManyDatesLeavesAFilterForARunningOne(t *testing.T) {
	b := New(atEpoch, 1<<20, 1)
	event := b.Event(ident.DefaultEvent)
	for age := int64(400); age >= 0; age-- {
		testkit.Must(t, event.MarkOn(epochDate-age*daySeconds, "7"))
	}
	if filters := len(*event.dateFilters.Load()); !event.SeenOn(epochDate, 7) || filters > mostDateFilters+3 {
		t.Errorf("there are %d filters, and today's knows the user: %v", filters, event.SeenOn(epochDate, 7))
	}
	if event.Seen(7) || event.SeenOn(epochDate+daySeconds, 7) {
		t.Error("the user counts as seen in the minute, or on another date")
	}
	if marks := Weigh(b.SealAndReset()).Marks; marks != 401 || event.SeenOn(epochDate, 7) {
		t.Errorf("%d marks were sealed, or the filter has outlived a reset", marks)
	}
}

func TestQuietEventsLeaveTheBudgetOfDatesToBusyOnes(t *testing.T) {
	b := New(atEpoch, 1<<30, 5000)
	for i := range 3000 {
		testkit.Must(t, b.MarkAll([]Marks{{Event: "tenant:" + strconv.Itoa(i), IDs: []string{"7"}, Minute: epochDate, Dated: true}}))
	}
	testkit.Must(t, b.MarkAll([]Marks{{Event: "busy", IDs: testkit.Numbers(0, 1000), Minute: epochDate, Dated: true}}))
	if !b.Event("busy").SeenOn(epochDate, 999) || b.datedBudget < filterBudget*3/4 || b.namedBudget != filterBudget {
		t.Errorf("the busy event has no filter, or the budgets are down to %d and %d", b.datedBudget, b.namedBudget)
	}
}
