package sidecar

import (
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/gin-gonic/gin"
	"go.uber.org/zap"

	"github.com/rollcall/rollcall/aggregator/aggregatortest"
	"github.com/rollcall/rollcall/internal/api"
)

func TestAccessChecksRefuseStrangers(t *testing.T) {
	agg, _ := aggregatortest.New(t)
	engineWith := func(cfg Config, exposed exposure) *gin.Engine {
		cfg.Log = zap.NewNop()
		return newEngine(agg, accessChecks(cfg, exposed), cfg.Log)
	}
	servers := map[string]*gin.Engine{
		"local":      engineWith(Config{Listen: "devbox:8080"}, toThisMachine),
		"no-auth":    engineWith(Config{NoAuth: true}, toNetwork),
		"socket":     engineWith(Config{}, toLocalPrograms),
		"marks only": engineWith(Config{MarkToken: "m", NoAuth: true}, toNetwork),
	}
	for _, c := range []struct {
		server, host, header string
		read, write          int
	}{
		{"local", "127.0.0.1:8080", "", 200, 202},
		{"local", "[::1]:8080", "", 200, 202},
		{"local", "LocalHost", "", 200, 202},
		{"local", "devbox:8080", "", 200, 202},
		{"local", "localhost:8080", "Origin: http://localhost:8080", 200, 202},
		{"local", "localhost:8080", "Sec-Fetch-Site: same-origin", 200, 202},
		{"local", "localhost:8080", "Origin: http://localhost:3000", 403, 403},
		{"local", "localhost:8080", "Origin: null", 403, 403},
		{"local", "localhost:8080", "Sec-Fetch-Site: cross-site", 403, 403},
		{"local", "localhost:8080", "Sec-Fetch-Site: cross-site\nSec-Fetch-Dest: document", 200, 403},
		{"local", "other.test:8080", "Origin: http://other.test:8080", 403, 403},
		{"local", "localhost.other.test", "", 403, 403},
		{"local", "127.0.0.1.other.test", "", 403, 403},
		{"no-auth", "rollcall.default:8080", "", 200, 202},
		{"no-auth", "rollcall:8080", "Origin: http://other.test", 403, 403},
		{"socket", "unix", "", 200, 202},
		{"socket", "unix", "Origin: http://other.test", 403, 403},
		{"marks only", "rollcall", "", 401, 401},
		{"marks only", "rollcall", "Authorization: Bearer ", 401, 401},
		{"marks only", "rollcall", "Authorization: Bearer m", 403, 202},
	} {
		status := func(method, path string) int {
			request, recorder := httptest.NewRequest(method, "http://"+c.host+path, nil), httptest.NewRecorder()
			for line := range strings.Lines(c.header) {
				name, value, _ := strings.Cut(strings.TrimSuffix(line, "\n"), ": ")
				request.Header.Set(name, value)
			}
			servers[c.server].ServeHTTP(recorder, request)
			return recorder.Code
		}
		if read, write := status(http.MethodGet, "/v1/active"), status(http.MethodPost, "/v1/marks/1"); read != c.read || write != c.write {
			t.Errorf("%+v: read = %d, write = %d", c, read, write)
		}
	}
}

