package read

import (
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/store"
	"github.com/rollcall/rollcall/internal/store/journal"
)

func TestReadsDeliveredTwiceOrOutOfOrderChangeNothing(t *testing.T) {
	const count = 12
	var records []journal.Record
	var want []uint32
	for n := 1; n <= count; n++ {
		change := adding("active", uint32(n))
		records = append(records, nthRecord(n, change, unfolded(change)))
		want = append(want, uint32(n))
	}
	for seed := range uint64(50) {
		c := newCacheRig(t, 1<<20)
		random := rand.New(rand.NewPCG(seed, 2))
		days := resultOf(calendar.Day, "active")
		c.loadPage(active)
		c.loadResult(days)
		for seen := 0; seen < count; {
			// A query asks from wherever the cache stood at some earlier time.
			from := random.IntN(seen + 1)
			n := readOf(records[from:min(count, from+1+random.IntN(4))]...)
			n.cursor.fromFoldMark = from == 0
			seen = max(seen, from+len(n.records))
			if at, generation := c.follow(n); at != position(seen).Offset || generation != 1 {
				t.Fatalf("seed %d: the cache is at %v in generation %d, want %v in generation 1", seed, at, generation, position(seen))
			}
			c.wantPage(active, want[:seen]...)
			c.wantResult(days, want[:seen]...)
			var sheet bitpage.GrowingSheet
			c.follower.unfolded.addTo(&sheet, sheetOf(active))
			if got := len(sheet.Sheet().AppendUsers(nil, "active")); got != seen || t.Failed() {
				t.Fatalf("seed %d: %d unfolded changes are kept after %d records", seed, got, seen)
			}
		}
	}
}

func TestAJournalReadThatDoesNotJoinOnIsIgnored(t *testing.T) {
	c := newCacheRig(t, 1<<20)
	c.loadPage(active, 1)
	if at, generation := c.follow(readOf(nthRecord(3, adding("active", 2)))); at != -1 || generation != 0 {
		t.Errorf("the query is told %v in generation %d, want that it has not caught up", at, generation)
	}
	if mark := c.follower.cursor(); mark.at != position(0) || mark.generation != 1 {
		t.Errorf("the cache has moved to %v in generation %d", mark.at, mark.generation)
	}
	c.wantPage(active, 1)
}

func TestEntriesAreNoLongerCurrentOnceChangesMayHaveBeenMissed(t *testing.T) {
	unlisted := nthRecord(2)
	rewritten := readOf(journal.Record{From: position(0), To: undone(1)})
	unlisted.Unlisted = true
	rewritten.cursor.fromFoldMark = true
	for name, test := range map[string]struct {
		read       *journalRead
		generation uint64
	}{
		"a gap between records":          {readOf(nthRecord(2), nthRecord(4)), 1},
		"an unlisted record":             {readOf(unlisted), 1},
		"a change without its users":     {readOf(nthRecord(2, adding("active"))), 1},
		"a write that left no record":    {&journalRead{head: position(1), writeVersion: "unlogged"}, 1},
		"a restart past trimmed records": {restartAt(position(5)), 2},
		"a restart at a reused offset":   {restartAt(undone(1)), 2},
		"another record at a known end":  {rewritten, 2},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCacheRig(t, 1<<20)
			days := resultOf(calendar.Day, "active")
			c.follow(readOf(nthRecord(1)))
			c.loadPage(active, 1)
			c.loadResult(days, 1)
			if at, generation := c.follow(test.read); at != test.read.head.Offset || generation != test.generation {
				t.Errorf("the cache is at %v in generation %d, want %v in generation %d", at, generation, test.read.head, test.generation)
			}
			c.wantNoPage(active)
			c.wantNoResult(days)

			// What is read afterwards is trusted, even if the same read comes again.
			c.loadPage(active, 1, 2)
			c.follow(test.read)
			c.wantPage(active, 1, 2)
		})
	}
}

func TestEntriesAreNoLongerCurrentOnceAWriteWithoutARecordIsUndone(t *testing.T) {
	for seenBy, see := range map[string]func(cacheRig){
		"a journal read": func(c cacheRig) { c.follow(&journalRead{head: position(0), writeVersion: "unlogged"}) },
		"a fetch":        func(c cacheRig) { c.follower.noteFetch(&store.LaneAtRead{Head: position(0), WriteVersion: "unlogged"}) },
	} {
		for name, next := range map[string]*journalRead{
			"and nothing follows":  {head: position(0), writeVersion: position(0).Tag},
			"and a record follows": readOf(nthRecord(1)),
		} {
			t.Run(seenBy+" has seen it "+name, func(t *testing.T) {
				c := newCacheRig(t, 1<<20)
				see(c)
				c.loadPage(active, 1)
				see(c)
				c.wantPage(active, 1)
				c.follow(next)
				c.wantNoPage(active)
			})
		}
	}
}

