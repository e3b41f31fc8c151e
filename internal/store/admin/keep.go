package admin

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

// SetKeep changes the retention of the tiers that are not zero. It first finishes any change that has begun.
// It refuses to lower a tier unless discard is set.
func (a *Admin) SetKeep(ctx context.Context, wanted calendar.Keep, discard bool) error {
	if err := wanted.Check(); err != nil {
		return err
	}
	change := &keepChange{admin: a, wanted: wanted, discard: discard}
	return change.run(ctx)
}

// FinishKeep completes a change of retention that nobody is working on.
// Unless this process's latest read of the meta showed one, it does no I/O.
func (a *Admin) FinishKeep(ctx context.Context) error {
	if !a.store.KnownCalendar().IsChanging() {
		return nil
	}
	err := a.store.TakeLease(ctx, store.KeepLease)
	if errors.Is(err, store.ErrNotYet) {
		return nil
	}
	if err != nil {
		return err
	}
	change := &keepChange{admin: a}
	return change.run(ctx)
}

// keepChange is one process's work on the retention. Each step ends in a compare-and-set on the meta's record,
// which says what is left to do. So any process can take over, and two can work at once.
type keepChange struct {
	admin *Admin
	// wanted is zero for the tiers that stay. It is all zero once the meta has recorded the change.
	wanted  calendar.Keep
	discard bool
}

func (c *keepChange) run(ctx context.Context) error {
	// A step is stale if another process has revised the record first, or if a failover has undone its work.
	retry := redisrun.Retry{Attempts: 1 + redisrun.MaxConflicts, If: redisrun.IsStale, Pause: true}
	return retry.Do(ctx, func() error {
		for {
			isDone, err := c.nextStep(ctx)
			if isDone || err != nil {
				return err
			}
		}
	})
}

// nextStep takes the step that the meta's record calls for. docs/storage.md lists them by the same numbers.
func (c *keepChange) nextStep(ctx context.Context) (isDone bool, err error) {
	s := c.admin.store
	found, err := s.ReadMetadata(ctx)
	if err != nil {
		return false, err
	}
	// A raise must not bring back days that are overdue, since erases have passed them over.
	if err := c.admin.compactor.DeleteExpiredIn(ctx, bitpage.AllLanes); err != nil {
		return false, err
	}
	if err := s.CheckLanesKeepPolicy(ctx, &found); err != nil {
		return false, err
	}
	goal, err := c.goalFrom(found.Policy.Goal())
	if err != nil {
		return false, err
	}
	if goal == found.Policy.Goal() {
		c.wanted = calendar.Keep{}
	}

	present, next := found.Policy.Calendar, found.Policy
	switch {
	case present.Next != calendar.Keep{}:
		// 1, continued: lengthen the TTLs. Then 2: only after that may queries go by the new retention.
		found.RedisTime, err = c.admin.applyRevision(ctx, found)
		if err != nil {
			return false, err
		}
		return false, s.Revise(ctx, found, s.Published(found, present.Next))

	case present.Former != calendar.Keep{}:
		// 2, continued: shorten the TTLs. Then 3: only after that may erases stop going by the old retention.
		found.RedisTime, err = c.admin.applyRevision(ctx, found)
		if err != nil {
			return false, err
		}
		next.Calendar.Former = calendar.Keep{}
		return false, s.Revise(ctx, found, next)

	case goal == present.Keep && found.Policy.KeepRevision == 0:
		return true, nil // the retention has never changed

	case goal == present.Keep:
		// 3, continued: give the lanes the last revision, and prune the registry.
		if err := c.admin.copyRevisionToLanes(ctx, found.Policy); err != nil {
			return false, err
		}
		return true, c.admin.compactor.Prune(ctx)

	case goal.Longest(present.Keep) != present.Keep:
		// 1. Some tier grows, so have writers use the longer TTLs.
		next.Calendar.Next = goal
		return false, c.record(ctx, found, next)

	default:
		// 2. No tier grows, so publish the new retention at once.
		return false, c.record(ctx, found, s.Published(found, goal))
	}
}

// record writes the first revision of the wanted change to the meta.
func (c *keepChange) record(ctx context.Context, found store.Metadata, next store.KeepPolicy) error {
	if err := c.admin.store.Revise(ctx, found, next); err != nil {
		return err
	}
	// From here on this process follows the record. Otherwise two changes at once would undo each other for ever.
	c.wanted = calendar.Keep{}
	return nil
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
			return goal, fault.New(fault.ErrBadRequest,
				"lowering the retention of %ss from %s to %s deletes the older ones for good: "+
					"confirm that with discard (--discard)",
				tier, calendar.FormatDuration(present[tier]), calendar.FormatDuration(goal[tier]))
		}
	}
	return goal, nil
}

// applyRevision brings every TTL in line with the meta's revision, and returns Redis's time when that was done.
func (a *Admin) applyRevision(ctx context.Context, found store.Metadata) (time.Time, error) {
	if err := a.store.RenewLease(ctx, store.KeepLease); err != nil {
		return time.Time{}, err
	}
	if err := a.copyRevisionToLanes(ctx, found.Policy); err != nil {
		return time.Time{}, err
	}
	if err := a.setAllTTLs(ctx, found.Policy.KeepRevision); err != nil {
		return time.Time{}, err
	}
	after, err := a.store.ReadMetadata(ctx)
	return after.RedisTime, err
}
