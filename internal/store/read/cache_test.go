package read

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/calendar"
)

func (c cacheRig) checkAccounts() error {
	var bytes, memoBytes int64
	for _, it := range slices.Concat(c.pages.Values(), c.memos.Values()) {
		if it.bytes < it.weigh() {
			return fmt.Errorf("an item of %d bytes is charged %d", it.weigh(), it.bytes)
		}
		if bytes += it.bytes; it.memo != nil {
			memoBytes += it.bytes
		}
	}
	if c.bytes != bytes || c.memoBytes != memoBytes || bytes > c.maxBytes {
		return fmt.Errorf("the accounts say %d and %d for memos, the items %d and %d, and the limit is %d", c.bytes, c.memoBytes, bytes, memoBytes, c.maxBytes)
	}
	return nil
}

func TestTheCacheStaysWithinItsBytesAndItsAccountsReturnToZero(t *testing.T) {
	for seed, maxBytes := range []int64{0, 300, 2000, 8000, 30_000, 1 << 20} {
		c, random, records := newCacheRig(t, maxBytes), rand.New(rand.NewPCG(uint64(seed), 1)), 0
		var loading []*item
		for step := range 2000 {
			event, tier := fmt.Sprint("e", random.IntN(6)), calendar.Tiers[random.IntN(len(calendar.Tiers))]
			users := make([]uint32, random.IntN(1<<random.IntN(10)))
			for i := range users {
				users[i] = random.Uint32N(bitpage.Bits)
			}
			var it *item
			switch action := random.IntN(10); {
			case action < 2:
				it = c.beginPage(refOf(event, tier))
			case action == 2:
				it = c.beginMemo(memoOf(tier, []string{event, "e0", event}[:1+random.IntN(3)]...))
			case action < 6 || len(loading) == 0:
				records++
				c.hear(newsOf(nthRecord(records, adding(event, users...))))
			case action == 6:
				c.abandon(loading[0])
				loading = loading[1:]
			default:
				c.finish(loading[0], place(records+random.IntN(2)), users...)
				loading = loading[1:]
			}
			if it != nil {
				loading = append(loading, it)
			}
			if err := c.checkAccounts(); err != nil {
				t.Fatalf("seed %d, step %d: %v", seed, step, err)
			}
		}
		c.sweep(midday.AddDate(0, 0, 1))
		if c.bytes != 0 || c.memoBytes != 0 || len(c.memosOf) != 0 {
			t.Errorf("seed %d: %d bytes, %d of memos and %d dependencies are left", seed, c.bytes, c.memoBytes, len(c.memosOf))
		}
	}
}

func TestTheLeastRecentlyUsedPageMakesRoom(t *testing.T) {
	c, second, third := newCacheRig(t, 1<<20), refOf("second", calendar.Minute), refOf("third", calendar.Minute)
	c.loadPage(active, 1)
	c.loadPage(second, 2)
	c.maxBytes = c.bytes
	c.wantPage(active, 1)
	c.loadPage(third, 3)
	c.wantNoPage(second)
	c.wantPage(active, 1)
	c.wantPage(third, 3)
}

func TestASweepDropsWhatHasExpired(t *testing.T) {
	c := newCacheRig(t, 1<<20)
	sliding, page, days := c.loadMemo(memoOf(calendar.Minute, "active"), 1), c.loadPage(active, 1), c.loadMemo(memoOf(calendar.Day, "active"), 1)
	for _, step := range []struct {
		after time.Duration
		want  [3]bool
	}{
		{slidingMemoLife, [3]bool{true, true, true}},
		{slidingMemoLife + 59*time.Second, [3]bool{true, true, true}}, // too soon for another sweep
		{slidingMemoLife + time.Minute, [3]bool{false, true, true}},
		{31 * time.Minute, [3]bool{false, false, true}},
		{memoLife + time.Second, [3]bool{}},
	} {
		c.sweep(midday.Add(step.after))
		if got := [3]bool{sliding.cached, page.cached, days.cached}; got != step.want {
			t.Errorf("after %v: the sliding memo, page and memo of days are kept: %v, want %v", step.after, got, step.want)
		}
	}
}

