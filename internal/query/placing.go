package query

import (
	"context"
	"slices"
	"time"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/buffer"
	"github.com/rollcall/rollcall/internal/ident"
	"github.com/rollcall/rollcall/internal/store"
)

// This file gives a reading's users their bits: those who are asked about, and those who are pending.

// placeUsers gives a bit to each of the scope's IDs, and to each pending name.
func (r *Reading) placeUsers(ctx context.Context, pending []buffer.Entry, scope Scope) error {
	var pendingNames []string
	for _, entry := range pending {
		pendingNames = slices.Grow(pendingNames, len(entry.Users.Names))
		for name := range entry.Users.Names {
			pendingNames = append(pendingNames, name)
		}
	}
	if err := r.readDictionary(ctx, pendingNames, scope); err != nil {
		return err
	}
	ids := scope.IDs
	if len(pendingNames) > 0 {
		ids = slices.Concat(ids, pendingNames)
	}
	bits := make([]bitpage.Bit, len(ids))
	if len(ids) > 0 {
		later, err := r.engine.store.Places(ctx, &r.dictionary, ids, bits)
		if err != nil {
			return err
		}
		if later != nil {
			r.stored.Use(*later)
			r.dictionary = *later
		}
	}
	r.placePendingNames(pendingNames, bits[len(scope.IDs):])
	if scope.IDs != nil {
		r.placeAsked(scope.IDs, bits[:len(scope.IDs)])
	}
	return nil
}

// readDictionary looks at the lanes of names in which the reading's events have pages.
func (r *Reading) readDictionary(ctx context.Context, pendingNames []string, scope Scope) error {
	lanes := bitpage.LaneSet(0)
	if r.attempt.look == nil { // a look has them all
		lanes = r.stored.Lanes() & scope.lanes()
	}
	if scope.keepsPages { // a set must know of later erases in the lanes of its pending names too
		lanes |= OnlyIDs(pendingNames).lanes()
	}
	dictionary, err := r.stored.Dictionary(ctx, lanes)
	if err != nil {
		return err
	}
	r.dictionary = *dictionary
	for i := range scope.pinned {
		if !dictionary.Confirms(&scope.pinned[i]) {
			_, _, err := r.engine.store.LookUp(ctx, nil, append(scope.pinned, *dictionary)...)
			return err
		}
	}
	return nil
}

// placePendingNames records the names' bits, and gives those that have none one in unassignedPage.
func (r *Reading) placePendingNames(names []string, bits []bitpage.Bit) {
	r.pendingNames, r.pendingBits = names, bits
	for i, name := range names {
		if bits[i] == store.NoPlace {
			r.unassigned = append(r.unassigned, name)
		}
	}
	if len(r.unassigned) == 0 {
		return
	}
	r.unassigned = sortedUnion(r.unassigned)
	for i, name := range names {
		if bits[i] == store.NoPlace {
			bits[i], _ = r.unassignedBit(name)
		}
	}
}

// unassignedBit returns the place of a name that has no ordinal, if it is pending.
func (r *Reading) unassignedBit(name string) (bit bitpage.Bit, isPending bool) {
	offset, isPending := slices.BinarySearch(r.unassigned, name)
	return bitpage.Bit{Page: unassignedPage, Offset: uint32(offset)}, isPending
}

// pendingPlaces returns the place of each pending name, or nil if there are none.
func (r *Reading) pendingPlaces() map[string]bitpage.Bit {
	if len(r.pendingNames) == 0 {
		return nil
	}
	places := make(map[string]bitpage.Bit, len(r.pendingNames))
	for i, name := range r.pendingNames {
		places[name] = r.pendingBits[i]
	}
	return places
}

// placeAsked keeps the bits. The names that are neither known nor pending share one that no bitmap has.
func (r *Reading) placeAsked(ids []string, bits []bitpage.Bit) {
	r.asked = bits
	if len(r.unassigned) == 0 {
		return
	}
	nowhere := bitpage.Bit{Page: unassignedPage, Offset: uint32(len(r.unassigned))}
	for i, id := range ids {
		if bits[i] != store.NoPlace {
			continue
		}
		var isPending bool
		if bits[i], isPending = r.unassignedBit(id); !isPending {
			bits[i] = nowhere
		}
	}
}

// onlyUsers returns the users who matter, or nil for everybody.
func (r *Reading) onlyUsers() bitpage.Pages {
	if r.asked != nil && r.only == nil {
		r.only = bitpage.Pages{}
		for _, user := range r.asked {
			r.only.Add(user)
		}
	}
	return r.only
}

// placePending sorts the undelivered marks into pages, under their event and under each pattern that selects it.
// The entries are those that placeUsers has had, oldest first.
func (r *Reading) placePending(entries []buffer.Entry) {
	if len(entries) == 0 {
		return
	}
	r.pending = map[string]map[bitpage.Page][]pendingMinute{}
	var patterns ident.Index[string]
	for _, selector := range r.groups.withSelectors(r.selectors) {
		if ident.IsPattern(selector) {
			patterns.Set(selector, selector)
		}
	}
	bits := r.pendingBits
	for _, entry := range entries {
		r.pendingMarks += entry.Users.Len()
		pages := bitpage.Split(entry.Users)
		for _, bit := range bits[:len(entry.Users.Names)] {
			pages.Add(bit)
		}
		bits = bits[len(entry.Users.Names):]
		marks := pendingMinute{minute: entry.Minute}
		if entry.Dated {
			marks.date = r.attempt.Calendar.DateAt(time.Unix(entry.Minute, 0))
		}
		r.addPending(entry.Event, marks, pages)
		for pattern := range patterns.Selecting(entry.Event) {
			r.addPending(pattern, marks, pages)
		}
	}
}

func (r *Reading) addPending(selector string, marks pendingMinute, pages bitpage.Pages) {
	if r.pending[selector] == nil {
		r.pending[selector] = map[bitpage.Page][]pendingMinute{}
	}
	for page, offsets := range pages {
		marks.offsets = offsets
		r.pending[selector][page] = append(r.pending[selector][page], marks)
	}
}
