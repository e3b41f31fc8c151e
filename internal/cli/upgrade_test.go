package cli

import (
	"net/http/httptest"
	"testing"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/httpapi"
	"github.com/rollcall/rollcall/internal/config"
	"github.com/rollcall/rollcall/internal/redistest"
)

func TestUpgradeIsForcedOnlyByItsFlag(t *testing.T) {
	gin.SetMode(gin.TestMode)
	rdb := redistest.Real(t).Client()
	agg, err := aggregator.New(rdb, func(c *config.Config) { c.NewFormat = 1 })
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = agg.Close(t.Context()) })
	engine := gin.New()
	httpapi.RegisterOperations(engine, agg)
	server := httptest.NewServer(engine)
	t.Cleanup(server.Close)
	t.Setenv("ROLLCALL_SERVER", server.URL)
	if err := agg.MarkBatchSync(t.Context(), aggregator.Marks{IDs: []string{"1"}}); err != nil {
		t.Fatal(err)
	}
	// What a lane notes of a write by the first release.
	if err := rdb.HSet(t.Context(), "rollcall:{i0}:state", "released", time.Now().Unix()).Err(); err != nil {
		t.Fatal(err)
	}

	t.Setenv("ROLLCALL_FORCE", "true")
	expectFailure(t, "upgrade_refused", "upgrade")
	expectOutput(t, "the namespace is in storage format 2\n", "upgrade", "--force")
	expectOutput(t, `{"format":2}`+"\n", "upgrade", "--json")
	expectOutput(t, "format\n2\n", "upgrade", "--csv")
}