func TestAnEntryThatIsLoadingAcrossAGapIsNotTrusted(t *testing.T) {
	c := newCacheRig(t, 1<<20)
	e := c.beginPage(active)
	c.follow(readOf(nthRecord(1), nthRecord(3)))
	c.finish(e, position(0), 1)
	c.wantNoPage(active)
}

func TestAReadAheadOfTheCacheIsTrustedOnceTheJournalPassesThere(t *testing.T) {
	c := newCacheRig(t, 1<<20)
	c.finish(c.beginPage(active), position(2), 1)
	c.wantNoPage(active)
	c.follow(readOf(nthRecord(1)))
	c.wantNoPage(active)
	c.follow(readOf(nthRecord(2), nthRecord(3, adding("active", 2))))
	c.wantPage(active, 1, 2)
}

func TestAReadAtAPositionThatTheJournalNeverPassesIsNotTrusted(t *testing.T) {
	for name, read := range map[string]journal.Position{
		"behind the cache": undone(1),
		"at the cache":     undone(2),
		"ahead of it":      undone(3),
		"within a record":  {Offset: position(3).Offset - 1, Tag: position(3).Tag},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCacheRig(t, 1<<20)
			days := resultOf(calendar.Day, "active")
			c.follow(readOf(nthRecord(1), nthRecord(2)))
			c.finish(c.beginPage(active), read, 1)
			// One such read among good ones spoils a result.
			c.follower.fill(c.beginResult(days), []journal.Position{position(2), read, position(4)}, func() {})
			c.follow(readOf(nthRecord(3), nthRecord(4)))
			c.wantNoPage(active)
			c.wantNoResult(days)
		})
	}
}

func TestAFollowerRemembersOnlyItsLatestPositions(t *testing.T) {
	var f follower
	for n := range 5000 {
		f.moveTo(position(n))
		if !f.hasPassed(position(max(0, n-1000))) {
			t.Fatalf("at record %d it has forgotten the last thousand", n)
		}
	}
	if f.hasPassed(position(0)) {
		t.Errorf("it keeps all %d positions", len(f.passed))
	}
}

func TestUnfoldedUsersAreAddedToASheetUntilTheyAreFolded(t *testing.T) {
	for folded, want := range [][]uint32{{1, 2}, {2}, {}} {
		c := newCacheRig(t, 1<<20)
		c.follow(readOf(nthRecord(1, unfolded(adding("active", 1))), nthRecord(2, unfolded(adding("active", 2)), adding("active", 3))))
		c.follow(&journalRead{head: position(2), writeVersion: position(2).Tag, folded: position(folded).Offset})
		if got := c.finish(c.beginPage(sheetOf(active)), position(2)); !slices.Equal(got, want) {
			t.Errorf("with %d records folded, an empty sheet gains %v, want %v", folded, got, want)
		}
	}
}

func TestAJournalReadLacksRecordsOnlyIfUnfoldedOnesAreGone(t *testing.T) {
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
		n := journalRead{head: position(5), folded: position(test.folded).Offset, cursor: journalCursor{fromFoldMark: test.restarted}}
		for _, record := range test.records {
			n.records = append(n.records, nthRecord(record))
		}
		if got := n.lacksRecords(); got != test.want {
			t.Errorf("%s: got %t, want %t", name, got, test.want)
		}
	}
}

func TestAPageThatIsLoadedWhileTheJournalIsFollowedMissesNoChange(t *testing.T) {
	const count = 300
	c := newCacheRig(t, 1<<20)
	var all []uint32 // record n adds user n
	for n := 1; n <= count; n++ {
		all = append(all, uint32(n))
	}
	var logged atomic.Int64
	var queries sync.WaitGroup
	queries.Go(func() {
		for n := 1; n <= count; n++ {
			logged.Store(int64(n))
			c.follow(readOf(nthRecord(n, adding("active", uint32(n)))))
		}
	})
	for range 3 {
		queries.Go(func() {
			for range count {
				e := c.beginPage(active)
				n := int(logged.Load())
				c.finish(e, position(n), all[:n]...)
				c.cache.page(nil, active)
			}
		})
	}
	queries.Wait()
	c.wantPage(active, all...)
}
