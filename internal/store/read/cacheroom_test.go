package read

import (
	"fmt"
	"testing"
	"time"

	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/store/journal"
)

// ask looks a result up, puts it in with so many bytes if it is missing, and reports whether it was there.
func (c cacheRig) ask(name string, isCopy bool, bytes int64) bool {
	spec := resultOf(calendar.Day, "active", "buy")
	spec.name, spec.isCopy = name, isCopy
	if useResult(c.cache, &spec, midday, func(*queryResult[[]uint32]) {}) {
		return true
	}
	e := c.beginResult(spec)
	c.follower.fill(e, []journal.Position{c.follower.at}, func() { e.content.(*queryResult[[]uint32]).size = bytes })
	return false
}

// askAll asks for so many results of 10 kB, and returns how many were there.
func (c cacheRig) askAll(name string, isCopy bool, count int) (found int) {
	for n := range count {
		if c.ask(fmt.Sprint(name, n), isCopy, 10_000) {
			found++
		}
	}
	return found
}

func (c cacheRig) loadManyPages() {
	for n := range 1000 {
		c.loadPage(refOf(fmt.Sprint("e", n), calendar.Day), 1)
	}
}

func TestPagesPushOutNoResultThatIsInUse(t *testing.T) {
	c := newCacheRig(t, 115_000)
	c.askAll("result", false, 6)
	c.askAll("copy", true, 4)
	c.loadManyPages()
	if found := c.askAll("result", false, 6) + c.askAll("copy", true, 4); found != 10 || c.cache.pages.Len() == 0 {
		t.Errorf("%d of 10 results and %d pages are kept, want all and some", found, c.cache.pages.Len())
	}
}

func TestPagesPushIdleResultsOutOnlyDownToThreeQuartersOfTheCache(t *testing.T) {
	c := newCacheRig(t, 1<<20)
	c.askAll("result", false, 8)
	c.cache.maxBytes = c.cache.bytes
	c.cache.sweep(midday.Add(idleTime + time.Second))
	c.loadManyPages()
	if kept := c.cache.results.Len(); kept < 5 || kept > 6 || c.cache.pages.Len() < 20 {
		t.Errorf("%d of 8 results and %d pages are kept, want about 6 and a quarter of the cache", kept, c.cache.pages.Len())
	}
}

func TestARoundOfMoreResultsThanFitKeepsFindingThoseThatDo(t *testing.T) {
	for _, areCopies := range []bool{false, true} {
		c := newCacheRig(t, 110_000)
		// Other questions take over after a few rounds.
		for _, name := range []string{"first", "second"} {
			for round := range 4 {
				if found := c.askAll(name, areCopies, 13); round > 0 && found < 9 {
					t.Errorf("round %d of the %s questions found %d results, though 10 fit", round, name, found)
				}
			}
		}
	}
}

func TestCopiesGiveWayToResultsThatAreStillAskedFor(t *testing.T) {
	c := newCacheRig(t, 110_000)
	c.askAll("copy", true, 10)
	for round := range 3 {
		results, copies := c.askAll("result", false, 7), c.askAll("copy", true, 10)
		if round > 0 && (results != 7 || copies < 2) {
			t.Errorf("round %d found %d of 7 results and %d copies, want all and the rest of the cache", round, results, copies)
		}
	}
	c.askAll("copy", true, 10)
	if copies := c.askAll("copy", true, 10); copies != 10 {
		t.Errorf("%d of 10 copies are kept beside results that nobody asks for", copies)
	}
}

func TestNamesGiveWayToCopiesOnlyWhileThoseNeedTheRoom(t *testing.T) {
	c := newCacheRig(t, 110_000)
	c.askAll("result", false, 20)
	c.loadManyPages()
	if c.cache.namesAreShort {
		t.Error("names have given way to results or pages")
	}
	c = newCacheRig(t, 110_000)
	c.askAll("copy", true, 11)
	c.cache.sweep(midday)
	if !c.cache.namesAreShort {
		t.Error("names have kept their room")
	}
	c.cache.sweep(midday.Add(2 * idleTime))
	if c.cache.namesAreShort {
		t.Error("names have not got their room back")
	}
}

func TestCountsOutliveLargerResults(t *testing.T) {
	c := newCacheRig(t, 110_000)
	for round := range 3 {
		for n := range 5 {
			if !c.ask(fmt.Sprint("count", n), false, 0) && round > 0 {
				t.Errorf("round %d has lost a count", round)
			}
		}
		c.askAll(fmt.Sprint("round", round, ":"), false, 13)
	}
}
