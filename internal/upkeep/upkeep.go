// Package upkeep is the work on a namespace that any process may do: folding,
// packing, pruning, erasing and upgrading. It goes in bounded steps, and may stop after any of them.
package upkeep

import (
	"context"
	"embed"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/rollcall/rollcall/internal/ident"
	"github.com/rollcall/rollcall/internal/redisrun"
	"github.com/rollcall/rollcall/internal/store"
)

//go:embed lua
var luaFiles embed.FS

var pruneScript = redisrun.NewScript(store.Lua(luaFiles, "registry", "prune"))

// Keeper is safe for concurrent use.
type Keeper struct {
	*store.Store
	sweeps      *semaphore.Weighted
	packedPages atomic.Uint64
}

// New does no I/O.
func New(s *store.Store) *Keeper { return &Keeper{Store: s, sweeps: semaphore.NewWeighted(maxSweeps)} }

// Chore is work that is due once in each period. No answer depends on it.
type Chore struct {
	Every time.Duration // 0 for every few seconds
	Run   func(context.Context) error
	// Failure is what the log says when Run fails.
	Failure string
}

// Chores lists the regular work. Each is run whatever becomes of the others.
func (k *Keeper) Chores() []Chore {
	return []Chore{
		{0, k.FoldOwn, "the journal cannot be folded"},
		{time.Minute, k.FoldAll, "the journals of other processes cannot be folded"},
		{time.Minute, k.Pack, "closed buckets cannot be packed"},
		{time.Minute, k.Mend, "the registry cannot be checked or rebuilt"},
		{time.Hour, k.Prune, "expired entries cannot be removed from the registry"},
		{time.Hour, k.FinishErasing, "an erase that was cut short cannot be finished"},
	}
}

// Prune removes the registry entries whose pages have all expired.
func (k *Keeper) Prune(ctx context.Context) error {
	found, err := k.Survey(ctx, true)
	if err != nil {
		return err
	}
	var calls []redisrun.Call
	for events := range redisrun.Split(append(found.EventNames, ident.DefaultEvent), store.RegistryLoad) {
		calls = append(calls, k.RegistryCall(pruneScript, int(k.OldestStored(found).Date), events))
	}
	return k.RunAll(ctx, calls)
}
