package read

import (
	"cmp"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/store"
	"github.com/rollcall/rollcall/internal/store/journal"
)

// follower keeps the caches up to date with one lane's journal. It is safe for concurrent use.
// It calls the caches while it holds its lock, and they never call it.
type follower struct {
	lane     bitpage.Lane
	cache    *cache
	registry *store.RegistryCache

	// generation counts the times that the follower has started from the fold mark: once at first, and again whenever
	// it has lost its place to trimming or a failover. It changes under the lock, before anything else does.
	generation atomic.Uint64

	mu sync.Mutex
	at journal.Position
	// passed is the latest positions, oldest first.
	passed []journal.Position
	// unloggedWrite is the lane's write version as last seen, if no record stands for it.
	unloggedWrite string
	// folded is the fold mark, and unfolded has every unfolded change past it, even of events that are not cached.
	folded   int64
	unfolded unfoldedChanges
	// unconfirmed is the entries that were read ahead of the follower.
	unconfirmed []unconfirmedEntry
	// lastBuckets is those of the last change, which most of the next ones share.
	lastBuckets *[len(calendar.Tiers)]calendar.Bucket
}

// unconfirmedEntry is an entry, and where the journal stood at those of its reads that the follower has yet to come to.
type unconfirmedEntry struct {
	entry *cacheEntry
	heads []journal.Position
}

// cursor returns where to read the journal from.
func (f *follower) cursor() journalCursor {
	f.mu.Lock()
	defer f.mu.Unlock()
	generation := f.generation.Load()
	return journalCursor{lane: f.lane, generation: generation, at: f.at, folded: f.folded, fromFoldMark: generation == 0}
}

// follow takes in a read of the journal, and returns the follower's offset and generation after it.
// Concurrent queries may deliver reads twice or out of order. One that does not join on is ignored,
// and gives an offset of -1 and a generation of 0.
func (f *follower) follow(read *journalRead, cal calendar.Calendar) (offset int64, generation uint64) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if !f.continuesWith(read) {
		if !read.cursor.fromFoldMark {
			return -1, 0
		}
		f.restartAt(read.start())
	}
	for _, record := range read.records {
		if record.To.Offset > f.at.Offset {
			f.applyRecord(record, cal, max(f.folded, read.folded))
		}
	}
	f.checkWriteVersion(read.writeVersion, read.head)
	f.forgetFolded(read.folded)
	waiting := f.unconfirmed
	f.unconfirmed = nil
	for _, unconfirmed := range waiting {
		f.tryToConfirm(unconfirmed)
	}
	return f.at.Offset, f.generation.Load()
}

// pageLoad is a page that a query is fetching.
type pageLoad struct {
	entry *cacheEntry
	// Either users or sheet is the entry's content.
	users *cachedUsers
	sheet *cachedSheet
	// known is the cache's earlier copy.
	known store.PageCopy
	// minFolded is the fold mark that a sheet or a summary needs, since it is given only the unfolded users past it.
	minFolded int64
}

// beginPage prepares the cache for a page that is about to be fetched. Its entry must then be filled or abandoned.
func (f *follower) beginPage(ref store.Ref, keep bool, expires time.Time) pageLoad {
	f.mu.Lock()
	defer f.mu.Unlock()
	if !ref.Sheet {
		load := pageLoad{users: &cachedUsers{}}
		if ref.IsSummary() { // it stands for sheets too
			var unfolded bitpage.GrowingSheet
			f.unfolded.addTo(&unfolded, ref)
			for _, users := range unfolded.Sheet().AppendUsers(nil, ref.Event) {
				load.users.add(users)
			}
			load.minFolded = f.folded
		}
		load.entry = f.cache.beginPage(ref, load.users, keep, expires)
		load.known = load.users.base
		return load
	}
	sheet := &cachedSheet{}
	f.unfolded.addTo(&sheet.users, ref)
	entry := f.cache.beginPage(ref, sheet, keep, expires)
	return pageLoad{entry: entry, sheet: sheet, known: store.CopyOfSheet(sheet.users.Stored()), minFolded: f.folded}
}

// fillPage gives the cache a page that was fetched while the journal stood at head, and returns all its users.
func (f *follower) fillPage(load pageLoad, fetched store.PageCopy, head journal.Position) (users bitpage.Parts) {
	f.fill(load.entry, []journal.Position{head}, func() {
		load.users.base = fetched
		load.users.settle()
		users = load.users.handOut(nil)
	})
	return users
}

// fillSheet is fillPage for a sheet.
func (f *follower) fillSheet(load pageLoad, fetched bitpage.Sheet, head journal.Position) (users bitpage.Sheet) {
	f.fill(load.entry, []journal.Position{head}, func() {
		load.sheet.users.SetStored(fetched)
		load.sheet.settle()
		users = load.sheet.users.Sheet()
	})
	return users
}

