package upkeep

import (
	"cmp"
	"context"
	_ "embed"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/redisrun"
	"github.com/rollcall/rollcall/internal/store"
	"github.com/rollcall/rollcall/internal/store/journal"
)

var (
	//go:embed lua/claim_records.lua
	claimRecordsLua string
	//go:embed lua/fold.lua
	foldLua string

	claimRecordsScript = store.NewScript(store.JournalLua, claimRecordsLua)
	foldScript         = store.NewScript(store.JournalLua, store.ExpiryLua, store.SessionLua, foldLua)
)

// claim is the oldest unfolded records of a lane, and the lane as it was when they were read.
type claim struct {
	lane         bitpage.Lane
	head, folded int64
	last, erased string
	keepRevision int64
	erasing      bitpage.Pages
	granted      bool
	records      []journal.Record
	err          error
}

// FoldOwn folds the lanes that this process has left unfolded users in since the last time.
func (k *Keeper) FoldOwn(ctx context.Context) error {
	lanes := k.Appended.Swap(0)
	if lanes == 0 {
		return nil
	}
	err := k.foldLanes(ctx, bitpage.LaneSet(lanes), false)
	if err != nil {
		k.Appended.Or(lanes)
	}
	return err
}

// FoldAll folds every lane, also for processes that have ended.
func (k *Keeper) FoldAll(ctx context.Context) error {
	return k.foldLanes(ctx, bitpage.AllLanes, false)
}

// Fold folds all that the lanes have logged so far, whoever holds the lease.
func (k *Keeper) Fold(ctx context.Context, lanes bitpage.LaneSet) error {
	return k.foldLanes(ctx, lanes, true)
}

func (k *Keeper) foldLanes(ctx context.Context, lanes bitpage.LaneSet, urgent bool) error {
	found, err := k.ReadMetadata(ctx)
	if err != nil {
		return err
	}
	if lanes == bitpage.AllLanes && !urgent {
		lanes = found.Meta.UsedLanes()
	}
	for _, c := range k.claimRecords(ctx, lanes, urgent) {
		if redisrun.StopsWork(err) && !redisrun.CauseOf(err).Answered() && !k.Redis.Sharded() {
			break // each further lane could cost a timeout
		}
		err = redisrun.Worst(err, k.foldLane(ctx, &found, c, urgent))
	}
	return err
}

// foldLane goes on until the fold mark has passed the head of the first claim.
// Unless it is urgent, it gives way to any other process that folds or erases.
func (k *Keeper) foldLane(ctx context.Context, found *store.Metadata, c claim, urgent bool) (damage error) {
	goal := c.head
	for conflicts := 0; c.err == nil && c.granted && c.folded < min(goal, c.head); c = k.claimRecords(ctx, c.lane.Set(), true)[0] {
		f := &fold{Keeper: k, found: found, claim: c, session: k.NewSession(c.lane, store.NewToken(), jobReceiptTTL)}
		f.session.SetGuards(store.GuardEraseVersion(c.erased))
		switch err := f.run(ctx); {
		case err == nil:
			if damage = cmp.Or(damage, f.damage); f.end.Offset >= goal {
				return damage
			}
		case redisrun.CauseOf(err) != redisrun.Stale:
			return err
		case !urgent:
			k.Appended.Or(uint32(c.lane.Set()))
			return damage
		case conflicts == redisrun.MaxConflicts:
			return redisrun.ErrConflict
		default:
			conflicts++
			redisrun.BackOff(ctx, conflicts)
		}
	}
	if !c.granted && c.folded < c.head { // another process is at it, and may leave the newest records
		k.Appended.Or(uint32(c.lane.Set()))
	}
	return cmp.Or(c.err, damage)
}

func (k *Keeper) claimRecords(ctx context.Context, lanes bitpage.LaneSet, urgent bool) (claims []claim) {
	var calls []redisrun.Call
	for lane := range lanes.All() {
		c := claimRecordsScript.Call([]string{k.Keys.State(lane), k.Keys.Journal(lane), k.Keys.Erasing(lane)}, k.Now().Unix(), urgent, redisrun.ScriptBytes)
		c.ReplyBytes = redisrun.ScriptBytes
		calls, claims = append(calls, c), append(claims, claim{lane: lane})
	}
	for i, result := range k.Redis.Run(ctx, calls...) {
		var erasing, records []string
		c := &claims[i]
		c.err = result.Scan(&c.head, &c.last, &c.folded, &c.erased, &erasing, &c.granted, &records, &c.keepRevision)
		if c.err == nil {
			k.NoteJournal(c.lane, c.head, c.folded)
		}
		c.erasing = store.ParseErasing(c.lane, erasing)
		for _, text := range records {
			record, err := journal.Parse(c.lane, text)
			if c.records = append(c.records, record); err != nil {
				c.err = k.Redis.BadKey(k.Keys.Journal(c.lane), err)
			}
		}
	}
	return claims
}
