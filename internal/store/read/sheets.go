package read

import (
	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/store"
)

// cachedSheet is the content of a sheet: all its events' users, still encoded, with the journal's unfolded ones.
// Every event of its slot and every pattern reads this one copy.
type cachedSheet struct {
	users bitpage.GrowingSheet
}

func (s *cachedSheet) apply(change datedChange) (grown int64, ok bool) {
	const spareBytes = 64 << 10
	sorted, added := s.users.Bytes()
	if change.Users == "" || added > sorted+spareBytes { // nobody reads it, and reading it again is as cheap
		return 0, false
	}
	before := s.bytes()
	s.users.Add(change.Event, change.Users)
	return s.bytes() - before, true
}

// settle sorts the added users in once they are many. Each read goes through them all, whereas sorting copies the sheet.
func (s *cachedSheet) settle() bool {
	const fewBytes = 1 << 10
	sorted, added := s.users.Bytes()
	if added <= fewBytes+sorted/16 {
		return false
	}
	s.users.Compact()
	return true
}

func (s *cachedSheet) inherit(known content) { s.users.SetStored(known.(*cachedSheet).users.Stored()) }
func (s *cachedSheet) forgetChanges()        { s.users.Reset() }

func (s *cachedSheet) bytes() int64 {
	sorted, added := s.users.Bytes()
	return int64(sorted + added)
}

// takeSheets appends to sheets those of the refs that the cache has as current sheets.
// It moves the other refs to the front, and returns them too.
func (c *cache) takeSheets(sheets []bitpage.Sheet, refs []store.Ref) (_ []bitpage.Sheet, missing []store.Ref) {
	c.mu.Lock()
	defer c.mu.Unlock()
	missing = refs[:0]
	for _, ref := range refs {
		var e *cacheEntry
		if ref.Sheet {
			e, _ = c.pages.Get(keyOf(ref))
		}
		if c.prepare(e) {
			sheets = append(sheets, e.content.(*cachedSheet).users.Sheet())
		} else {
			missing = append(missing, ref)
		}
	}
	return sheets, missing
}

// sheet returns a sheet, if the cache has it and it is current.
func (c *cache) sheet(ref store.Ref) (sheet bitpage.Sheet, found bool) {
	var one [1]bitpage.Sheet
	_, missing := c.takeSheets(one[:0], []store.Ref{ref})
	return one[0], len(missing) == 0
}
