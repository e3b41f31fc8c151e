package httpapi_test

import (
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/httpapi"
	"github.com/rollcall/rollcall/internal/config"
	"github.com/rollcall/rollcall/internal/redistest"
)

var format1 aggregator.Option = func(c *config.Config) { c.NewFormat = 1 }

func (s *service) expectUpgrade(route string) {
	s.t.Helper()
	if r := s.expect(200, route, ""); r.text != `{"format":2}` {
		s.t.Errorf("%s = %s, want format 2", route, r.text)
	}
	s.expectStatus(map[string]any{"format": 2.0})
}

func TestUpgradeIsMountedOnlyOnRequestAndSafeToRepeat(t *testing.T) {
	s := newService(t, format1)
	s.expect(200, "POST /v1/marks/1?sync=true", "")
	s.expect(202, "POST /v1/marks/ann", "")
	s.expect(404, "POST /v1/upgrade", "")

	httpapi.RegisterOperations(s.engine, s.agg)
	s.send("POST /v1/upgrade?force=maybe", "").expectRefusal(t, 400, "bad_request", "force")
	s.send("POST /v1/upgrade?dry_run=true", "").expectRefusal(t, 400, "bad_request", "dry_run")
	s.send("POST /v1/upgrade", `{"force":true}`).expectRefusal(t, 400, "bad_request", "no body")
	fromAnotherSite := httptest.NewRequest(http.MethodPost, "/v1/upgrade", nil)
	fromAnotherSite.Header.Set("Sec-Fetch-Site", "cross-site")
	s.serve(fromAnotherSite).expectRefusal(t, 403, "forbidden", "another origin")
	s.expectStatus(map[string]any{"format": 1.0})

	for range 2 {
		s.expectUpgrade("POST /v1/upgrade")
		s.expectActive("", "1", "ann")
	}
}

func TestUpgradeBesideTheFirstReleaseNeedsForce(t *testing.T) {
	rdb := redistest.Real(t).Client()
	agg, err := aggregator.New(rdb, format1)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = agg.Close(t.Context()) })
	s := serviceOn(t, agg)
	httpapi.RegisterOperations(s.engine, agg)
	s.expect(200, "POST /v1/marks/1?sync=true", "")
	// What a lane notes of a write by the first release.
	if err := rdb.HSet(t.Context(), "rollcall:{i0}:state", "released", time.Now().Unix()).Err(); err != nil {
		t.Fatal(err)
	}

	for _, route := range []string{"POST /v1/upgrade", "POST /v1/upgrade?force=false"} {
		s.send(route, "").expectRefusal(t, 409, "upgrade_refused", "first release")
	}
	s.expectStatus(map[string]any{"format": 1.0})
	s.expectUpgrade("POST /v1/upgrade?force=true")
	s.expectUpgrade("POST /v1/upgrade")
}
