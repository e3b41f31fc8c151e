package upkeep

import (
	"context"
	"time"

	"go.uber.org/zap"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/redisrun"
	"github.com/rollcall/rollcall/internal/store"
	"github.com/rollcall/rollcall/internal/store/journal"
)

// fold is one attempt to move a claim's unfolded users into sheets. lua/fold.lua has its rules.
type fold struct {
	*Keeper
	claim
	found   *store.Metadata
	session *store.Session
	end     journal.Position

	busy   []string
	parked []journal.Change
	damage error
}

// addition is what a fold adds to one sheet.
type addition struct {
	store.Ref
	ttl   time.Duration
	users map[string]bitpage.Offsets // by event
}

func (f *fold) run(ctx context.Context) error {
	// The survey came before the claim, whose erase stamp may stand for a later retention.
	if err := f.CheckKeepPolicy(ctx, f.found, f.lane, f.keepRevision); err != nil {
		f.Follow(f.found)
		return err
	}
	if err := f.findEnd(ctx); err != nil {
		return err
	}
	additions := map[*store.StoredPage]*addition{}
	var sheets []*store.StoredPage
	for _, a := range f.additions() {
		sheet := store.NewStoredPage(a.Ref, store.Want{})
		sheets, additions[sheet] = append(sheets, sheet), a
	}
	err := f.Store.FetchEach(ctx, sheets, func(sheets []*store.StoredPage) error { return f.write(ctx, sheets, additions) })
	if err != nil {
		return err
	}
	var calls []redisrun.Call
	for some := range redisrun.Split(f.busy, func(member string) redisrun.Load { return redisrun.Load{Args: 1, Bytes: len(member), Commands: 2} }) {
		calls = append(calls, f.step("busy", redisrun.AppendPointers(nil, some)...))
	}
	for changes := range journal.Bodies(f.parked, redisrun.ScriptBytes) {
		calls = append(calls, f.step("park", changes, store.NewToken(), f.found.Policy.JournalTTL()))
	}
	return f.Redis.RunAll(ctx, append(calls, f.step("finish")))
}

// findEnd also records the loss of any unfolded record, before the fold mark hides it.
func (f *fold) findEnd(ctx context.Context) error {
	f.end = journal.Position{Offset: f.folded}
	lost := len(f.records) == 0
	for _, record := range f.records {
		lost, f.end = lost || record.From.Offset != f.end.Offset, record.To
	}
	if len(f.records) == 0 {
		f.end = journal.Position{Offset: f.head, Tag: f.last}
	}
	if !lost {
		return nil
	}
	f.Log.Error("the journal has lost marks that were not folded yet", zap.String("key", f.Keys.Journal(f.lane)))
	return f.NoteLoss(ctx, f.found.Meta.Epoch, f.Now().Unix())
}

// additions leaves out the tiers that have expired, and the users who are being erased.
func (f *fold) additions() (all []*addition) {
	type sheetKey struct {
		page   bitpage.Page
		bucket calendar.Bucket
		slot   uint8
	}
	bySheet, bucketsOf := map[sheetKey]*addition{}, map[int64][len(calendar.Tiers)]calendar.Bucket{}
	// By the slower clock, so that a machine with a wrong date drops nobody's marks.
	now := f.SlowerClock(*f.found)
	for _, record := range f.records {
		for _, change := range record.Changes {
			if erasing := f.erasing[change.Page]; erasing != nil {
				change.Users = change.Users.Except(erasing)
			}
			if !change.Unfolded || change.Users == "" {
				continue
			}
			if _, known := bucketsOf[change.Minute]; !known {
				bucketsOf[change.Minute] = f.found.Policy.Calendar.Buckets(change.Minute)
			}
			for _, bucket := range bucketsOf[change.Minute] {
				key, ttl := sheetKey{change.Page, bucket, bitpage.SlotOf(change.Event)}, f.found.Policy.Calendar.TTL(bucket, now)
				if !change.Tiers.Has(bucket.Tier) || ttl <= 0 {
					continue
				}
				if bySheet[key] == nil {
					bySheet[key] = &addition{store.Ref{Event: change.Event, Page: change.Page, Bucket: bucket, Sheet: true}, ttl, map[string]bitpage.Offsets{}}
					all = append(all, bySheet[key])
				}
				users := bySheet[key].users
				users[change.Event] = users[change.Event].Or(change.Users)
			}
		}
	}
	return all
}

func (f *fold) write(ctx context.Context, sheets []*store.StoredPage, additions map[*store.StoredPage]*addition) error {
	var swaps []swap
	for _, sheet := range sheets {
		a := additions[sheet]
		switch {
		case redisrun.StopsWork(sheet.Err):
			return sheet.Err
		case sheet.Err != nil:
			f.park(ctx, sheet, a)
		default: // even one that has all the users is checked, since a failover may take them out again
			swaps = append(swaps, swap{sheet, f.merge(sheet, a)})
		}
	}
	var calls []redisrun.Call
	for some := range redisrun.Split(swaps, swap.load) {
		c := f.step("sheets")
		for _, s := range some {
			c.Keys = append(c.Keys, f.Keys.Packed(s.At))
			c.Args = append(c.Args, s.Header(), s.value, int64(additions[s.StoredPage].ttl/time.Second)+1)
		}
		calls = append(calls, c)
	}
	return f.Redis.RunAll(ctx, calls)
}

// merge returns the sheet's new value, or nil if it has all the users. It notes the pages that are busy.
func (f *fold) merge(sheet *store.StoredPage, a *addition) []byte {
	value, entries := sheet.AddingByEvent(a.users)
	for event := range a.users {
		if a.Bucket.Tier == calendar.Day && entries[event].Len() >= bitpage.BusyUsers {
			f.busy = append(f.busy, store.Ref{Event: event, Page: a.Page, Bucket: a.Bucket}.Member())
		}
	}
	return value
}

// park keeps a damaged sheet's users in the journal, behind the records that this fold can finish.
func (f *fold) park(ctx context.Context, sheet *store.StoredPage, a *addition) {
	f.damage = sheet.Err
	_ = f.NoteLoss(ctx, f.found.Meta.Epoch, f.LossOf(a.Bucket)) // or else the next fold does
	f.merge(sheet, a)                                           // so that a busy page stops adding to them
	for event, users := range a.users {
		f.parked = append(f.parked, journal.Change{Event: event, Page: a.Page, Minute: a.Bucket.Start, Tiers: journal.TierSet(a.Bucket.Tier), Users: users, Unfolded: true})
	}
}

// step returns the call of the fold's next script.
func (f *fold) step(name string, args ...any) redisrun.Call {
	keys := []string{f.Keys.Journal(f.lane), f.Keys.Busy(f.lane)}
	isFirst := f.session.Receipt == 0
	c := f.session.Call(foldScript, keys, f.folded, f.end.Offset, f.end.Tag, isFirst, name)
	c.Args = append(c.Args, args...)
	// The next script requires this one, even if both go in one round trip.
	f.session.Receipt++
	return c
}
