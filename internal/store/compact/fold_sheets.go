package compact

import (
	"context"
	_ "embed"
	"iter"
	"time"

	"go.uber.org/zap"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/redisrun"
	"github.com/rollcall/rollcall/internal/store"
	"github.com/rollcall/rollcall/internal/store/journal"
)

var (
	//go:embed lua/fold.lua
	foldLua string

	foldScript = store.NewScript(store.JournalLua, store.ExpiryLua, store.SessionLua, store.LeaseLua, store.RewriteLua, foldLua)
)

// fold is one attempt to move the unfolded users of a claim into sheets. If anything else changes the lane meanwhile,
// it fails with [redisrun.Stale] and leaves the fold mark where it was. lua/fold.lua has the checks.
type fold struct {
	store   *store.Store
	found   *store.Metadata
	claim   recordClaim
	session *store.Session

	// end is where the fold mark goes.
	end       journal.Position
	additions map[store.Ref]*sheetAddition
	// busy is the members to add to the lane's list of busy pages.
	busy []string
	// parked is the users of damaged sheets, who go back into the journal.
	parked []journal.Change
	// damage is the error of one such sheet.
	damage error
	// openBytes is the size of the fold's sheets of open buckets, which the next fold is likely to rewrite.
	openBytes int
}

// sheetAddition is what a fold adds to one sheet.
type sheetAddition struct {
	ttl     time.Duration
	byEvent map[string]bitpage.Offsets
}

func newFold(s *store.Store, found *store.Metadata, claim recordClaim) *fold {
	const receiptTTL = 10 * time.Minute // far longer than any pause between two scripts
	session := s.NewSession(claim.lane, store.NewToken(), receiptTTL)
	// The claimed records may list users whom a later erase takes out of the sheets. The fold must not put them back.
	session.SetGuards(store.GuardEraseVersion(claim.eraseVersion))
	return &fold{store: s, found: found, claim: claim, session: session}
}

func (f *fold) run(ctx context.Context) error {
	// The meta was read before the claim, so the claim's erase version may stand for a later retention.
	if err := f.store.CheckKeepPolicy(ctx, f.found, f.claim.lane, f.claim.keepRevision); err != nil {
		f.store.Follow(f.found)
		return err
	}
	if err := f.findEnd(ctx); err != nil {
		return err
	}
	_, err := f.store.Rewrite(ctx, f.gatherAdditions(), store.Rewrite{
		Edit:     f.addToSheets,
		NewCall:  func(bitpage.Lane) redisrun.Call { return f.nextCall("sheets") },
		Session:  f.session,
		Attempts: 1, // the script answers a conflict with Stale, and the whole fold starts again
	})
	if err != nil {
		return err
	}
	return f.finish(ctx)
}

// findEnd sets f.end. If unfolded records are missing, it records that loss before the fold mark hides it.
func (f *fold) findEnd(ctx context.Context) error {
	hasGap := false
	f.end = journal.Position{Offset: f.claim.folded}
	for _, record := range f.claim.records {
		hasGap = hasGap || record.From.Offset != f.end.Offset
		f.end = record.To
	}
	if len(f.claim.records) == 0 {
		hasGap = true
		f.end = journal.Position{Offset: f.claim.head, Tag: f.claim.headTag}
	}
	if !hasGap {
		return nil
	}
	f.store.Log.Error("the journal has lost marks that were not folded yet",
		zap.String("key", f.store.Keys.Journal(f.claim.lane)))
	return f.store.NoteLoss(ctx, f.found.Meta.Epoch, f.store.Now().Unix())
}

// gatherAdditions sets f.additions, and returns their sheets to fetch.
// It leaves out the buckets that have expired, and the users who are being erased.
func (f *fold) gatherAdditions() (sheets []*store.StoredPage) {
	type sheetKey struct {
		page   bitpage.Page
		bucket calendar.Bucket
		slot   uint8
	}
	bySheet := map[sheetKey]*sheetAddition{}
	bucketsByMinute := map[int64][len(calendar.Tiers)]calendar.Bucket{}
	cal := f.found.Policy.Calendar
	now := f.store.SlowerClock(*f.found) // so that a machine with a wrong date drops nobody's marks

	f.additions = map[store.Ref]*sheetAddition{}
	for change := range f.unfoldedChanges() {
		buckets, isKnown := bucketsByMinute[change.Minute]
		if !isKnown {
			buckets = cal.Buckets(change.Minute)
			bucketsByMinute[change.Minute] = buckets
		}
		for _, bucket := range buckets {
			ttl := cal.TTL(bucket, now)
			if !change.Tiers.Has(bucket.Tier) || ttl <= 0 {
				continue
			}
			key := sheetKey{page: change.Page, bucket: bucket, slot: bitpage.SlotOf(change.Event)}
			addition := bySheet[key]
			if addition == nil {
				addition = &sheetAddition{ttl: ttl, byEvent: map[string]bitpage.Offsets{}}
				ref := store.Ref{Event: change.Event, Page: change.Page, Bucket: bucket, Sheet: true}
				bySheet[key] = addition
				f.additions[ref] = addition
				sheets = append(sheets, store.NewStoredPage(ref, store.Want{}))
			}
			addition.byEvent[change.Event] = addition.byEvent[change.Event].Or(change.Users)
		}
	}
	return sheets
}

