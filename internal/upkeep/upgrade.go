package upkeep

import (
	"context"
	"time"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/fault"
	"github.com/rollcall/rollcall/internal/redisrun"
	"github.com/rollcall/rollcall/internal/store"
)

var upgradeScript = redisrun.NewScript(store.Lua(luaFiles, "journal", "erase_stamp", "upgrade"))

// releasedQuiet is for how long the first release must not have written before an upgrade.
const releasedQuiet = time.Minute

// Upgrade moves the namespace to format 2. It is safe to repeat, and completes one that was cut short.
func (k *Keeper) Upgrade(ctx context.Context, force bool) error {
	found, err := k.Survey(ctx, false)
	if err != nil {
		return err
	}
	if found.Format == store.Format1 && !force {
		quiet, err := k.upgradeLanes(ctx, false)
		if err != nil {
			return err
		} else if quiet < releasedQuiet {
			return fault.New(fault.ErrUpgradeRefused, "a process of the first release wrote %v ago, and could deliver no marks after the upgrade: "+
				"replace every such process and wait %s, or force the upgrade", quiet, calendar.FormatDuration(releasedQuiet))
		}
	}
	// The meta first: no reader may go by format 1 once a writer goes by format 2.
	if err := k.SetFormat2(ctx); err != nil {
		return err
	}
	if _, err := k.upgradeLanes(ctx, true); err != nil {
		return err
	}
	if found.Format == store.Format1 {
		k.Log.Info("the namespace is now in storage format 2")
	}
	return nil
}

// upgradeLanes returns for how long the first release has not written to any, up to releasedQuiet.
func (k *Keeper) upgradeLanes(ctx context.Context, change bool) (quiet time.Duration, err error) {
	calls := make([]redisrun.Call, bitpage.Lanes)
	for lane := range bitpage.Lanes {
		calls[lane] = upgradeScript.Call([]string{k.Keys.State(lane)}, change)
	}
	quiet = releasedQuiet
	for _, result := range k.Run(ctx, calls...) {
		var seconds int64
		if err := result.Scan(&seconds); err != nil {
			return 0, err
		} else if seconds >= 0 {
			quiet = min(quiet, time.Duration(seconds)*time.Second)
		}
	}
	return quiet, nil
}
