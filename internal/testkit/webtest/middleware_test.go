package webtest

import (
	"bytes"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/gin-contrib/gzip"
	"github.com/gin-gonic/gin"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
	"github.com/rollcall/rollcall/internal/testkit/rig"
)

// onlyUnwraps is a wrapper as net/http asks for it, with no Flush of its own.
type onlyUnwraps struct{ http.ResponseWriter }

func (w onlyUnwraps) Unwrap() http.ResponseWriter { return w.ResponseWriter }

// heldBack is the writer of a Gin middleware that sends the reply when the route has returned.
type heldBack struct {
	gin.ResponseWriter
	body bytes.Buffer
}

func (w *heldBack) Write(data []byte) (int, error) { return w.body.Write(data) }
func (w *heldBack) Flush()                         {}

func holdBack(c *gin.Context) {
	held := &heldBack{ResponseWriter: c.Writer}
	c.Writer = held
	c.Next()
	_, _ = held.ResponseWriter.Write(held.body.Bytes())
}

var (
	flushingSetups = map[string]appSetup{
		"gzip":           {middleware: usualMiddleware()},
		"gzip from 100":  {middleware: usualMiddleware(gzip.WithMinLength(100))},
		"gzip from 2000": {middleware: usualMiddleware(gzip.WithMinLength(2000))},
		"only Unwrap method": {wrap: func(next http.Handler) http.Handler {
			return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { next.ServeHTTP(onlyUnwraps{w}, r) })
		}},
	}
	holdingSetups = map[string]appSetup{
		"TimeoutHandler": {wrap: func(next http.Handler) http.Handler { return http.TimeoutHandler(next, time.Hour, "") }},
		"a Gin timeout":  {middleware: []gin.HandlerFunc{holdBack}},
	}
)

func TestMetricsBackupsAndExportsComeWholeThroughMiddleware(t *testing.T) {
	for _, setups := range []map[string]appSetup{flushingSetups, holdingSetups} {
		for name, setup := range setups {
			t.Run(name, func(t *testing.T) {
				a := startApp(t, setup)
				metrics := string(a.site.send(http.MethodGet, "metrics", "", http.StatusOK))
				if !strings.HasPrefix(metrics, "# HELP go_gc_duration_seconds") || !strings.Contains(metrics, "\nrollcall_pending_marks 0\n") {
					t.Errorf("the metrics are %.200q", metrics)
				}
				for _, users := range []int{1, 40_000} {
					testkit.Must(t, a.agg.MarkBatchSync(t.Context(), aggregator.Marks{IDs: testkit.Spaced(0, 23, users)}))

					restored := rig.Start(t, redistest.Mini(t).Client())
					testkit.Get(restored.Restore(t.Context(), bytes.NewReader(a.site.send(http.MethodGet, "v1/backup", "", http.StatusOK))))(t)
					if count := testkit.Get(restored.Count(t.Context(), aggregator.Last(time.Hour)))(t); count.Users != users {
						t.Errorf("a backup of %d users has %d", users, count.Users)
					}
					got := bytes.TrimLeft(a.site.send(http.MethodGet, "v1/export?last=1h&step=minute", "", http.StatusOK), "\n")
					if want := a.direct.send(http.MethodGet, "v1/export?last=1h&step=minute", "", http.StatusOK); !bytes.Equal(got, want) {
						t.Errorf("an export of %d users has %d bytes, want %d", users, len(got), len(want))
					}
				}
			})
		}
	}
}

func TestAStreamIsSentAtOnceThroughMiddleware(t *testing.T) {
	for name, setup := range flushingSetups {
		t.Run(name, func(t *testing.T) {
			a := startApp(t, setup)
			a.direct.mark(`{"ids":[1]}`)
			changes := openStream(t, a.site.url+"v1/active/changes")
			if snapshot := changes.next("snapshot"); !strings.Contains(snapshot, `["1"]`) {
				t.Errorf("the snapshot is %s", snapshot)
			}
			a.direct.mark(`{"ids":[2]}`)
			for !strings.Contains(changes.next("change"), `"joined":["2"]`) {
				t.Log("a change came before that of the mark")
			}
		})
	}
}

func TestAStreamThatCannotBeFlushedFailsAtOnce(t *testing.T) {
	for name, setup := range holdingSetups {
		t.Run(name, func(t *testing.T) {
			refusal := startApp(t, setup).site.send(http.MethodGet, "v1/active/changes", "", http.StatusInternalServerError)
			if !bytes.HasPrefix(bytes.TrimSpace(refusal), []byte(`{"error":{"code":"internal","message":"the app's middleware holds back`)) {
				t.Errorf("the reply is %q", bytes.TrimSpace(refusal))
			}
		})
	}
}

func TestAStreamEndsCleanlyBeforeALimitThatItCannotLift(t *testing.T) {
	const limit = 10 * time.Second // the longest with a margin of a tenth, which a busy machine needs
	for name, setup := range map[string]appSetup{
		"WriteTimeout":   {writeTimeout: limit},
		"TimeoutHandler": {wrap: func(next http.Handler) http.Handler { return http.TimeoutHandler(next, limit, "") }},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			setup.middleware = usualMiddleware()
			a := startApp(t, setup)
			a.direct.mark(`{"ids":[1]}`)
			text := string(a.site.send(http.MethodGet, "v1/active/changes", "", http.StatusOK))
			if !strings.HasPrefix(text, "event: snapshot\n") || !strings.HasSuffix(text, "wraps the response writer\"\n\n") {
				t.Errorf("the stream was %q", text)
			}
		})
	}
}

func TestAGroupWithALastSlashHasItsPageBehindAStrippedPrefix(t *testing.T) {
	a := startApp(t, appSetup{wrap: func(next http.Handler) http.Handler { return http.StripPrefix("/tools", next) }})
	a.direct.mark(`{"ids":[1,2]}`)
	address := strings.Replace(a.site.url, "/admin/activity/", "/tools/admin/activity", 1)
	page := openTab(t, address)
	page.awaitCells("#online .figure", 2)
	page.expectNow("location.pathname", "/tools/admin/activity/")
}
