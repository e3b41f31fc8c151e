// Package upkeep is the work on a namespace that any process may do: folding,
// packing, pruning, erasing, dropping, reclaiming and changing retention.
// It goes in bounded steps, and may stop after any of them.
package upkeep

import (
	"context"
	_ "embed"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/rollcall/rollcall/internal/ident"
	"github.com/rollcall/rollcall/internal/redisrun"
	"github.com/rollcall/rollcall/internal/store"
)

var (
	//go:embed lua/prune.lua
	pruneLua string

	pruneScript = store.NewScript(store.RegistryLua, pruneLua)
)

// Keeper is safe for concurrent use.
type Keeper struct {
	*store.Store
	erases eraseQueue
	// A process runs one erase pass and one reclaim at a time, which bounds their memory.
	eraseTurn, reclaimTurn *semaphore.Weighted
	packedPages            atomic.Uint64
	// nextPersist is the Unix time at which RemoveTTLs should look again.
	nextPersist atomic.Int64
}

// New does no I/O.
func New(s *store.Store) *Keeper {
	return &Keeper{Store: s, eraseTurn: semaphore.NewWeighted(1), reclaimTurn: semaphore.NewWeighted(1)}
}

// BackgroundTask is work that is due once in each period. No answer depends on it.
type BackgroundTask struct {
	Every time.Duration // 0 for every few seconds
	Run   func(context.Context) error
	// Failure is what the log says when Run fails.
	Failure string
}

// BackgroundTasks lists the regular work. Each is run whatever becomes of the others.
func (k *Keeper) BackgroundTasks() []BackgroundTask {
	return []BackgroundTask{
		{0, k.FoldOwn, "the journal cannot be folded"},
		{0, k.WatchServers, "Redis's evictions cannot be recorded"},
		{time.Minute, k.DeleteExpired, "expired days cannot be deleted"},
		{time.Minute, k.FoldAll, "the journals of other processes cannot be folded"},
		{time.Minute, k.Pack, "closed buckets cannot be packed"},
		{time.Minute, k.Mend, "the registry cannot be checked or rebuilt"},
		{time.Hour, k.Prune, "expired entries cannot be removed from the registry"},
		{time.Minute, func(ctx context.Context) error { return k.finishJobs(ctx, jobLease) }, "an erase or a drop that was cut short cannot be finished"},
	}
}

// LongBackgroundTasks lists the regular work that can take minutes, and so must not hold up Chores.
func (k *Keeper) LongBackgroundTasks() []BackgroundTask {
	return []BackgroundTask{
		{0, k.RemoveTTLs, "history still has TTLs, so Redis may evict it"},
		{0, k.reclaimIfScarce, "no room can be made for new names"},
		{time.Hour, k.ReclaimWeekly, "unused names cannot be reclaimed"},
		{time.Minute, k.FinishKeep, "a change of retention that was cut short cannot be finished"},
	}
}

// Prune removes the registry entries whose pages have all expired.
func (k *Keeper) Prune(ctx context.Context) error {
	found, err := k.ReadEventList(ctx)
	if err != nil {
		return err
	}
	var calls []redisrun.Call
	for events := range redisrun.Split(append(found.EventNames, ident.DefaultEvent), store.RegistryLoad) {
		c := pruneScript.Call([]string{k.Keys.Meta(), k.Keys.Events()}, int(k.OldestStored(found).Date), found.Policy.KeepRevision)
		for _, event := range events {
			c.Keys = append(c.Keys, k.Keys.Registry(event))
			c.Args = append(c.Args, event)
		}
		calls = append(calls, c)
	}
	return k.Redis.RunAll(ctx, calls)
}
