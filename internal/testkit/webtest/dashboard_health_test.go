package webtest

import (
	"context"
	"net"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"github.com/gin-gonic/gin"

	"github.com/rollcall/rollcall/aggregator/aggregatortest"
	"github.com/rollcall/rollcall/httpapi"
	"github.com/rollcall/rollcall/internal/api"
)

func TestHealthShowsStatsDCounts(t *testing.T) {
	var counts atomic.Pointer[api.StatsDCounts]
	counts.Store(&api.StatsDCounts{Datagrams: 2, Marks: 1500, Ignored: 1, Refused: map[string]uint64{"sampled": 0}})
	hosting := &api.Hosting{StatsD: func() api.StatsDCounts { return *counts.Load() }}
	agg, _ := aggregatortest.New(t)
	engine := gin.New()
	httpapi.Register(engine, agg)
	server := httptest.NewUnstartedServer(engine)
	server.Config.BaseContext = func(net.Listener) context.Context { return hosting.Context() }
	server.Start()
	t.Cleanup(server.Close)

	page := openTab(t, server.URL+"/#view=health")
	page.awaitText("#process dl", ".* StatsD marks 1,500 In 2 datagrams; 1 line ignored Refused StatsD lines 0 None Dropped datagrams Unknown .*")

	counts.Store(&api.StatsDCounts{Refused: map[string]uint64{"sampled": 4}, Dropped: new(uint64(3))})
	page.awaitText("#process dl", `.* Refused StatsD lines 4 4 sampled Dropped datagrams 3 .*`)
	page.awaitText("#process .warn", ".*4")
	page.awaitText("#process .bad", "3")
}