func TestEachTokenOpensItsOwnRoutesAndNoOthers(t *testing.T) {
	open := []string{"GET /healthz", "GET /readyz", "GET /", "GET /dashboard/*file"}
	opens := map[string][]string{
		"":  nil,
		"m": {"POST /v1/marks", "POST /v1/marks/*id", "POST /v1/sessions/*name", "DELETE /v1/sessions/*name"},
		"r": {
			"GET /v1/active", "GET /v1/active/count", "POST /v1/active/check", "GET /v1/active/changes", "GET /v1/counts", "POST /v1/last-seen",
			"GET /v1/series", "GET /v1/retention", "POST /v1/segment", "GET /v1/events", "GET /v1/export", "GET /v1/status", "GET /metrics", "GET /openapi.yaml",
			"GET /v1/activity", "GET /v1/frequency", "GET /v1/lifecycle",
			"GET /v1/active/check", "GET /v1/last-seen", "GET /v1/segment",
		},
	}
	// A query changes nothing, so one that is added to the table is for the read token too.
	for _, route := range api.Routes {
		if route.Query != nil {
			opens["r"] = append(opens["r"], route.Method+" "+route.Path)
		}
	}
	agg, _ := aggregatortest.New(t)
	for _, cfg := range []Config{{Token: "t", MarkToken: "m", ReadToken: "r"}, {MarkToken: "m"}, {ReadToken: "r"}} {
		passed := func(c *gin.Context) { c.AbortWithStatus(http.StatusTeapot) }
		engine := newEngine(agg, append(accessChecks(cfg, toThisMachine), passed), zap.NewNop())
		engine.GET("/v1/added-later")
		for _, route := range engine.Routes() {
			name := route.Method + " " + route.Path
			for _, given := range []string{"", "t", "m", "r"} {
				isSet := given != "" && slices.Contains([]string{cfg.Token, cfg.MarkToken, cfg.ReadToken}, given)
				want := http.StatusUnauthorized
				if slices.Contains(open, name) || isSet && (given == "t" || slices.Contains(opens[given], name)) {
					want = http.StatusTeapot
				} else if isSet {
					want = http.StatusForbidden
				}
				request, recorder := httptest.NewRequest(route.Method, route.Path, nil), httptest.NewRecorder()
				request.Header.Set("Authorization", "Bearer "+given)
				engine.ServeHTTP(recorder, request)
				if recorder.Code != want {
					t.Errorf("%s with %q on %+v = %d, want %d", name, given, cfg, recorder.Code, want)
				}
				canRead := isSet && given != "m"
				if challenged := recorder.Header().Get("WWW-Authenticate") != ""; name == "GET /healthz" && challenged == canRead {
					t.Errorf("with %q on %+v, the dashboard asks for a token: %v", given, cfg, challenged)
				}
			}
		}
	}
}

// measureAccessChecks calls measure, for each kind of access check, with a function that takes a mark through it.
func measureAccessChecks(tb testing.TB, measure func(name string, pass func())) {
	markToken := strings.Repeat("t", 40)
	for name, checks := range map[string][]gin.HandlerFunc{
		"local":  accessChecks(Config{}, toThisMachine),
		"tokens": accessChecks(Config{Token: strings.ToUpper(markToken), MarkToken: markToken}, toThisMachine),
	} {
		engine := gin.New()
		engine.POST("/v1/marks", func(c *gin.Context) {
			measure(name, func() {
				for _, check := range checks {
					check(c)
				}
			})
		})
		request, recorder := httptest.NewRequest(http.MethodPost, "http://127.0.0.1:8080/v1/marks", nil), httptest.NewRecorder()
		request.Header.Set("Authorization", "Bearer "+markToken)
		engine.ServeHTTP(recorder, request)
		if recorder.Code != http.StatusOK {
			tb.Fatalf("the check %s answered %d", name, recorder.Code)
		}
	}
}

func TestAccessChecksAllocateNothingForAMark(t *testing.T) {
	measureAccessChecks(t, func(name string, pass func()) {
		if allocations := testing.AllocsPerRun(1000, pass); allocations != 0 {
			t.Errorf("the check %s made %v allocations, want 0", name, allocations)
		}
	})
}

func BenchmarkAccessChecks(b *testing.B) {
	measureAccessChecks(b, func(name string, pass func()) {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				pass()
			}
		})
	})
}

func TestStatsDBeyondLoopbackNeedsConsent(t *testing.T) {
	for host, local := range map[string]bool{"127.0.0.1": true, "[::1]": true, "": false, "0.0.0.0": false, "[::]": false, "192.0.2.1": false} {
		for _, public := range []bool{false, true} {
			_, err := StatsDConfig{Public: public}.udpAddress("udp://" + host + ":8125")
			if (err == nil) != (local || public) || (err != nil && !strings.Contains(err.Error(), "--statsd-public")) {
				t.Errorf("on %q with consent = %v: %v", host, public, err)
			}
		}
	}
}
