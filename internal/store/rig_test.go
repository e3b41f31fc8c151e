package store_test

import (
	"testing"

	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/store"
	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
	"github.com/rollcall/rollcall/internal/testkit/rig"
)

// wanting returns an actor that asks for a zone and a retention of its own.
func wanting(t *testing.T, server *redistest.Server, wanted calendar.Calendar) *rig.Actor {
	a := rig.NewActor(t, server)
	a.Store.Wanted = wanted
	return a
}

func readMetadata(t *testing.T, r *rig.Actor, events ...string) store.Metadata {
	t.Helper()
	found, err := r.Store.ReadRepaired(t.Context(), store.Scope{Events: events})
	testkit.Must(t, err)
	return found
}
