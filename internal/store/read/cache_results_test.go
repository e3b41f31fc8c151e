package read

import (
	"slices"
	"testing"
	"time"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/store"
	"github.com/rollcall/rollcall/internal/store/journal"
)

func TestAResultOfUsersGainsThoseOfItsOwnBuckets(t *testing.T) {
	c := newCacheRig(t, 1<<20)
	hours := resultOf(calendar.Hour, "active")
	c.loadResult(hours, 1)
	at := func(offset time.Duration, user uint32) journal.Change {
		change := adding("active", user)
		change.Minute = midday.Add(offset).Unix()
		return change
	}
	dayAlone := adding("active", 7)
	dayAlone.Tiers = journal.TierSet(calendar.Day)
	c.follow(readOf(nthRecord(1, at(-61*time.Minute, 2), at(-time.Hour, 3), unfolded(at(59*time.Minute, 4)), at(time.Hour, 5), adding("other", 6), dayAlone)))
	c.wantResult(hours, 1, 3, 4)
}

func TestAResultKeepsEveryUserAsItsAdditionsAreJoinedIn(t *testing.T) {
	c := newCacheRig(t, 1<<20)
	days := resultOf(calendar.Day, "active")
	want := []uint32{0}
	c.loadResult(days, 0)
	for n := 1; n <= 300 && !t.Failed(); n++ {
		want = append(want, uint32(n))
		c.follow(readOf(nthRecord(n, adding("active", uint32(n)))))
		c.wantResult(days, want...)
	}
}

func TestAQuerysResultIsGivenUpOnlyForAChangeInOneOfItsSources(t *testing.T) {
	for _, event := range []string{"active", "buy"} {
		c := newCacheRig(t, 1<<20)
		both := resultOf(calendar.Hour, "active", "buy")
		later := adding(event, 2)
		c.loadResult(both)
		later.Minute += 60 * 60
		c.follow(readOf(nthRecord(1, adding("other", 2), later)))
		c.wantResult(both)
		c.follow(readOf(nthRecord(2, adding(event, 2))))
		c.wantNoResult(both)
	}
}

func TestOnlyOneQueryAtATimeFillsAResult(t *testing.T) {
	c := newCacheRig(t, 1<<20)
	days := resultOf(calendar.Day, "active")
	first := c.beginResult(days)
	c.wantNoResult(days)
	if c.beginResult(days) != nil {
		t.Error("a second query began the result while it was loading")
	}
	c.cache.abandon(first)
	c.loadResult(days, 1)
	c.wantResult(days, 1)
}

func TestAResultStaysWhileItIsAskedFor(t *testing.T) {
	c := newCacheRig(t, 1<<20)
	days := resultOf(calendar.Day, "active")
	c.loadResult(days, 1)
	c.result(days, midday.Add(resultLife))
	c.cache.sweep(midday.Add(2 * resultLife))
	c.wantResult(days, 1)
}

func TestAQuerysResultOutlivesAChangeInAnotherEventsSpan(t *testing.T) {
	c := newCacheRig(t, 1<<20)
	both := resultOf(calendar.Hour, "active", "buy")
	earlier := adding("active", 2)
	both.sources[1] = resultOf(calendar.Day, "buy").sources[0]
	c.loadResult(both)
	earlier.Minute -= 5 * 60 * 60
	c.follow(readOf(nthRecord(1, earlier)))
	c.wantResult(both)
}

func TestASlidingWindowsResultReplacesThatOfItsEarlierPosition(t *testing.T) {
	c := newCacheRig(t, 1<<20)
	minutes := func(event string, first, count int64) resultSpec {
		span := calendar.Span{Start: midday.Unix() + 60*first, End: midday.Unix() + 60*(first+count)}
		return specOfUsers(unionName, bitpage.Page{}, []store.Source{{Event: event, Cover: utc.Cover(span, midday)}})
	}
	earlier := minutes("login", -5, 5)
	others := []resultSpec{minutes("review", -5, 5), minutes("login", -9, 5), minutes("login", -3, 3), minutes("login", -3, 5)}
	for _, spec := range slices.Concat(others[:3], []resultSpec{earlier}) {
		c.loadResult(spec, 1)
	}
	c.loadResult(minutes("login", -4, 5), 1)
	c.loadResult(others[3], 1) // the position that a live view reads ahead

	if _, found := c.result(earlier, midday); found {
		t.Error("the earlier position is kept")
	}
	for i, spec := range append(others, minutes("login", -4, 5)) {
		if _, found := c.result(spec, midday); !found {
			t.Errorf("result %d is gone", i)
		}
	}
}
