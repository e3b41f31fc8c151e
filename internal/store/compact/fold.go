package compact

import (
	"cmp"
	"context"
	_ "embed"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/redisrun"
	"github.com/rollcall/rollcall/internal/store"
	"github.com/rollcall/rollcall/internal/store/journal"
)

// A fold moves the users of a journal's unfolded records into sheets. This file decides which lanes to fold, and
// claims their records. fold_sheets.go folds one claim.

var (
	//go:embed lua/claim_records.lua
	claimRecordsLua string

	claimRecordsScript = store.NewScript(store.JournalLua, store.LeaseLua, claimRecordsLua)
)

// foldPriority says what a fold does when it meets another process in its lane.
type foldPriority bool

const (
	// givesWay leaves the lane for later if another process has the lease, or gets ahead of this fold.
	givesWay foldPriority = false
	// urgent ignores the lease, and tries again until the lane is folded.
	urgent foldPriority = true
)

// FoldOwn folds the lanes that this process has left unfolded users in since the last time.
func (c *Compactor) FoldOwn(ctx context.Context) error {
	lanes := c.store.TakeUnfolded()
	if lanes == 0 {
		return nil
	}
	err := c.foldLanes(ctx, lanes, givesWay)
	if err != nil {
		c.store.NoteUnfolded(lanes)
	}
	return err
}

// FoldAll folds every lane in use, which covers the processes that have ended.
func (c *Compactor) FoldAll(ctx context.Context) error {
	return c.foldLanes(ctx, bitpage.AllLanes, givesWay)
}

// Fold folds all that the lanes have logged so far, whoever has the lease.
func (c *Compactor) Fold(ctx context.Context, lanes bitpage.LaneSet) error {
	return c.foldLanes(ctx, lanes, urgent)
}

func (c *Compactor) foldLanes(ctx context.Context, lanes bitpage.LaneSet, priority foldPriority) error {
	found, err := c.store.ReadMetadata(ctx)
	if err != nil {
		return err
	}
	if lanes == bitpage.AllLanes && priority == givesWay {
		lanes = found.Meta.UsedLanes()
	}
	for _, claim := range c.claimRecords(ctx, lanes, priority) {
		err = redisrun.Worst(err, c.foldLane(ctx, &found, claim, priority))
		isUnreachable := redisrun.StopsWork(err) && !redisrun.CauseOf(err).Answered()
		if isUnreachable && !c.store.Redis.Sharded() {
			break // each further lane could cost a timeout
		}
	}
	return err
}

// foldLane folds one claim after another, until the fold mark has passed the head that the first one saw.
// A damaged sheet does not stop it, and is reported at the end.
func (c *Compactor) foldLane(ctx context.Context, found *store.Metadata, claim recordClaim, priority foldPriority) error {
	lane, goal := claim.lane.Set(), claim.head
	// Further claims ignore the lease in any case, since it is this process's own.
	claimAgain := func() recordClaim { return c.claimRecords(ctx, lane, urgent)[0] }

	retry := redisrun.Retry{Attempts: 1, If: redisrun.IsStale, Pause: true}
	if priority == urgent {
		retry.Attempts += redisrun.MaxConflicts
	}
	var damage error
	isRepeat := false
	err := retry.Do(ctx, func() error {
		if isRepeat {
			claim = claimAgain()
		}
		isRepeat = true
		for claim.err == nil && claim.isGranted && claim.folded < min(goal, claim.head) {
			fold := newFold(c.store, found, claim)
			if err := fold.run(ctx); err != nil {
				return err
			}
			damage = cmp.Or(damage, fold.damage)
			if fold.end.Offset >= goal {
				return nil
			}
			claim = claimAgain()
		}
		if !claim.isGranted && claim.folded < claim.head {
			c.store.NoteUnfolded(lane) // the process that has the lease may stop short of the newest records
		}
		return claim.err
	})

	switch {
	case !redisrun.IsStale(err):
		return cmp.Or(err, damage)
	case priority == givesWay:
		c.store.NoteUnfolded(lane)
		return damage
	default:
		return redisrun.ErrConflict
	}
}

// recordClaim is the oldest unfolded records of a lane, and the lane as it was when they were read.
type recordClaim struct {
	lane bitpage.Lane
	err  error
	// isGranted is false if there is nothing to fold, or if another process has the lease.
	isGranted bool
	records   []journal.Record

	head         int64  // the offset at which the journal ends
	headTag      string // the tag of the record that ends there
	folded       int64  // the fold mark
	eraseVersion string
	keepRevision int64
	erasing      bitpage.Pages // the users who are being erased
}

// claimRecords claims records in each of the lanes, in one round trip.
func (c *Compactor) claimRecords(ctx context.Context, lanes bitpage.LaneSet, priority foldPriority) []recordClaim {
	keys := c.store.Keys
	var claims []recordClaim
	var calls []redisrun.Call
	for lane := range lanes.All() {
		call := claimRecordsScript.Call(
			[]string{keys.State(lane), keys.Journal(lane), keys.Erasing(lane)},
			c.store.Now().Unix(), priority == urgent, redisrun.ScriptBytes)
		call.ReplyBytes = redisrun.ScriptBytes
		calls = append(calls, call)
		claims = append(claims, recordClaim{lane: lane})
	}
	for i, result := range c.store.Redis.Run(ctx, calls...) {
		claims[i].err = c.readClaim(&claims[i], result)
	}
	return claims
}

func (c *Compactor) readClaim(claim *recordClaim, result redisrun.Result) error {
	var erasing, records []string
	err := result.Scan(&claim.head, &claim.headTag, &claim.folded, &claim.eraseVersion,
		&erasing, &claim.isGranted, &records, &claim.keepRevision)
	if err != nil {
		return err
	}
	c.store.NoteJournal(claim.lane, claim.head, claim.folded)
	claim.erasing = store.ParseErasing(claim.lane, erasing)
	for _, text := range records {
		record, err := journal.Parse(claim.lane, text)
		if err != nil {
			return c.store.Redis.BadKey(c.store.Keys.Journal(claim.lane), err)
		}
		claim.records = append(claim.records, record)
	}
	return nil
}
