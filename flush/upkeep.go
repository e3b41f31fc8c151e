package flush

import (
	"context"
	"time"

	"go.uber.org/zap"
)

const (
	upkeepEvery = 5 * time.Second
	pruneEvery  = time.Hour
)

// keepUp does the chores that no answer depends on.
func (f *Flusher) keepUp(ctx context.Context) {
	var pruned time.Time
	policyChecked := false
	for wait := time.Second; sleep(ctx, wait); wait = upkeepEvery {
		if !f.health.snapshot().Reachable {
			continue
		}
		if !policyChecked {
			policyChecked = true
			if policy := f.config.Store.EvictionPolicy(ctx); policy != "" && policy != "noeviction" {
				f.config.Log.Warn("Redis may evict rollcall's keys, which would make counts too low: set maxmemory-policy to noeviction",
					zap.String("maxmemory_policy", policy))
			}
		}
		var err error
		if now := f.config.Now(); now.Sub(pruned) >= pruneEvery {
			if err = f.config.Store.Prune(ctx); err == nil {
				pruned = now
			}
		}
		f.health.report(tidying, err)
	}
}
