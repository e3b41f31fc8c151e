package query

import (
	"context"
	"maps"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/store"
)

// mostChanged is up to how many users a change of groups names. Looking up more would cost more than it saves.
const mostChanged = idsAtOnce

// KnownGroups is what the last call of [Engine.FollowGroups] has found of a
// filter's groups. Only one call at a time may use it.
type KnownGroups struct {
	Filter Filter

	// masks has those of the pages that had one of their own, and is nil before the first call.
	masks map[bitpage.Page]knownMask
	// unassigned has the members without an ordinal, whose places mean nothing to a later call.
	unassigned []string
	// versions are those of the dictionary in which the ordinals mean the members' names.
	versions store.LatestVersions
}

// Passage says who passes a filter, and for whom that may be news.
type Passage struct {
	// Passes has an answer for each ID.
	Passes   []bool
	Warnings []Warning
	// Changed has at least those whose answer differs from that at the time of the call before.
	Changed []string
	// AnyMayHaveChanged takes its place if they are too many, or their names or the earlier masks are gone.
	AnyMayHaveChanged bool
}

// FollowGroups is [Engine.Passing] for a caller who keeps the answers, and so must learn which no longer hold.
// After an error the known groups are as they were.
func (e *Engine) FollowGroups(ctx context.Context, known *KnownGroups, ids []string) (Passage, error) {
	var next KnownGroups
	attempts := 0
	passage, err := Run(ctx, e, known.Filter, func(attempt *Attempt) (Passage, error) {
		attempts++
		trustOrdinals := attempts == 1 // a second attempt may be due to the dictionary
		var scope Scope                // the masks of all pages are needed, and not only those of the IDs
		if trustOrdinals && known.versions != (store.LatestVersions{}) {
			scope.pinned = []store.Dictionary{known.versions.Dictionary()}
		}
		r, err := attempt.Read(ctx, nil, scope)
		if err != nil {
			return Passage{}, err
		}

		next = r.knownGroups()
		passage := Passage{AnyMayHaveChanged: !trustOrdinals}
		passage.Passes, err = r.passesEach(ctx, ids)
		if err != nil {
			return Passage{}, err
		}
		if trustOrdinals && known.masks != nil {
			passage.Changed, passage.AnyMayHaveChanged, err = r.changedUsers(ctx, known, &next)
			if err != nil {
				return Passage{}, err
			}
		}
		coverage, err := r.Coverage(ctx, calendar.Span{})
		passage.Warnings = coverage.Warnings
		return passage, err
	})
	if err == nil {
		*known = next
	}
	return passage, err
}

// passesEach is [Reading.Passes] for IDs that are not the scope's.
func (r *Reading) passesEach(ctx context.Context, ids []string) ([]bool, error) {
	// After an erase the places may be those of a later dictionary. They differ
	// only for the erased, who are then rightly in no group, and for later names.
	bits := make([]bitpage.Bit, len(ids))
	if _, err := r.engine.store.Places(ctx, &r.dictionary, ids, bits); err != nil {
		return nil, err
	}
	passes := make([]bool, len(ids))
	for i, user := range bits {
		if pending, isUnassigned := r.unassignedBit(ids[i]); isUnassigned {
			user = pending
		} else if user == store.NoPlace {
			user.Offset = uint32(len(r.unassigned)) // which no mask has
		}
		passes[i] = r.Mask(user.Page).Passes(user.Offset)
	}
	return passes, nil
}

func (r *Reading) knownGroups() KnownGroups {
	known := KnownGroups{
		Filter: r.attempt.filter, masks: map[bitpage.Page]knownMask{},
		unassigned: r.unassigned, versions: r.dictionary.LatestVersions(),
	}
	for page, mask := range r.groups.masks {
		if page != unassignedPage {
			known.masks[page] = knownMaskOf(mask)
		}
	}
	return known
}

// changedPages returns those who pass only one of the reading's masks and some earlier ones, unless those are gone.
func (r *Reading) changedPages(before map[bitpage.Page]knownMask) (changed bitpage.Pages, areKnown bool) {
	changed = bitpage.Pages{}
	for page, mask := range r.groups.masks {
		if _, hadMask := before[page]; !hadMask && page != unassignedPage {
			changed[page] = mask.users()
		}
	}
	for page, known := range before {
		mask := r.Mask(page)
		if mask.fingerprint() == known.fingerprint {
			continue
		}
		earlier, isThere := known.mask()
		if !isThere {
			return nil, false
		}
		changed[page] = roaring.Xor(mask.users(), earlier.users())
	}
	maps.DeleteFunc(changed, func(_ bitpage.Page, users *roaring.Bitmap) bool { return users.IsEmpty() })
	return changed, true
}

// changedUsers returns those whom only one of two sets of masks has, or else reports that it cannot name them.
func (r *Reading) changedUsers(ctx context.Context, before, after *KnownGroups) (ids []string, areUnknown bool, err error) {
	changed, areKnown := r.changedPages(before.masks)
	if !areKnown {
		return nil, true, nil
	}
	count := countUsers(changed)
	if count+len(before.unassigned)+len(after.unassigned) > mostChanged {
		return nil, true, nil
	}

	if count > 0 {
		directory := r.directory()
		for user, err := range directory.users(ctx, changed, idsAtOnce) {
			if err != nil {
				return nil, false, err
			}
			ids = append(ids, user.id)
		}
	}
	if len(ids) < count { // an erased user may be back already, under another ordinal
		return nil, true, nil
	}
	return sortedUnion(ids, before.unassigned, after.unassigned), false, nil
}
