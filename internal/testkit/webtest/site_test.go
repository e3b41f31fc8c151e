package webtest

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/gin-gonic/gin"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/app/sidecar"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
)

// site is a server that a browser can reach.
type site struct {
	t          testing.TB
	url, token string
	statsd     string // the listener's address, if there is one
	client     *http.Client
}

func (s site) httpClient() *http.Client { return cmp.Or(s.client, http.DefaultClient) }

// sidecarSite runs a sidecar until stop is called or the test ends.
func sidecarSite(t testing.TB, cfg sidecar.Config) (s site, stop func()) {
	t.Helper()
	redistest.Slow(t)
	core, logs := observer.New(zap.InfoLevel)
	cfg.Listen, cfg.ShutdownTimeout, cfg.Log = "127.0.0.1:0", 4*time.Second, zap.New(core)
	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan struct{})
	go func() {
		defer close(done)
		if err := sidecar.Run(ctx, cfg); err != nil {
			t.Errorf("sidecar: %v", err)
		}
	}()
	stop = func() {
		cancel()
		<-done
	}
	t.Cleanup(stop)

	s = site{t: t, token: cfg.Token}
	redistest.Eventually(t, 2*pagePatience, func() error {
		listening := logs.FilterMessage("listening").All()
		if len(listening) == 0 {
			return fmt.Errorf("not listening yet: %v", logs.All())
		}
		s.url = listening[0].ContextMap()["dashboard"].(string)
		return nil
	})
	for _, entry := range logs.FilterMessageSnippet("taking StatsD").All() {
		s.statsd = entry.ContextMap()["address"].(string)
	}
	return s, stop
}

func (s site) mark(body string) {
	s.t.Helper()
	s.post("v1/marks?sync=true", body)
}

func (s site) forget(id string) {
	s.t.Helper()
	s.send(http.MethodDelete, "v1/users/"+id, "", http.StatusNoContent)
}

func (s site) post(path, body string) {
	s.t.Helper()
	s.send(http.MethodPost, path, body, http.StatusOK)
}

// get returns a route's reply.
func get[Reply any](s site, path string) (reply Reply) {
	s.t.Helper()
	if err := json.Unmarshal(s.send(http.MethodGet, path, "", http.StatusOK), &reply); err != nil {
		s.t.Fatal(err)
	}
	return reply
}

func (s site) send(method, path, body string, status int) []byte {
	s.t.Helper()
	request, err := http.NewRequestWithContext(s.t.Context(), method, s.url+path, strings.NewReader(body))
	if err != nil {
		s.t.Fatal(err)
	}
	request.Header.Set("Authorization", "Bearer "+s.token)
	response, err := s.httpClient().Do(request)
	if err != nil {
		s.t.Fatal(err)
	}
	defer response.Body.Close()
	reply, err := io.ReadAll(response.Body)
	if response.StatusCode != status || err != nil {
		s.t.Fatalf("%s %s %.100s: %s %s %v", method, path, body, response.Status, reply, err)
	}
	return reply
}

// zoneAtNoon returns a zone in which no day ends during a test.
func zoneAtNoon(t testing.TB) *time.Location {
	t.Helper()
	zone, err := time.LoadLocation(fmt.Sprintf("Etc/GMT%+d", time.Now().UTC().Hour()-12))
	if err != nil {
		t.Fatal(err)
	}
	return zone
}

// siteAtNoon runs a sidecar on which no day ends during a test.
func siteAtNoon(t *testing.T, opts ...aggregator.Option) site {
	t.Helper()
	s, _ := sidecarSite(t, sidecar.Config{Aggregator: append(opts, aggregator.WithZone(zoneAtNoon(t)))})
	return s
}

// markDaysAgo takes the IDs of each day as the inside of a JSON array.
func (s site) markDaysAgo(event string, days map[int]string) {
	s.t.Helper()
	for daysAgo, ids := range days {
		s.mark(fmt.Sprintf(`{"ids":[%s],"event":%q,"at":%q}`, ids, event, time.Now().UTC().AddDate(0, 0, -daysAgo).Format(time.RFC3339)))
	}
}

func TestMain(m *testing.M) {
	gin.SetMode(gin.TestMode)
	defer func() { closeChromium() }()
	m.Run()
}
