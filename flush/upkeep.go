package flush

import (
	"context"
	"errors"
	"time"

	"go.uber.org/zap"
)

const (
	upkeepEvery = 5 * time.Second
	pruneEvery  = time.Hour
)

// keepUp packs closed buckets, prunes the registry and finishes erases that
// were cut short. No answer depends on it.
func (f *flusher) keepUp(ctx context.Context) {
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
		err := f.config.Store.Pack(ctx)
		if now := f.config.Now(); err == nil && now.Sub(pruned) >= pruneEvery {
			if err = errors.Join(f.config.Store.Prune(ctx), f.config.Store.FinishErasing(ctx)); err == nil {
				pruned = now
			}
		}
		f.health.report(tidying, err)
	}
}
