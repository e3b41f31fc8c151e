package admin

import (
	"context"
	_ "embed"
	"slices"
	"time"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/redisrun"
	"github.com/rollcall/rollcall/internal/store"
)

// An erase or a drop is recorded in Redis before it removes anything, so any process can finish one that was cut short.

var (
	//go:embed lua/unfinished.lua
	unfinishedLua string

	unfinishedScript = store.NewScript(store.LeaseLua, unfinishedLua)
)

// FinishErasing returns nil once every erase and drop that had begun is complete, whoever began it.
func (a *Admin) FinishErasing(ctx context.Context) error {
	const ignoreLease = 0
	return afterFailover.Do(ctx, func() error { return a.finishRemovals(ctx, ignoreLease) })
}

// FinishAbandoned completes the erases and the drop that no process has taken on lately.
// It fails with [store.ErrNotYet] if it has left any to another process.
func (a *Admin) FinishAbandoned(ctx context.Context) error {
	const lease = 15 * time.Second
	return a.finishRemovals(ctx, lease)
}

// finishRemovals completes the unfinished erases and drop, each whatever becomes of the others.
// It leaves those that a process has taken on within the length of the lease.
func (a *Admin) finishRemovals(ctx context.Context, lease time.Duration) error {
	found, err := a.store.ReadMetadata(ctx)
	if err != nil {
		return err
	}
	keys := a.store.Keys
	lanes := slices.Collect(found.Meta.UsedLanes().All())
	calls := make([]redisrun.Call, len(lanes))
	for i, lane := range lanes {
		laneKeys := []string{keys.State(lane), keys.Erasing(lane), keys.ErasingFrom(lane)}
		calls[i] = unfinishedScript.Call(laneKeys, int(lease.Seconds()))
	}

	hasLeftSome := false
	for i, result := range a.store.Redis.Run(ctx, calls...) {
		var hasErases, isLeased bool
		err = redisrun.Worst(err, result.Scan(&hasErases, &isLeased))
		if isLeased {
			hasLeftSome = true
		} else if hasErases {
			err = redisrun.Worst(err, a.takeOverErases(ctx, lanes[i]))
		}
	}
	if found.Meta.IsDropping {
		// A drop stores no lease. Its number, which is the time at which it began, serves as one.
		drop := found.Meta.Drop
		if found.RedisTime.Sub(time.UnixMicro(drop.Number)).Abs() < lease {
			hasLeftSome = true
		} else {
			err = redisrun.Worst(err, a.completeDrop(ctx, &found, drop, newSession(a.store, bitpage.MetaLane)))
		}
	}
	if err == nil && hasLeftSome {
		return store.ErrNotYet
	}
	return err
}

// takeOverErases finishes the erases that are unfinished in a lane at the start.
// If other callers end some of them meanwhile, it starts again with the rest.
func (a *Admin) takeOverErases(ctx context.Context, lane bitpage.Lane) error {
	var atStart map[string]bitpage.Pages
	var listErr error
	err := redisrun.Retry{Attempts: redisrun.MaxConflicts, If: redisrun.IsStale}.Do(ctx, func() error {
		e := a.newLaneErase(lane)
		e.isTakenOver = true
		var unfinished map[string]bitpage.Pages
		unfinished, listErr = e.listUnfinished(ctx)
		if listErr != nil {
			return listErr
		}
		if atStart == nil {
			atStart = unfinished
		}
		return e.removeEach(ctx, atStart, unfinished)
	})
	if listErr != nil {
		return listErr
	}
	// Whoever began the erases may have stopped before announcing them, so this happens after a failed sweep too.
	return redisrun.Worst(err, a.announceErase(ctx))
}

// removeEach removes, event by event, the users who are both among those wanted and those unfinished.
func (e *laneErase) removeEach(ctx context.Context, wanted, unfinished map[string]bitpage.Pages) (worst error) {
	for event, users := range wanted {
		e.event = event
		e.users = intersect(users, unfinished[event])
		if len(e.users) == 0 {
			continue
		}
		inventory, err := e.store.Inventory(ctx, event)
		if err == nil {
			e.addSheetPagesTo(inventory)
			err = e.removeUsers(ctx, inventory)
		}
		worst = redisrun.Worst(worst, err)
		if redisrun.StopsWork(worst) {
			break
		}
	}
	return worst
}

func intersect(a, b bitpage.Pages) bitpage.Pages {
	both := bitpage.Pages{}
	for page, users := range a {
		if b[page] != nil && users.Intersects(b[page]) {
			both[page] = roaring.And(users, b[page])
		}
	}
	return both
}
