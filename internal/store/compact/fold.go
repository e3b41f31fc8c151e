package compact

import (
	"cmp"
	"context"
	"time"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/redisrun"
	"github.com/rollcall/rollcall/internal/store"
)

// A fold moves the users of a journal's unfolded records into sheets. This file decides when a lane is folded.
// fold_claim.go reads its records, and fold_sheets.go folds them.
//
// Redis sends each rewritten sheet whole to its append-only file and its replicas, so folding often is costly.
// But a new process must read all the records that wait, so they wait only while that saves much.
const (
	// rewrittenPerWaiting is how many bytes a fold may rewrite for each byte of records that it takes in.
	rewrittenPerWaiting = 5
	// mostWaitingBytes is half of what a journal holds before it refuses flushes.
	mostWaitingBytes = 1 << 20
	// longestWait keeps every record's wait under five minutes, even if its lane is looked at only once a minute.
	longestWait = 230 * time.Second
)

// isDue reports whether a lane should be folded now. The last fold tells what the next would rewrite.
func isDue(look recordClaim) bool {
	waiting := look.head - look.folded
	// A failover can bring a server whose clock is behind.
	sinceFold := (time.Duration(look.claimedAt-look.foldedAt) * time.Second).Abs()
	isWorthIt := waiting >= min(look.foldBytes/rewrittenPerWaiting, mostWaitingBytes)
	return waiting > 0 && (isWorthIt || max(sinceFold, look.knownFor) >= longestWait)
}

// FoldOwn folds those lanes that are due among the ones where this process has written since the last time,
// and left records waiting.
func (c *Compactor) FoldOwn(ctx context.Context) error {
	lanes := c.store.TakeUnfolded()
	err := c.foldIfDue(ctx, lanes)
	if err != nil {
		c.store.NoteUnfolded(lanes)
	}
	return err
}

// FoldAll folds every lane that is due, which covers the processes that are idle or have ended.
func (c *Compactor) FoldAll(ctx context.Context) error {
	found, err := c.store.ReadMetadata(ctx)
	if err != nil {
		return err
	}
	return c.foldIfDue(ctx, found.Meta.UsedLanes())
}

// Fold folds all that the lanes have logged so far, whether that is due or not, and whoever has the lease.
func (c *Compactor) Fold(ctx context.Context, lanes bitpage.LaneSet) error {
	found, err := c.store.ReadMetadata(ctx)
	if err != nil {
		return err
	}
	return c.eachLane(c.claimRecords(ctx, lanes, despiteLease), func(claim recordClaim) error {
		return c.foldUrgently(ctx, &found, claim)
	})
}

func (c *Compactor) foldIfDue(ctx context.Context, lanes bitpage.LaneSet) error {
	var due []recordClaim
	var lookErr error
	for _, look := range c.claimRecords(ctx, lanes, lookOnly) {
		lookErr = redisrun.Worst(lookErr, look.err)
		if look.err == nil && isDue(look) {
			due = append(due, look)
		}
	}
	if len(due) == 0 {
		return lookErr
	}
	found, err := c.store.ReadMetadata(ctx)
	if err == nil {
		err = c.eachLane(due, func(look recordClaim) error { return c.foldOrGiveWay(ctx, &found, look) })
	}
	return redisrun.Worst(lookErr, err)
}

// eachLane calls fold with each claim, and returns the worst error.
func (c *Compactor) eachLane(claims []recordClaim, fold func(recordClaim) error) (err error) {
	for _, claim := range claims {
		err = redisrun.Worst(err, fold(claim))
		if isOutOfReach(c.store, err) {
			break
		}
	}
	return err
}

// isOutOfReach reports whether, after an error, each further lane could cost a timeout.
func isOutOfReach(s *store.Store, err error) bool {
	return redisrun.StopsWork(err) && !redisrun.CauseOf(err).Answered() && !s.Redis.Sharded()
}

// foldOrGiveWay leaves the lane for the next look if another process has the lease, or gets ahead of this fold.
// It claims the lane only now, so that the lease does not run out while others are folded.
func (c *Compactor) foldOrGiveWay(ctx context.Context, found *store.Metadata, look recordClaim) error {
	lane := look.lane.Set()
	claim := c.claimRecords(ctx, lane, unlessFoldedSince(look))[0]
	damage, err := c.foldUpTo(ctx, found, claim, claim.head)
	if !claim.isGranted || redisrun.IsStale(err) {
		c.store.NoteUnfolded(lane) // the other process may stop at any point
	}
	if redisrun.IsStale(err) {
		return damage
	}
	return cmp.Or(err, damage)
}

// foldUrgently tries again until the fold mark has passed the claim's head.
func (c *Compactor) foldUrgently(ctx context.Context, found *store.Metadata, claim recordClaim) error {
	goal := claim.head
	var damage error
	isRepeat := false
	retry := redisrun.Retry{Attempts: 1 + redisrun.MaxConflicts, If: redisrun.IsStale, Pause: true}
	err := retry.Do(ctx, func() error {
		if isRepeat {
			claim = c.claimRecords(ctx, claim.lane.Set(), despiteLease)[0]
		}
		isRepeat = true
		met, err := c.foldUpTo(ctx, found, claim, goal)
		damage = cmp.Or(damage, met)
		return err
	})
	if redisrun.IsStale(err) {
		return redisrun.ErrConflict
	}
	return cmp.Or(err, damage)
}

// foldUpTo folds the claim, and then further ones if the fold mark is still short of the goal.
// A damaged sheet does not stop it, and is returned apart.
func (c *Compactor) foldUpTo(ctx context.Context, found *store.Metadata, claim recordClaim, goal int64) (damage, err error) {
	for claim.err == nil && claim.isGranted && claim.folded < goal {
		if err := c.extendClaim(ctx, &claim); err != nil {
			return damage, err
		}
		fold := newFold(c.store, found, claim)
		if err := fold.run(ctx); err != nil {
			return damage, err
		}
		damage = cmp.Or(damage, fold.damage)
		if fold.end.Offset >= goal {
			return damage, nil
		}
		claim = c.claimRecords(ctx, claim.lane.Set(), despiteLease)[0]
	}
	return damage, claim.err
}
