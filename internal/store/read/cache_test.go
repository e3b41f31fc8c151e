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

func checkAccounts(c *cache) error {
	var bytes, resultBytes int64
	entries := c.pages.Values()
	for _, g := range append(c.results.Values(), c.copies.Values()...) {
		entries = append(entries, g.entries...)
		bytes += g.weigh()
		resultBytes += g.weigh()
	}
	for _, e := range entries {
		if e.charged != e.weigh() {
			return fmt.Errorf("an entry of %d bytes is charged %d", e.weigh(), e.charged)
		}
		bytes += e.charged
		if e.group != nil {
			resultBytes += e.charged
		}
	}
	if c.bytes != bytes || c.resultBytes != resultBytes || bytes > c.maxBytes {
		return fmt.Errorf("the accounts say %d and %d for results, the entries %d and %d, and the limit is %d",
			c.bytes, c.resultBytes, bytes, resultBytes, c.maxBytes)
	}
	return nil
}

func TestTheCacheStaysWithinItsBytesAndItsAccountsReturnToZero(t *testing.T) {
	for seed, maxBytes := range []int64{0, 300, 2000, 8000, 30_000, 1 << 20} {
		c := newCacheRig(t, maxBytes)
		random := rand.New(rand.NewPCG(uint64(seed), 1))
		records := 0
		var loading []*cacheEntry
		for step := range 2000 {
			event := fmt.Sprint("e", random.IntN(6))
			tier := calendar.Tiers[random.IntN(len(calendar.Tiers))]
			users := make([]uint32, random.IntN(1<<random.IntN(10)))
			for i := range users {
				users[i] = random.Uint32N(bitpage.Bits)
			}
			var e *cacheEntry
			switch action := random.IntN(10); {
			case action < 2:
				e = c.beginPage(refOf(event, tier))
			case action == 2:
				e = c.beginResult(resultOf(tier, []string{event, "e0", event}[:1+random.IntN(3)]...))
			case action < 6 || len(loading) == 0:
				records++
				c.follow(readOf(nthRecord(records, adding(event, users...))))
			case action == 6:
				c.cache.abandon(loading[0])
				loading = loading[1:]
			default:
				c.finish(loading[0], position(records+random.IntN(2)), users...)
				loading = loading[1:]
			}
			if e != nil {
				loading = append(loading, e)
			}
			if err := checkAccounts(c.cache); err != nil {
				t.Fatalf("seed %d, step %d: %v", seed, step, err)
			}
		}
		c.cache.sweep(midday.AddDate(0, 0, 1))
		if c.cache.bytes != 0 || c.cache.resultBytes != 0 || len(c.cache.dependents) != 0 {
			t.Errorf("seed %d: %d bytes, %d of results and %d dependencies are left", seed, c.cache.bytes, c.cache.resultBytes, len(c.cache.dependents))
		}
	}
}

func TestTheLeastRecentlyUsedPageMakesRoom(t *testing.T) {
	c := newCacheRig(t, 1<<20)
	second := refOf("second", calendar.Minute)
	third := refOf("third", calendar.Minute)
	c.loadPage(active, 1)
	c.loadPage(second, 2)
	c.cache.maxBytes = c.cache.bytes
	c.wantPage(active, 1)
	c.loadPage(third, 3)
	c.wantNoPage(second)
	c.wantPage(active, 1)
	c.wantPage(third, 3)
}

func TestASweepDropsWhatHasExpired(t *testing.T) {
	c := newCacheRig(t, 1<<20)
	sliding := c.loadResult(resultOf(calendar.Minute, "active"), 1)
	page := c.loadPage(active, 1)
	days := c.loadResult(resultOf(calendar.Day, "active"), 1)
	for _, step := range []struct {
		after time.Duration
		want  [3]bool
	}{
		{slidingResultLife, [3]bool{true, true, true}},
		{slidingResultLife + 59*time.Second, [3]bool{true, true, true}}, // too soon for another sweep
		{slidingResultLife + time.Minute, [3]bool{false, true, true}},
		{31 * time.Minute, [3]bool{false, false, true}},
		{resultLife + time.Second, [3]bool{}},
	} {
		c.cache.sweep(midday.Add(step.after))
		if got := [3]bool{sliding.isKept, page.isKept, days.isKept}; got != step.want {
			t.Errorf("after %v: the sliding result, page and result of days are kept: %v, want %v", step.after, got, step.want)
		}
	}
}

