package read

import (
	"fmt"
	"testing"
	"time"

	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/store/journal"
)

func TestAMemoOfUsersGainsThoseOfItsOwnBuckets(t *testing.T) {
	c, hours := newCacheRig(t, 1<<20), memoOf(calendar.Hour, "active")
	c.loadMemo(hours, 1)
	at := func(offset time.Duration, user uint32) journal.Change {
		change := adding("active", user)
		change.Minute = midday.Add(offset).Unix()
		return change
	}
	dayAlone := adding("active", 7)
	dayAlone.Tiers = journal.TierSet(calendar.Day)
	c.hear(newsOf(nthRecord(1, at(-61*time.Minute, 2), at(-time.Hour, 3), unfolded(at(59*time.Minute, 4)), at(time.Hour, 5), adding("other", 6), dayAlone)))
	c.wantMemo(hours, 1, 3, 4)
}

func TestAMemoKeepsEveryUserAsItsAdditionsAreJoinedIn(t *testing.T) {
	c, days, want := newCacheRig(t, 1<<20), memoOf(calendar.Day, "active"), []uint32{0}
	c.loadMemo(days, 0)
	for n := 1; n <= 300 && !t.Failed(); n++ {
		want = append(want, uint32(n))
		c.hear(newsOf(nthRecord(n, adding("active", uint32(n)))))
		c.wantMemo(days, want...)
	}
}

func TestAWorkedOutMemoIsGivenUpOnlyForAChangeInOneOfItsSources(t *testing.T) {
	for _, event := range []string{"active", "buy"} {
		c, both, later := newCacheRig(t, 1<<20), memoOf(calendar.Hour, "active", "buy"), adding(event, 2)
		c.loadMemo(both)
		later.Minute += 60 * 60
		c.hear(newsOf(nthRecord(1, adding("other", 2), later)))
		c.wantMemo(both)
		c.hear(newsOf(nthRecord(2, adding(event, 2))))
		c.wantNoMemo(both)
	}
}

func TestOnlyOneQueryAtATimeFillsAMemo(t *testing.T) {
	c, days := newCacheRig(t, 1<<20), memoOf(calendar.Day, "active")
	first := c.beginMemo(days)
	if _, known, second := c.openMemo("", days, midday); known != nil || second != nil {
		t.Error("a second query was given the memo while it was loading")
	}
	c.abandon(first)
	c.loadMemo(days, 1)
	c.wantMemo(days, 1)
}

func TestAMemoStaysWhileItIsAskedFor(t *testing.T) {
	c, days := newCacheRig(t, 1<<20), memoOf(calendar.Day, "active")
	c.loadMemo(days, 1)
	c.openMemo("", days, midday.Add(memoLife))
	c.sweep(midday.Add(2 * memoLife))
	c.wantMemo(days, 1)
}

func TestPagesPushMemosOutOnlyDownToThreeQuartersOfTheCache(t *testing.T) {
	c := newCacheRig(t, 1<<20)
	for n := range 8 {
		c.loadMemo(memoOf(calendar.Day, fmt.Sprint("e", n)), 1)
	}
	c.maxBytes = c.bytes
	for n := range 20 {
		c.loadPage(refOf(fmt.Sprint("e", n), calendar.Minute), 1)
	}
	if c.memos.Len() != 6 || c.pages.Len() == 0 {
		t.Errorf("%d of 8 memos and %d pages are kept, want 6 and some", c.memos.Len(), c.pages.Len())
	}
}

func TestAWorkedOutMemoOutlivesAChangeInAnotherEventsSpan(t *testing.T) {
	c, both, earlier := newCacheRig(t, 1<<20), memoOf(calendar.Hour, "active", "buy"), adding("active", 2)
	both.sources[1] = memoOf(calendar.Day, "buy").sources[0]
	c.loadMemo(both)
	earlier.Minute -= 5 * 60 * 60
	c.hear(newsOf(nthRecord(1, earlier)))
	c.wantMemo(both)
}