// A page is still of use, since its header can save sending it again.
func TestASweepDropsMemosThatAreNoLongerCurrentButKeepsSuchPages(t *testing.T) {
	c := newCacheRig(t, 1<<20)
	page, days := c.loadPage(active, 1), c.loadMemo(memoOf(calendar.Day, "active"), 1)
	c.hear(restartAt(place(5)))
	c.sweep(midday)
	if !page.cached || days.cached {
		t.Errorf("kept the page: %t, and the memo: %t, want only the page", page.cached, days.cached)
	}
	if it := c.beginPage(active); it == nil || !has(it.users, 1) {
		t.Error("want the page read again, starting from what was known of it")
	}
}

func TestAChangeReachesOnlyThePagesThatItNames(t *testing.T) {
	c, hour, other := newCacheRig(t, 1<<20), refOf("active", calendar.Hour), refOf("other", calendar.Minute)
	c.loadPage(active, 1)
	c.loadPage(sheetOf(active), 1)
	c.loadPage(hour, 1)
	c.loadPage(other, 1)
	minuteAlone, nextMinute, nextPage := adding("active", 3), adding("active", 4), adding("active", 5)
	minuteAlone.Tiers, nextMinute.Minute, nextPage.Page.Number = 1<<calendar.Minute, midday.Unix()+60, bitpage.SmallLanes
	c.hear(newsOf(nthRecord(1, adding("active", 2), minuteAlone, nextMinute, nextPage, unfolded(adding("active", 6)))))
	c.wantPage(active, 1, 2, 3)
	c.wantPage(sheetOf(active), 1, 6)
	c.wantPage(hour, 1, 2, 4)
	c.wantPage(other, 1)
}

func TestAChangeThatArrivesWhileAnItemIsLoadingIsKept(t *testing.T) {
	c, days := newCacheRig(t, 1<<20), memoOf(calendar.Day, "active")
	items := []*item{c.beginPage(active), c.beginMemo(days)}
	c.hear(newsOf(nthRecord(1, adding("active", 2))))
	c.wantNoPage(active)
	for _, it := range items {
		if got := c.finish(it, place(0), 1); !slices.Equal(got, []uint32{1, 2}) {
			t.Errorf("the query got %v, want [1 2]", got)
		}
	}
	c.wantPage(active, 1, 2)
	c.wantMemo(days, 1, 2)
}

func TestASheetThatIsGivenUpWhileLoadingStillYieldsItsUnfoldedUsers(t *testing.T) {
	c := newCacheRig(t, 1<<20)
	c.hear(newsOf(nthRecord(1, unfolded(adding("active", 2)))))
	it := c.beginPage(sheetOf(active))
	c.hear(newsOf(nthRecord(2, unfolded(adding("active")))))
	if got := c.finish(it, place(1), 1); !slices.Equal(got, []uint32{1, 2}) {
		t.Errorf("the query got %v, want [1 2]", got)
	}
	c.wantNoPage(sheetOf(active))
}

func TestAnAbandonedReadIsNotServed(t *testing.T) {
	c, loaded := newCacheRig(t, 1<<20), refOf("loaded", calendar.Minute)
	c.abandon(c.beginPage(active), nil, c.loadPage(loaded, 1))
	c.wantNoPage(active)
	c.wantPage(loaded, 1)
}

func TestAChangeLeavesAloneTheBitmapsThatAQueryHolds(t *testing.T) {
	c := newCacheRig(t, 1<<20)
	c.loadPage(active, 1)
	c.hear(newsOf(nthRecord(1, adding("active", 2))))
	held, _ := c.openPage(nil, active, false, midday)
	c.hear(newsOf(nthRecord(2, adding("active", 3))))
	c.wantPage(active, 1, 2, 3)
	if got := bitpage.Union(held); !got.Equals(roaring.BitmapOf(1, 2)) {
		t.Errorf("the earlier query now has %v, want {1,2}", got)
	}
}

func TestAPageThatNobodyAsksForStopsCollectingChanges(t *testing.T) {
	c, users := newCacheRig(t, 16<<20), roaring.New()
	users.AddRange(0, 10_000)
	c.loadPage(active, 1)
	change := adding("active", users.ToArray()...)
	for n := 1; n <= 20; n++ {
		c.hear(newsOf(nthRecord(n, change)))
	}
	if c.wantNoPage(active); c.bytes > 1000 {
		t.Errorf("the cache still holds %d bytes", c.bytes)
	}
}
