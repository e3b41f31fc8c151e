package upkeep_test

import (
	"testing"

	"github.com/rollcall/rollcall/internal/config"
	"github.com/rollcall/rollcall/internal/store/upkeep"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
	"github.com/rollcall/rollcall/internal/testkit/storetest"
)

// rig is one process's keeper, on a clock that starts at noon.
type rig struct {
	*upkeep.Keeper
	t      *testing.T
	server *redistest.Server
	clock  *config.ManualClock
}

func open(t *testing.T, server *redistest.Server) *rig {
	s, clock := storetest.Open(server.Client())
	return &rig{upkeep.New(s), t, server, clock}
}

func each(t *testing.T, test func(*testing.T, *rig)) {
	redistest.Each(t, func(t *testing.T, server *redistest.Server) { test(t, open(t, server)) })
}

var (
	noon, week  = storetest.Noon, storetest.Week
	marks, must = storetest.Marks, storetest.Must
)
