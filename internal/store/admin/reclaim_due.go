package admin

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/redisrun"
	"github.com/rollcall/rollcall/internal/store"
)

// This file decides when names are reclaimed without anybody asking.

// errReclaiming makes the marks of new names wait, and no others.
var errReclaiming = redisrun.Advise(redisrun.Dropping,
	"unused names are being reclaimed, and marks of new ones wait until that is done", store.ErrNotYet)

// MakeRoom reclaims names for a flush that would otherwise refuse one, and returns how many.
// A flush must not wait for long, so what takes more than a few seconds is left to ReclaimIfScarce.
func (a *Admin) MakeRoom(ctx context.Context) (removed int, err error) {
	const timeLimit = 3 * time.Second
	limited, cancel := context.WithTimeout(ctx, timeLimit)
	defer cancel()
	removed, err = a.reclaimIfDue(limited)
	ranOutOfTime := err != nil && limited.Err() != nil && ctx.Err() == nil
	if ranOutOfTime {
		a.store.EndLease(ctx, store.ReclaimLease)
		a.store.RequestReclaim()
		return removed, errReclaiming
	}
	return removed, err
}

// ReclaimIfScarce makes room before a flush has to wait for it. Unless a writer has asked, it does no I/O.
func (a *Admin) ReclaimIfScarce(ctx context.Context) error {
	wasAsked := a.store.TakeReclaimRequest()
	if !wasAsked {
		return nil
	}
	_, err := a.reclaimIfDue(ctx)
	return err
}

// ReclaimWeekly keeps the IDs of users whose marks are all gone from staying in Redis for good.
// Its first call in a namespace only starts the week.
func (a *Admin) ReclaimWeekly(ctx context.Context) error {
	const week = 7 * 24 * time.Hour
	found, err := a.store.ReadMetadata(ctx)
	if err != nil {
		return err
	}
	if found.Meta.UsedLanes()&nameLanes == 0 {
		return nil
	}
	if found.Meta.ReclaimWeek != 0 {
		if found.RedisTime.Sub(time.Unix(found.Meta.ReclaimWeek, 0)) < week {
			return nil
		}
		if _, err := a.reclaimIfDue(ctx); err != nil {
			return err
		}
	}
	return a.store.SetReclaimWeek(ctx, &found.Meta, found.RedisTime)
}

// reclaimIfDue is Reclaim, unless some process has run one since a day last expired, an event was dropped or the
// retention changed. While another process is at it, it fails with errReclaiming.
func (a *Admin) reclaimIfDue(ctx context.Context) (removed int, err error) {
	found, err := a.store.ReadMetadata(ctx)
	if err != nil {
		return 0, err
	}
	// All the days before this one have surely expired.
	oldest := found.Policy.Calendar.Oldest(calendar.Day, a.store.Now().Add(-2*calendar.Grace))
	state := fmt.Sprint(oldest.Date, " ", found.RegistryEra)
	if found.Meta.ReclaimedFor == state {
		return 0, nil
	}

	stopRenewing, err := a.store.HoldLease(ctx, store.ReclaimLease)
	if errors.Is(err, store.ErrNotYet) {
		return 0, errReclaiming
	}
	if err != nil {
		return 0, err
	}
	removed, err = a.Reclaim(ctx)
	stopRenewing()
	if !redisrun.StopsWork(err) {
		_ = a.store.SetReclaimedFor(ctx, &found.Meta, state) // at worst, the reclaim runs once more
	}
	a.store.EndLease(ctx, store.ReclaimLease)
	return removed, err
}
