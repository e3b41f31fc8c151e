package buffer

import (
	"slices"
)

// Seal returns every undelivered mark. Later marks go to new drafts.
func (b *Buffer) Seal() []Entry {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.seal()
}

// SealAndReset is Seal, and also drops the filters, so that no later mark is skipped as a repeat.
func (b *Buffer) SealAndReset() []Entry {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.dropFilters()
	return b.seal()
}

func (b *Buffer) seal() []Entry {
	b.seals++
	for _, event := range b.drafting {
		for _, draft := range event.drafts {
			draft.settle()
			draft.entry.Seal = b.seals
			b.sealed = append(b.sealed, draft.entry)
			b.sealedLoad.add(draft.load)
		}
		event.drafts = nil
		event.current = nil
	}
	b.drafting = nil
	b.draftLoad = Amount{}
	return slices.Clip(b.sealed)
}

// Replace puts rest in the place of sealed, which Seal or Held returned since
// the last Replace. Leave out of rest only what Redis has acknowledged or
// what has been counted as lost: until then, the sealed copy is what keeps
// those users in query results.
func (b *Buffer) Replace(sealed, rest []Entry) {
	before, after := Weigh(sealed), Weigh(rest)
	b.mu.Lock()
	defer b.mu.Unlock()
	b.sealed = slices.Concat(rest, b.sealed[len(sealed):])
	b.sealedLoad.subtract(before)
	b.sealedLoad.add(after)
	// An episode ends only at half the limit, so that a buffer that hovers at the limit counts one.
	b.full = b.full && b.bytes() > b.maxBytes/2
}

// Hold adds marks that were accepted earlier, whatever the byte limit says,
// as a sealing of their own. It returns that sealing's number.
func (b *Buffer) Hold(entries []Entry) uint64 {
	load := Weigh(entries)
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, tail := range b.tails {
		tail.lacksMarks = true
	}
	b.seals++
	for _, entry := range entries {
		entry.Seal = b.seals
		b.sealed = append(b.sealed, entry)
	}
	b.sealedLoad.add(load)
	return b.seals
}

// Held returns the sealed marks that are not yet delivered.
func (b *Buffer) Held() []Entry {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Clip(b.sealed)
}