// unfoldedChanges yields the claim's changes that belong in sheets, without the users who are being erased.
func (f *fold) unfoldedChanges() iter.Seq[journal.Change] {
	return func(yield func(journal.Change) bool) {
		for _, record := range f.claim.records {
			for _, change := range record.Changes {
				if erasing := f.claim.erasing[change.Page]; erasing != nil {
					change.Users = change.Users.Except(erasing)
				}
				if change.Unfolded && change.Users != "" && !yield(change) {
					return
				}
			}
		}
	}
}

func (f *fold) addToSheets(ctx context.Context, sheets []*store.StoredPage) ([]store.Replacement, error) {
	now := f.store.Now().Unix()
	var replacements []store.Replacement
	for _, sheet := range sheets {
		addition := f.additions[sheet.Ref]
		value, entries := sheet.AddingByEvent(addition.byEvent)
		// This goes for a damaged sheet too, so that writers stop parking the users of a busy page.
		f.noteBusyPages(sheet.Ref, addition, entries)
		if sheet.Err != nil {
			f.park(ctx, sheet, addition)
			continue
		}
		if sheet.Ref.Bucket.RunsAnywhere(now) {
			f.openBytes += bytesToWrite(entries)
		}
		// Even a sheet that has all the users is checked, since a failover may take them out again.
		replacements = append(replacements, store.Replacement{
			Page:  sheet,
			Value: value,
			Args:  []any{int64(addition.ttl/time.Second) + 1},
			Load:  redisrun.Load{Commands: 4},
		})
	}
	return replacements, nil
}

// bytesToWrite is about what Redis passes on for a sheet with these entries.
func bytesToWrite(entries map[string]bitpage.Offsets) int {
	const commandBytes, entryBytes = 120, 6 // with the key and the TTL; without the users
	bytes := commandBytes
	for _, users := range entries {
		bytes += entryBytes + len(users)
	}
	return bytes
}

// noteBusyPages finds the added events that have enough users in a day's sheet to get keys of their own.
func (f *fold) noteBusyPages(sheet store.Ref, addition *sheetAddition, entries map[string]bitpage.Offsets) {
	if sheet.Bucket.Tier != calendar.Day {
		return
	}
	for event := range addition.byEvent {
		if entries[event].Len() >= bitpage.BusyUsers {
			f.busy = append(f.busy, store.Ref{Event: event, Page: sheet.Page, Bucket: sheet.Bucket}.Member())
		}
	}
}

// park keeps the users whom a damaged sheet cannot take. They are appended to the
// journal again, for that bucket alone, so that the fold mark can pass all the others.
func (f *fold) park(ctx context.Context, sheet *store.StoredPage, addition *sheetAddition) {
	bucket := sheet.Ref.Bucket
	f.damage = sheet.Err
	_ = f.store.NoteLoss(ctx, f.found.Meta.Epoch, f.store.LossOf(bucket)) // if this fails, the next fold notes it
	for event, users := range addition.byEvent {
		f.parked = append(f.parked, journal.Change{
			Event:    event,
			Page:     sheet.Ref.Page,
			Minute:   bucket.Start,
			Tiers:    journal.TierSet(bucket.Tier),
			Users:    users,
			Unfolded: true,
		})
	}
}

// finish lists the busy pages, appends the parked users, and moves the fold mark.
func (f *fold) finish(ctx context.Context) error {
	busyLoad := func(member string) redisrun.Load { return redisrun.Load{Args: 1, Bytes: len(member), Commands: 2} }
	var calls []redisrun.Call
	for members := range redisrun.Split(f.busy, busyLoad) {
		calls = append(calls, f.nextCall("busy", redisrun.AppendPointers(nil, members)...))
	}
	for changes := range journal.Bodies(f.parked, redisrun.ScriptBytes) {
		calls = append(calls, f.nextCall("park", changes, store.NewToken(), f.found.Policy.JournalTTL()))
	}
	foldedAt := f.claim.claimedAt
	if len(f.parked) > 0 || f.end.Offset < f.claim.head {
		foldedAt = 0 // older users still wait, so the lane stays due
	}
	calls = append(calls, f.nextCall("finish", foldedAt, f.openBytes))
	return f.store.Redis.RunAll(ctx, calls)
}

// nextCall returns the call of the fold's next script, which is one step of lua/fold.lua.
func (f *fold) nextCall(step string, args ...any) redisrun.Call {
	keys := []string{f.store.Keys.Journal(f.claim.lane), f.store.Keys.Busy(f.claim.lane)}
	isFirst := f.session.Receipt == 0
	call := f.session.Call(foldScript, keys, f.claim.folded, f.end.Offset, f.end.Tag, isFirst, step)
	call.Args = append(call.Args, args...)
	// The script after this one requires it, even if both go in one round trip.
	f.session.Receipt++
	return call
}
