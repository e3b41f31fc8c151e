package upkeep

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/fault"
	"github.com/rollcall/rollcall/internal/redisrun"
	"github.com/rollcall/rollcall/internal/store"
)

var keepLease = lease{store.KeepLease, 30 * time.Second}

// keepChange is one process's work on the retention. The meta's record says
// what is left to do, so any process can take over, and two can work at once:
//
//	Next is set     raise the TTLs, and only then let queries go by the new retention
//	Former is set   shorten the TTLs, and only then let erases forget the old horizon
//
// Each revision of the record is copied to the lanes before its work begins.
type keepChange struct {
	*Keeper
	// wanted is zero for the tiers that stay, and for all once the change is recorded.
	wanted  calendar.Keep
	discard bool
}

// SetKeep changes the tiers that are not zero. It first finishes any change that has begun.
func (k *Keeper) SetKeep(ctx context.Context, wanted calendar.Keep, discard bool) error {
	if err := wanted.Check(); err != nil {
		return err
	}
	return (&keepChange{Keeper: k, wanted: wanted, discard: discard}).run(ctx)
}

// FinishKeep completes a change that nobody is working on. Unless the latest survey showed one, it does no I/O.
func (k *Keeper) FinishKeep(ctx context.Context) error {
	if !k.KnownCalendar().IsChanging() {
		return nil
	}
	if err := k.takeLease(ctx, keepLease); errors.Is(err, ErrNotYet) {
		return nil
	} else if err != nil {
		return err
	}
	return (&keepChange{Keeper: k}).run(ctx)
}

func (c *keepChange) run(ctx context.Context) error {
	for conflicts := 0; ; {
		switch ended, err := c.step(ctx); {
		case redisrun.CauseOf(err) == redisrun.Stale && conflicts < redisrun.MaxConflicts:
			conflicts++
			redisrun.BackOff(ctx, conflicts)
		case ended || err != nil:
			return err
		}
	}
}

// step does the work of the present revision, and records the next.
func (c *keepChange) step(ctx context.Context) (ended bool, err error) {
	found, err := c.ReadMetadata(ctx)
	if err != nil {
		return false, err
	}
	// A raise must not bring back days that are overdue, since erases have passed them over.
	if err := c.deleteExpired(ctx, bitpage.AllLanes); err != nil {
		return false, err
	}
	if err := c.CheckLanesKeepPolicy(ctx, &found); err != nil {
		return false, err
	}
	goal, err := c.goalFrom(found.Policy.Goal())
	if err != nil {
		return false, err
	}
	if goal == found.Policy.Goal() {
		c.wanted = calendar.Keep{}
	}
	next := found.Policy
	switch {
	case found.Policy.Calendar.IsChanging():
		return false, c.finishRevision(ctx, found)
	case goal == found.Policy.Calendar.Keep && found.Policy.KeepRevision == 0:
		return true, nil
	case goal == found.Policy.Calendar.Keep:
		if err := c.fenceKeep(ctx, found); err != nil {
			return false, err
		}
		return true, c.Prune(ctx)
	case goal.Longest(found.Policy.Calendar.Keep) == found.Policy.Calendar.Keep:
		next = c.Published(found, goal)
	default:
		next.Calendar.Next = goal
	}
	if err = c.Revise(ctx, found, next); err == nil {
		c.wanted = calendar.Keep{} // or else two changes at once would undo each other for ever
	}
	return false, err
}

// finishRevision does the work that a revision has left, and records that.
func (k *Keeper) finishRevision(ctx context.Context, found store.Metadata) error {
	if err := k.renewLease(ctx, keepLease); err != nil {
		return err
	}
	if err := k.fenceKeep(ctx, found); err != nil {
		return err
	}
	if err := k.retimeAll(ctx, found.Policy.KeepRevision); err != nil {
		return err
	}
	after, err := k.ReadMetadata(ctx) // for Redis's time
	if err != nil {
		return err
	}
	next := found.Policy
	if next.Calendar.Former, found.RedisTime = (calendar.Keep{}), after.RedisTime; found.Policy.Calendar.Next != (calendar.Keep{}) {
		next = k.Published(found, found.Policy.Calendar.Next)
	}
	return k.Revise(ctx, found, next)
}

// goalFrom applies the wanted tiers to a retention, or says why that is refused.
func (c *keepChange) goalFrom(present calendar.Keep) (goal calendar.Keep, err error) {
	for _, tier := range calendar.Tiers {
		goal[tier] = cmp.Or(c.wanted[tier], present[tier])
	}
	if err := goal.Check(); err != nil {
		return goal, err
	}
	for _, tier := range calendar.Tiers {
		if goal[tier] < present[tier] && !c.discard {
			return goal, fault.New(fault.ErrBadRequest, "lowering the retention of %ss from %s to %s deletes the older ones for good: confirm that with discard (--discard)",
				tier, calendar.FormatDuration(present[tier]), calendar.FormatDuration(goal[tier]))
		}
	}
	return goal, nil
}
