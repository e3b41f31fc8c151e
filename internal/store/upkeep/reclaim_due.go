package upkeep

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/redisrun"
	"github.com/rollcall/rollcall/internal/store"
)

// This file decides when names are reclaimed without anybody asking.

var reclaimLease = lease{store.ReclaimLease, 30 * time.Second}

// errReclaiming makes the marks of new names wait, and no others.
var errReclaiming = redisrun.Advise(redisrun.Dropping, "unused names are being reclaimed, and marks of new ones wait until that is done", ErrNotYet)

// MakeRoom is reclaimIfDue for a flush, which must not be held up for long. What takes longer is left to a background task.
func (k *Keeper) MakeRoom(ctx context.Context) (removed int, err error) {
	const patience = 3 * time.Second
	brief, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	removed, err = k.reclaimIfDue(brief)
	if err != nil && brief.Err() != nil && ctx.Err() == nil {
		k.endLease(ctx, reclaimLease)
		k.NamesAreScarce.Store(true)
		return removed, errReclaiming
	}
	return removed, err
}

// reclaimIfDue is Reclaim, unless some process has run one since a day last expired, an event was dropped or the
// retention changed. While another process is at it, it fails with errReclaiming.
func (k *Keeper) reclaimIfDue(ctx context.Context) (removed int, err error) {
	found, err := k.ReadMetadata(ctx)
	if err != nil {
		return 0, err
	}
	oldest := found.Policy.Calendar.Oldest(calendar.Day, k.Now().Add(-2*calendar.Grace)) // all before it have surely gone
	state := fmt.Sprint(oldest.Date, " ", found.RegistryEra)
	if found.Meta.ReclaimedFor == state {
		return 0, nil
	}
	if err := k.takeLease(ctx, reclaimLease); errors.Is(err, ErrNotYet) {
		return 0, errReclaiming
	} else if err != nil {
		return 0, err
	}
	stopRenewing := k.holdLease(ctx, reclaimLease)
	removed, err = k.Reclaim(ctx)
	stopRenewing()
	if !redisrun.StopsWork(err) {
		_ = k.SetReclaimedFor(ctx, &found.Meta, state) // or else it is only run again
	}
	k.endLease(ctx, reclaimLease)
	return removed, err
}

// reclaimIfScarce makes room before a flush has to wait for it. Unless a writer has asked, it does no I/O.
func (k *Keeper) reclaimIfScarce(ctx context.Context) error {
	if !k.NamesAreScarce.Swap(false) {
		return nil
	}
	_, err := k.reclaimIfDue(ctx)
	return err
}

// ReclaimWeekly keeps the IDs of users whose marks are all gone from staying in Redis for good.
func (k *Keeper) ReclaimWeekly(ctx context.Context) error {
	const week = 7 * 24 * time.Hour
	found, err := k.ReadMetadata(ctx)
	if err != nil || found.Meta.UsedLanes()&^bitpage.SmallIDLanes == 0 {
		return err
	}
	if began := found.Meta.ReclaimWeek; began != 0 {
		if found.RedisTime.Sub(time.Unix(began, 0)) < week {
			return nil
		}
		if _, err := k.reclaimIfDue(ctx); err != nil {
			return err
		}
	}
	return k.SetReclaimWeek(ctx, &found.Meta, found.RedisTime)
}
