package read

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/store"
	"github.com/rollcall/rollcall/internal/store/journal"
)

func TestNewsDeliveredTwiceOrOutOfOrderChangesNothing(t *testing.T) {
	const count = 12
	var records []journal.Record
	var want []uint32
	for n := 1; n <= count; n++ {
		records, want = append(records, nthRecord(n, adding("active", uint32(n)), unfolded(adding("active", uint32(n))))), append(want, uint32(n))
	}
	for seed := range uint64(50) {
		c, random, days := newCacheRig(t, 1<<20), rand.New(rand.NewPCG(seed, 2)), memoOf(calendar.Day, "active")
		c.loadPage(active)
		c.loadMemo(days)
		for seen := 0; seen < count; {
			// A query asks from wherever the cache stood at some earlier time.
			from := random.IntN(seen + 1)
			n := newsOf(records[from:min(count, from+1+random.IntN(4))]...)
			n.asked.afresh, seen = from == 0, max(seen, from+len(n.records))
			if at, line := c.hear(n); at != place(seen) || line != 1 {
				t.Fatalf("seed %d: the cache is at %v on line %d, want %v on line 1", seed, at, line, place(seen))
			}
			c.wantPage(active, want[:seen]...)
			c.wantMemo(days, want[:seen]...)
			if got := len(c.lanes[0].unfolded[eventPage{event: "active"}]); got != seen || t.Failed() {
				t.Fatalf("seed %d: %d unfolded changes are kept after %d records", seed, got, seen)
			}
		}
	}
}

func TestNewsThatDoesNotJoinOnIsIgnored(t *testing.T) {
	c := newCacheRig(t, 1<<20)
	c.loadPage(active, 1)
	if at, line := c.hear(newsOf(nthRecord(3, adding("active", 2)))); at.Offset != -1 || line != 0 {
		t.Errorf("the query is told %v on line %d, want that it has not caught up", at, line)
	}
	if mark := c.bookmark(0); mark.at != place(0) || mark.line != 1 {
		t.Errorf("the cache has moved to %v on line %d", mark.at, mark.line)
	}
	c.wantPage(active, 1)
}

func TestItemsAreNoLongerCurrentOnceChangesMayHaveBeenMissed(t *testing.T) {
	unlisted, rewritten := nthRecord(2), newsOf(journal.Record{From: place(0), To: undone(1)})
	unlisted.Unlisted, rewritten.asked.afresh = true, true
	for name, test := range map[string]struct {
		news *news
		line uint64
	}{
		"a gap between records":          {newsOf(nthRecord(2), nthRecord(4)), 1},
		"an unlisted record":             {newsOf(unlisted), 1},
		"a change without its users":     {newsOf(nthRecord(2, adding("active"))), 1},
		"a write that left no record":    {&news{head: place(1), written: "unlogged"}, 1},
		"a restart past trimmed records": {restartAt(place(5)), 2},
		"a restart at a reused offset":   {restartAt(undone(1)), 2},
		"another record at a known end":  {rewritten, 2},
	} {
		t.Run(name, func(t *testing.T) {
			c, days := newCacheRig(t, 1<<20), memoOf(calendar.Day, "active")
			c.hear(newsOf(nthRecord(1)))
			c.loadPage(active, 1)
			c.loadMemo(days, 1)
			if at, line := c.hear(test.news); at != test.news.head || line != test.line {
				t.Errorf("the cache is at %v on line %d, want %v on line %d", at, line, test.news.head, test.line)
			}
			c.wantNoPage(active)
			c.wantNoMemo(days)

			// What is read afterwards is trusted, even if the same news comes again.
			c.loadPage(active, 1, 2)
			c.hear(test.news)
			c.wantPage(active, 1, 2)
		})
	}
}

func TestItemsAreNoLongerCurrentOnceAWriteWithoutARecordIsUndone(t *testing.T) {
	for seenBy, see := range map[string]func(cacheRig){
		"news":   func(c cacheRig) { c.hear(&news{head: place(0), written: "unlogged"}) },
		"a read": func(c cacheRig) { c.noteRead(0, &store.LaneAtRead{Head: place(0), WriteVersion: "unlogged"}) },
	} {
		for name, next := range map[string]*news{
			"and nothing follows":  {head: place(0), written: place(0).Tag},
			"and a record follows": newsOf(nthRecord(1)),
		} {
			t.Run(seenBy+" has seen it "+name, func(t *testing.T) {
				c := newCacheRig(t, 1<<20)
				see(c)
				c.loadPage(active, 1)
				see(c)
				c.wantPage(active, 1)
				c.hear(next)
				c.wantNoPage(active)
			})
		}
	}
}