// fill is [cache.fill] for an entry that was read while the journal stood at the given positions. The entry is served
// once the follower has passed them all. If it passes by one, that read saw what a failover has undone.
func (f *follower) fill(e *cacheEntry, heads []journal.Position, set func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.cache.fill(e, set)
	if f.cache.mayServe(e) {
		f.tryToConfirm(unconfirmedEntry{entry: e, heads: slices.Clone(heads)})
	}
}

// noteFetch takes in the lane's state at a fetch. It may show a write without a record, which no read of the journal will.
func (f *follower) noteFetch(lane *store.LaneAtRead) {
	if lane.WriteVersion == lane.Head.Tag || f.generation.Load() == 0 {
		return
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.checkWriteVersion(lane.WriteVersion, lane.Head)
}

// The methods below need the lock to be held.

// continuesWith reports whether a read is of the journal that has been followed so far.
// A read from the fold mark lacks the records before it, which is no loss only if they have all been seen.
func (f *follower) continuesWith(read *journalRead) bool {
	if read.cursor.isUndone && read.cursor.generation == f.generation.Load() {
		return false
	}
	forks := func(r journal.Record) bool { return r.From.Offset < f.at.Offset && !f.hasPassed(r.To) }
	return f.hasPassed(read.start()) && !slices.ContainsFunc(read.records, forks)
}

func (f *follower) restartAt(start journal.Position) {
	f.generation.Add(1)
	f.noteGap()
	f.passed = nil
	f.unloggedWrite = ""
	f.folded = 0
	f.unfolded = unfoldedChanges{}
	f.unconfirmed = nil
	f.moveTo(start)
}

// noteGap tells the registry first, so that a result which is begun after the gap fails checkRegistry.
func (f *follower) noteGap() {
	f.registry.NoteGap()
	f.cache.noteGap(f.lane)
}

func (f *follower) applyRecord(record journal.Record, cal calendar.Calendar, folded int64) {
	if record.Unlisted || record.From != f.at {
		f.noteGap()
	}
	for _, change := range record.Changes {
		if f.lastBuckets == nil || f.lastBuckets[calendar.Minute].Start != change.Minute {
			f.lastBuckets = new(cal.Buckets(change.Minute))
		}
		dated := datedChange{Change: change, buckets: f.lastBuckets}
		// The registry comes first. A result that is begun too late for the change then finds that the registry has grown.
		f.registry.NoteChange(change, dated.buckets[calendar.Day].Date)
		f.cache.apply(dated)
		if change.Unfolded && record.To.Offset > folded {
			f.unfolded.add(&change, record.To.Offset)
		}
	}
	f.moveTo(record.To)
}

func (f *follower) moveTo(position journal.Position) {
	const remembered = 1024
	if len(f.passed) == 2*remembered {
		f.passed = slices.Delete(f.passed, 0, remembered)
	}
	f.passed = append(f.passed, position)
	f.at = position
}

func (f *follower) hasPassed(position journal.Position) bool {
	byOffset := func(a, b journal.Position) int { return cmp.Compare(a.Offset, b.Offset) }
	i, found := slices.BinarySearchFunc(f.passed, position, byOffset)
	return found && f.passed[i] == position
}

// tryToConfirm checks the entry's reads that the follower has come to, and keeps the entry waiting if there are others.
func (f *follower) tryToConfirm(u unconfirmedEntry) {
	isReached := func(head journal.Position) bool { return head.Offset <= f.at.Offset }
	for _, head := range u.heads {
		if isReached(head) && !f.hasPassed(head) {
			f.cache.distrust(u.entry)
			return
		}
	}
	u.heads = slices.DeleteFunc(u.heads, isReached)
	if len(u.heads) == 0 {
		f.cache.confirm(u.entry)
	} else if f.cache.mayServe(u.entry) {
		f.unconfirmed = append(f.unconfirmed, u)
	}
}

// checkWriteVersion notes a gap when a write without a record appears, and again when it goes:
// a failover can take it back and leave the journal's position as it was.
func (f *follower) checkWriteVersion(version string, head journal.Position) {
	unlogged := version
	if version == head.Tag {
		unlogged = ""
	}
	if unlogged != f.unloggedWrite {
		f.unloggedWrite = unlogged
		f.noteGap()
	}
}

// forgetFolded drops the unfolded changes up to a new fold mark.
func (f *follower) forgetFolded(folded int64) {
	if folded <= f.folded {
		return
	}
	f.folded = folded
	f.unfolded.dropUpTo(folded)
}
