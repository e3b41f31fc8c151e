package rig

import (
	"context"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/config"
	"github.com/rollcall/rollcall/internal/store"
	"github.com/rollcall/rollcall/internal/store/upkeep"
	"github.com/rollcall/rollcall/internal/testkit"
)

// Compactor does the background work of the default namespace when it is told to, by a clock of its own.
func Compactor(client redis.UniversalClient, now func() time.Time) *upkeep.Keeper {
	return upkeep.New(store.New(client, store.Config{Prefix: config.Default().Prefix, Now: now}))
}

// CompactorOn does the namespace's background work when it is told to.
func (n *Namespace) CompactorOn(client redis.UniversalClient) *upkeep.Keeper {
	return upkeep.New(store.New(client, store.Config{Prefix: n.Prefix, Now: n.Clock.Now}))
}

// Fold moves all unfolded marks into sheets.
func (n *Namespace) Fold() {
	n.t.Helper()
	testkit.Must(n.t, n.CompactorOn(n.Client).Fold(context.Background(), bitpage.AllLanes))
}