func TestAnItemThatIsLoadingAcrossAGapIsNotTrusted(t *testing.T) {
	c := newCacheRig(t, 1<<20)
	it := c.beginPage(active)
	c.hear(newsOf(nthRecord(1), nthRecord(3)))
	c.finish(it, place(0), 1)
	c.wantNoPage(active)
}

func TestAReadAheadOfTheCacheIsTrustedOnceTheJournalPassesThere(t *testing.T) {
	c := newCacheRig(t, 1<<20)
	c.finish(c.beginPage(active), place(2), 1)
	c.wantNoPage(active)
	c.hear(newsOf(nthRecord(1)))
	c.wantNoPage(active)
	c.hear(newsOf(nthRecord(2), nthRecord(3, adding("active", 2))))
	c.wantPage(active, 1, 2)
}

func TestAReadAtAPositionThatTheJournalNeverPassesIsNotTrusted(t *testing.T) {
	for name, read := range map[string]journal.Position{
		"behind the cache": undone(1),
		"at the cache":     undone(2),
		"ahead of it":      undone(3),
		"within a record":  {Offset: place(3).Offset - 1, Tag: place(3).Tag},
	} {
		t.Run(name, func(t *testing.T) {
			c, days := newCacheRig(t, 1<<20), memoOf(calendar.Day, "active")
			c.hear(newsOf(nthRecord(1), nthRecord(2)))
			c.finish(c.beginPage(active), read, 1)
			// One such read among good ones spoils a memo.
			c.fill(nil, c.beginMemo(days), content{}, place(2), read, place(4))
			c.hear(newsOf(nthRecord(3), nthRecord(4)))
			c.wantNoPage(active)
			c.wantNoMemo(days)
		})
	}
}

func TestAFollowerRemembersOnlyItsLatestPositions(t *testing.T) {
	var f follower
	for n := range 5000 {
		if f.moveTo(place(n)); !f.hasPassed(place(max(0, n-1000))) {
			t.Fatalf("at record %d it has forgotten the last thousand", n)
		}
	}
	if f.hasPassed(place(0)) {
		t.Errorf("it keeps all %d positions", len(f.passed))
	}
}

func TestUnfoldedUsersAreAddedToASheetUntilTheyAreFolded(t *testing.T) {
	for folded, want := range [][]uint32{{1, 2}, {2}, {}} {
		c := newCacheRig(t, 1<<20)
		c.hear(newsOf(nthRecord(1, unfolded(adding("active", 1))), nthRecord(2, unfolded(adding("active", 2)), adding("active", 3))))
		c.hear(&news{head: place(2), written: place(2).Tag, folded: place(folded).Offset})
		if got := c.finish(c.beginPage(sheetOf(active)), place(2)); !slices.Equal(got, want) {
			t.Errorf("with %d records folded, an empty sheet gains %v, want %v", folded, got, want)
		}
	}
}

func TestNewsLacksRecordsOnlyIfUnfoldedOnesAreGone(t *testing.T) {
	for name, test := range map[string]struct {
		records         []int
		folded          int
		restarted, want bool
	}{
		"nothing new":                       {},
		"records past the reader's place":   {records: []int{4, 5}},
		"a gap past the fold mark":          {records: []int{1, 2, 5}, folded: 3, want: true},
		"a gap up to the fold mark":         {records: []int{1, 2, 5}, folded: 4},
		"a restart at the fold mark":        {records: []int{4, 5}, folded: 3, restarted: true},
		"a restart past the fold mark":      {records: []int{4, 5}, folded: 2, restarted: true, want: true},
		"an empty journal that was folded":  {folded: 5, restarted: true},
		"an empty journal that was not yet": {folded: 4, restarted: true, want: true},
	} {
		n := news{head: place(5), folded: place(test.folded).Offset, asked: bookmark{afresh: test.restarted}}
		for _, record := range test.records {
			n.records = append(n.records, nthRecord(record))
		}
		if got := n.lacksRecords(); got != test.want {
			t.Errorf("%s: got %t, want %t", name, got, test.want)
		}
	}
}