// A page is still of use, since its header can save sending it again.
func TestASweepDropsResultsThatAreNoLongerCurrentButKeepsSuchPages(t *testing.T) {
	c := newCacheRig(t, 1<<20)
	page := c.loadPage(active, 1)
	days := c.loadResult(resultOf(calendar.Day, "active"), 1)
	c.follow(restartAt(position(5)))
	c.cache.sweep(midday)
	if !page.isKept || days.isKept {
		t.Errorf("kept the page: %t, and the result: %t, want only the page", page.isKept, days.isKept)
	}
	if e := c.beginPage(active); !e.content.(*cachedUsers).has(1) {
		t.Error("want the page read again, starting from what was known of it")
	}
}

func TestAChangeReachesOnlyThePagesThatItNames(t *testing.T) {
	c := newCacheRig(t, 1<<20)
	hour := refOf("active", calendar.Hour)
	other := refOf("other", calendar.Minute)
	c.loadPage(active, 1)
	c.loadPage(sheetOf(active), 1)
	c.loadPage(hour, 1)
	c.loadPage(other, 1)
	minuteAlone := adding("active", 3)
	nextMinute := adding("active", 4)
	nextPage := adding("active", 5)
	minuteAlone.Tiers = 1 << calendar.Minute
	nextMinute.Minute = midday.Unix() + 60
	nextPage.Page.Number = bitpage.SmallLanes
	c.follow(readOf(nthRecord(1, adding("active", 2), minuteAlone, nextMinute, nextPage, unfolded(adding("active", 6)))))
	c.wantPage(active, 1, 2, 3)
	c.wantPage(sheetOf(active), 1, 6)
	c.wantPage(hour, 1, 2, 4)
	c.wantPage(other, 1)
}

func TestAChangeThatArrivesWhileAnEntryIsLoadingIsKept(t *testing.T) {
	c := newCacheRig(t, 1<<20)
	days := resultOf(calendar.Day, "active")
	entries := []*cacheEntry{c.beginPage(active), c.beginResult(days)}
	c.follow(readOf(nthRecord(1, adding("active", 2))))
	c.wantNoPage(active)
	for _, e := range entries {
		if got := c.finish(e, position(0), 1); !slices.Equal(got, []uint32{1, 2}) {
			t.Errorf("the query got %v, want [1 2]", got)
		}
	}
	c.wantPage(active, 1, 2)
	c.wantResult(days, 1, 2)
}

func TestASheetThatIsGivenUpWhileLoadingStillYieldsItsUnfoldedUsers(t *testing.T) {
	c := newCacheRig(t, 1<<20)
	c.follow(readOf(nthRecord(1, unfolded(adding("active", 2)))))
	e := c.beginPage(sheetOf(active))
	c.follow(readOf(nthRecord(2, unfolded(adding("active")))))
	if got := c.finish(e, position(1), 1); !slices.Equal(got, []uint32{1, 2}) {
		t.Errorf("the query got %v, want [1 2]", got)
	}
	c.wantNoPage(sheetOf(active))
}

func TestAnAbandonedReadIsNotServed(t *testing.T) {
	c := newCacheRig(t, 1<<20)
	loaded := refOf("loaded", calendar.Minute)
	c.cache.abandon(c.beginPage(active))
	c.cache.abandon(c.loadPage(loaded, 1))
	c.wantNoPage(active)
	c.wantPage(loaded, 1)
}

func TestAChangeLeavesAloneTheBitmapsThatAQueryHolds(t *testing.T) {
	c := newCacheRig(t, 1<<20)
	c.loadPage(active, 1)
	c.follow(readOf(nthRecord(1, adding("active", 2))))
	held, _ := c.cache.page(nil, active)
	c.follow(readOf(nthRecord(2, adding("active", 3))))
	c.wantPage(active, 1, 2, 3)
	if got := bitpage.Union(held); !got.Equals(roaring.BitmapOf(1, 2)) {
		t.Errorf("the earlier query has %v, want {1,2}", got)
	}
}

func TestAPageThatNobodyAsksForStopsCollectingChanges(t *testing.T) {
	c := newCacheRig(t, 16<<20)
	users := roaring.New()
	users.AddRange(0, 10_000)
	c.loadPage(active, 1)
	change := adding("active", users.ToArray()...)
	for n := 1; n <= 20; n++ {
		c.follow(readOf(nthRecord(n, change)))
	}
	c.wantNoPage(active)
	if c.cache.bytes > 1000 {
		t.Errorf("the cache still holds %d bytes", c.cache.bytes)
	}
}

func TestAQueryThatMissedAPageLeavesTheCopyThatAnotherHasLoadedSince(t *testing.T) {
	c := newCacheRig(t, 1<<20)
	c.loadPage(active, 1)

	late := c.beginPage(active)
	c.wantPage(active, 1)
	c.cache.abandon(late)
	c.wantPage(active, 1)
}
