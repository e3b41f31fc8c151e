package rig

import (
	"context"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/config"
	"github.com/rollcall/rollcall/internal/store"
	"github.com/rollcall/rollcall/internal/store/admin"
	"github.com/rollcall/rollcall/internal/store/compact"
	"github.com/rollcall/rollcall/internal/testkit"
)

// Store opens the default namespace as another process would, with a clock of its own.
func Store(client redis.UniversalClient, now func() time.Time) *store.Store {
	return store.New(client, store.Config{Prefix: config.Default().Prefix, Now: now})
}

// Compactor folds, packs and prunes the default namespace when it is told to.
func Compactor(client redis.UniversalClient, now func() time.Time) *compact.Compactor {
	return compact.New(Store(client, now))
}

// Admin erases, drops and reclaims in a store when it is told to.
func Admin(s *store.Store) *admin.Admin { return admin.New(s, compact.New(s)) }

// StoreOn opens the namespace as another process would.
func (n *Namespace) StoreOn(client redis.UniversalClient) *store.Store {
	return store.New(client, store.Config{Prefix: n.Prefix, Now: n.Clock.Now})
}

// CompactorOn folds, packs and prunes the namespace when it is told to.
func (n *Namespace) CompactorOn(client redis.UniversalClient) *compact.Compactor {
	return compact.New(n.StoreOn(client))
}

// AdminOn erases, drops and reclaims in the namespace when it is told to.
func (n *Namespace) AdminOn(client redis.UniversalClient) *admin.Admin {
	return Admin(n.StoreOn(client))
}

// Fold moves all unfolded marks into sheets.
func (n *Namespace) Fold() {
	n.t.Helper()
	testkit.Must(n.t, n.CompactorOn(n.Client).Fold(context.Background(), bitpage.AllLanes))
}
