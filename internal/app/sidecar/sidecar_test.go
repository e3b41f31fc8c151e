package sidecar

import (
	"context"
	"encoding/json"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gin-gonic/gin"
	"go.uber.org/zap"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/aggregator/aggregatortest"
	"github.com/rollcall/rollcall/internal/api"
)

func TestMain(m *testing.M) {
	gin.SetMode(gin.TestMode)
	os.Exit(m.Run())
}

func TestEngineRefusesInTheErrorShape(t *testing.T) {
	agg, _ := aggregatortest.New(t)
	engine := newEngine(agg, accessChecks(Config{Token: "s3cret", MarkToken: "s3cret-marks"}, toThisMachine), zap.NewNop())
	engine.GET("/bug", func(*gin.Context) { panic("bug") })

	for _, c := range []struct {
		method, target, authorization string
		status                        int
		code                          api.Code
	}{
		{http.MethodGet, "/healthz", "", 200, ""},
		{http.MethodGet, "/readyz", "", 200, ""},
		{http.MethodPost, "/v1/marks/1", "Bearer s3cret", 202, ""},
		{http.MethodGet, "/v1/active", "bearer s3cret", 200, ""},
		{http.MethodGet, "/v1/active", "", 401, "unauthorized"},
		{http.MethodPost, "/v1/marks/2", "Bearer s3cre", 401, "unauthorized"},
		{http.MethodPost, "/v1/marks/3", "Basic s3cret", 401, "unauthorized"},
		{http.MethodPost, "/v1/marks/healthz", "", 401, "unauthorized"},
		{http.MethodPost, "/v1/marks/1", "Bearer s3cret-marks", 202, ""},
		{http.MethodPost, "/v1/marks", "Bearer s3cret-marks", 400, "bad_request"},
		{http.MethodPost, "/v1/marks/4", "Bearer s3cret-marky", 401, "unauthorized"},
		{http.MethodGet, "/v1/active", "Bearer s3cret-marks", 403, "forbidden"},
		{http.MethodGet, "/v1/marks", "Bearer s3cret-marks", 403, "forbidden"},
		{http.MethodPost, "/v1/flush", "Bearer s3cret-marks", 403, "forbidden"},
		{http.MethodPost, "/v1/active/check", "Bearer s3cret-marks", 403, "forbidden"},
		{http.MethodDelete, "/v1/users/1", "Bearer s3cret-marks", 403, "forbidden"},
		{http.MethodGet, "/v1/status", "", 401, "unauthorized"},
		{http.MethodGet, "/metrics", "", 401, "unauthorized"},
		{http.MethodGet, "/dashboard/../v1/active", "", 404, "not_found"},
		{http.MethodGet, "/v2/active", "Bearer s3cret", 404, "not_found"},
		{http.MethodGet, "/v1/active/", "Bearer s3cret", 404, "not_found"},
		{http.MethodGet, "/v1/marks", "Bearer s3cret", 405, "method_not_allowed"},
		{http.MethodGet, "/bug", "Bearer s3cret", 500, "internal"},
	} {
		request := httptest.NewRequest(c.method, c.target, nil)
		request.Header.Set("Authorization", c.authorization)
		recorder := httptest.NewRecorder()
		engine.ServeHTTP(recorder, request)

		reply := api.Failure{Error: &api.Error{}}
		err := json.Unmarshal(recorder.Body.Bytes(), &reply)
		if err != nil || recorder.Code != c.status || reply.Error.Code != c.code || strings.Contains(recorder.Body.String(), "s3cre") {
			t.Errorf("%s %s with %q = %d %s, want %d %s", c.method, c.target, c.authorization, recorder.Code, recorder.Body, c.status, c.code)
		}
	}
	if count, err := agg.Count(t.Context(), aggregator.Last(time.Hour)); err != nil || count.Users != 1 {
		t.Errorf("count = %d, %v; want only the mark that had the token", count.Users, err)
	}
}

