// Package compact keeps a namespace small and quick to read. It folds the journal into sheets (fold.go), packs
// the pages of closed buckets (pack.go), makes month summaries (summaries.go), prunes the registry, and deletes what
// is due but has no TTL (expiry.go).
//
// No answer depends on any of this. Any process may do it, several may at once, and each may stop at any point.
package compact

import (
	"context"
	_ "embed"
	"sync/atomic"

	"github.com/rollcall/rollcall/internal/ident"
	"github.com/rollcall/rollcall/internal/redisrun"
	"github.com/rollcall/rollcall/internal/store"
)

var (
	//go:embed lua/prune.lua
	pruneLua string

	pruneScript = store.NewScript(store.RegistryLua, pruneLua)
)

// Compactor folds, packs, prunes and expires one namespace. It is safe for concurrent use.
type Compactor struct {
	store       *store.Store
	packedPages atomic.Uint64
	// nextTTLCheck is the Unix time before which RemoveTTLs does not ask Redis whether it is due.
	nextTTLCheck atomic.Int64
}

// New does no I/O.
func New(s *store.Store) *Compactor { return &Compactor{store: s} }

// Prune removes the registry entries whose pages have all expired.
func (c *Compactor) Prune(ctx context.Context) error {
	found, err := c.store.ReadEventList(ctx)
	if err != nil {
		return err
	}
	keys := c.store.Keys
	oldestDay := int(c.store.OldestStored(found).Date)
	var calls []redisrun.Call
	for events := range redisrun.Split(append(found.EventNames, ident.DefaultEvent), store.RegistryLoad) {
		call := pruneScript.Call([]string{keys.Meta(), keys.Events()}, oldestDay, found.Policy.KeepRevision)
		for _, event := range events {
			call.Keys = append(call.Keys, keys.Registry(event))
			call.Args = append(call.Args, event)
		}
		calls = append(calls, call)
	}
	return c.store.Redis.RunAll(ctx, calls)
}
