package store_test

import (
	"testing"

	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/store"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
	"github.com/rollcall/rollcall/internal/testkit/storetest"
)

// rig is one process's store, on a clock that stands at noon.
type rig struct {
	*store.Store
	t      *testing.T
	server *redistest.Server
}

func open(t *testing.T, server *redistest.Server, wanted calendar.Calendar) *rig {
	s, _ := storetest.Open(server.Client())
	s.Wanted = wanted
	return &rig{s, t, server}
}

func each(t *testing.T, test func(*testing.T, *rig)) {
	redistest.Each(t, func(t *testing.T, server *redistest.Server) { test(t, open(t, server, week)) })
}

func (r *rig) survey(events ...string) store.Metadata {
	r.t.Helper()
	found, err := r.ReadRepaired(r.t.Context(), store.Scope{Events: events})
	must(r.t, err)
	return found
}

var (
	noon, week  = storetest.Noon, storetest.Week
	marks, must = storetest.Marks, storetest.Must
)