func TestOpenServerNeedsATokenOrConsent(t *testing.T) {
	for _, c := range []struct {
		ip      string
		cfg     Config
		allowed bool
	}{
		{"127.0.0.1", Config{}, true},
		{"::1", Config{}, true},
		{"", Config{}, false},
		{"0.0.0.0", Config{}, false},
		{"192.0.2.1", Config{}, false},
		{"0.0.0.0", Config{Token: "s3cret"}, true},
		{"0.0.0.0", Config{NoAuth: true}, true},
		{"127.0.0.1", Config{Token: "s3cret\n"}, false},
		{"127.0.0.1", Config{MarkToken: "s3 cret"}, false},
		{"0.0.0.0", Config{MarkToken: "s3cret"}, false},
		{"127.0.0.1", Config{Token: "s3cret", MarkToken: "s3cret"}, false},
		{"127.0.0.1", Config{Token: "s3cret", ReadToken: "s3cret"}, false},
		{"127.0.0.1", Config{MarkToken: "s3cret", ReadToken: "s3cret"}, false},
		{"127.0.0.1", Config{ReadToken: "s3 cret"}, false},
		{"127.0.0.1", Config{ReadToken: "s3cret"}, true},
		{"0.0.0.0", Config{ReadToken: "s3cret"}, false},
		{"0.0.0.0", Config{Token: "t", MarkToken: "m", ReadToken: "r"}, true},
	} {
		if err := checkAccess(c.cfg, exposureOf(&net.TCPAddr{IP: net.ParseIP(c.ip)})); (err == nil) != c.allowed {
			t.Errorf("access on %q with %+v: %v, want allowed = %v", c.ip, c.cfg, err, c.allowed)
		}
	}
}

func TestServerAllowsFiveMinutesOfWorkAndOneForTheReply(t *testing.T) {
	server := newServer(nil, Config{}.hosting(), zap.NewNop())
	if work := api.HostingOf(server.BaseContext(nil)).WorkLimit; work != 5*time.Minute || server.WriteTimeout != time.Minute {
		t.Errorf("work may take %v and a reply %v", work, server.WriteTimeout)
	}
}

func TestServerAllowsFiveSecondsForHeadersAndTenForARequest(t *testing.T) {
	server := newServer(nil, Config{}.hosting(), zap.NewNop())
	if server.ReadHeaderTimeout != 5*time.Second || server.ReadTimeout != 10*time.Second {
		t.Errorf("headers may take %v and a request %v", server.ReadHeaderTimeout, server.ReadTimeout)
	}
}

func TestDrainingWaitsForWorkThatOutlivedItsRequest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		hosting := Config{}.hosting()
		server := newServer(nil, hosting, zap.NewNop())
		hosting.Background.Go(func() { time.Sleep(3 * time.Second) })
		began := time.Now()
		brief, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if err := drain(brief, server, hosting); err == nil || time.Since(began) != time.Second {
			t.Errorf("draining for a second = %v after %v, want it to give up", err, time.Since(began))
		}
		if err := drain(t.Context(), server, hosting); err != nil || time.Since(began) != 3*time.Second {
			t.Errorf("draining = %v after %v, want it to end with the work", err, time.Since(began))
		}
	})
}

func TestSpoolsAreApartForEachRedisAndPrefixWhateverTheCredentials(t *testing.T) {
	places := map[string]string{}
	for _, same := range [][]string{
		{"redis://cache", "rediss://user:pass@CACHE:6379/0?dial_timeout=1s", "redis://:other@cache:6379/", "redis://cache?db=0"},
		{"redis://cache/1", "redis://cache?db=1"},
		{"redis://cache:6380"},
		{"redis://other"},
		{"unix:///run/redis.sock", "unix://user:pass@/run/redis.sock?db=0"},
		{"unix:///run/redis.sock?db=1"},
		{"redis://[::1]:1?addr=b:2", "redis://b:2?addr=[::1]:1"},
		{"redis://s:26379?master_name=main", "redis://:a@s:26379/0?master_name=main&username=u&password=p"},
		{"redis://s:26379?master_name=other"},
	} {
		for _, prefix := range []string{"rollcall", "other"} {
			name := poolName(RedisConfig{URL: same[0]}, prefix)
			if earlier, taken := places[name]; taken {
				t.Errorf("%s with the prefix %s shares the spools of %s", same[0], prefix, earlier)
			}
			places[name] = same[0]
			for _, url := range same {
				if poolName(RedisConfig{URL: url}, prefix) != name {
					t.Errorf("%s does not share the spools of %s", url, same[0])
				}
			}
		}
	}
	// A later release has to find what this one has spooled.
	if name := poolName(RedisConfig{URL: "redis://cache"}, "rollcall"); name != "faf6091751b0c66d" {
		t.Errorf("the folder is now called %s", name)
	}
}
