package webtest

import (
	"bufio"
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gin-contrib/gzip"
	"github.com/gin-gonic/gin"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/httpapi"
	"github.com/rollcall/rollcall/internal/app/cli"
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

// bufferedUntilFlush is the writer of a middleware that passes on little until it is flushed, as brotli and zstd do.
type bufferedUntilFlush struct {
	gin.ResponseWriter
	buffer *bufio.Writer
}

func (w bufferedUntilFlush) Write(data []byte) (int, error) { return w.buffer.Write(data) }

func (w bufferedUntilFlush) Flush() {
	_ = w.buffer.Flush()
	w.ResponseWriter.Flush()
}

func bufferUntilFlush(c *gin.Context) {
	buffer := bufio.NewWriterSize(c.Writer, 1<<20)
	c.Writer = bufferedUntilFlush{c.Writer, buffer}
	c.Next()
	_ = buffer.Flush()
}

func timeoutHandler(limit time.Duration) func(http.Handler) http.Handler {
	return func(next http.Handler) http.Handler { return http.TimeoutHandler(next, limit, "") }
}

var (
	flushingSetups = map[string]appSetup{
		"gzip":           {middleware: usualMiddleware()},
		"gzip from 100":  {middleware: usualMiddleware(gzip.WithMinLength(100))},
		"gzip from 2000": {middleware: usualMiddleware(gzip.WithMinLength(2000))},
		"gzip on HTTP/2": {middleware: usualMiddleware(gzip.WithMinLength(2000)), http2: true},
		"a large buffer": {middleware: []gin.HandlerFunc{bufferUntilFlush}},
		"only Unwrap method": {wrap: func(next http.Handler) http.Handler {
			return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { next.ServeHTTP(onlyUnwraps{w}, r) })
		}},
	}
	holdingSetups = map[string]appSetup{
		"TimeoutHandler":          {wrap: timeoutHandler(time.Hour)},
		"TimeoutHandler and gzip": {wrap: timeoutHandler(time.Hour), middleware: usualMiddleware()},
		"a Gin timeout":           {middleware: []gin.HandlerFunc{holdBack}},
	}
)

func TestMetricsBackupsAndExportsComeWholeThroughMiddleware(t *testing.T) {
	eachSetup(t, func(t *testing.T, setup appSetup) {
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
			got := bytes.TrimLeft(a.site.send(http.MethodGet, "v1/export?period=today", "", http.StatusOK), "\n")
			if want := a.direct.send(http.MethodGet, "v1/export?period=today", "", http.StatusOK); !bytes.Equal(got, want) {
				t.Errorf("an export of %d users has %d bytes, want %d", users, len(got), len(want))
			}
		}
	})
}

func TestAStreamIsSentAtOnceThroughMiddleware(t *testing.T) {
	for name, setup := range flushingSetups {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			a := startApp(t, setup)
			a.direct.mark(`{"ids":[1]}`)
			changes := openStreamWith(t, a.site.httpClient(), a.site.url+"v1/active/changes")
			if snapshot := changes.next("snapshot"); !strings.Contains(snapshot, `["1"]`) {
				t.Errorf("the snapshot is %s", snapshot)
			}
			presence := openStreamWith(t, a.site.httpClient(), a.site.url+"presence")
			if snapshot := presence.next("snapshot"); !strings.Contains(snapshot, `["1"]`) {
				t.Errorf("the snapshot of Presence is %s", snapshot)
			}
			a.direct.mark(`{"ids":[2]}`)
			for !strings.Contains(changes.next("change"), `"joined":["2"]`) {
				t.Log("a change came before that of the mark")
			}
		})
	}
}

func TestWatchGoesOnThroughGzipAndAWriteTimeout(t *testing.T) {
	t.Parallel()
	a := startApp(t, appSetup{middleware: usualMiddleware(gzip.WithMinLength(2000)), writeTimeout: 2 * time.Second})
	a.direct.mark(`{"ids":[1]}`)
	ctx, cancel := context.WithTimeout(t.Context(), pagePatience)
	defer cancel()
	printed, out := io.Pipe()
	defer printed.Close()
	go func() {
		defer out.Close()
		cli.Run(ctx, []string{"watch", "--server", a.site.url}, out, out)
	}()
	var joined []string
	for lines := bufio.NewScanner(printed); len(joined) < 2 && lines.Scan(); {
		if id, isJoin := strings.CutPrefix(lines.Text(), "joined "); isJoin {
			joined = append(joined, id)
		} else if len(joined) == 1 && strings.Contains(lines.Text(), "connecting again") {
			a.direct.mark(`{"ids":[2]}`) // while nobody listens
		}
	}
	if !slices.Equal(joined, []string{"1", "2"}) {
		t.Errorf("joined: %q, want 1 and 2", joined)
	}
}

func TestAStreamThatCannotBeFlushedFailsAtOnce(t *testing.T) {
	const cause = `{"error":{"code":"internal","message":"the app's middleware holds back`
	want := func(t *testing.T, setup appSetup, path string, status int, start string) {
		s := startApp(t, setup).site
		s.client = &http.Client{Timeout: pagePatience}
		if reply := bytes.TrimSpace(s.send(http.MethodGet, path, "", status)); !bytes.HasPrefix(reply, []byte(start)) {
			t.Errorf("%s gives %q", path, reply)
		}
	}
	for name, setup := range holdingSetups {
		t.Run(name, func(t *testing.T) {
			want(t, setup, "v1/active/changes", http.StatusInternalServerError, cause)
			want(t, setup, "presence", http.StatusInternalServerError, cause)
		})
	}
	t.Run("a wrapper that sends only the header", func(t *testing.T) {
		copyBody := func(c *gin.Context) {
			held := &heldBack{ResponseWriter: c.Writer}
			c.Writer = flushesHeader{held}
			c.Next()
			_, _ = held.ResponseWriter.Write(held.body.Bytes())
		}
		want(t, checkedBy(copyBody), "v1/active/changes", http.StatusOK, "event: trouble\ndata: "+cause)
	})
}

// flushesHeader is a wrapper that holds back the body, and has no Flush of its own.
type flushesHeader struct{ *heldBack }

func (w flushesHeader) Flush() { w.ResponseWriter.Flush() }

func eachSetup(t *testing.T, test func(t *testing.T, setup appSetup)) {
	for _, setups := range []map[string]appSetup{flushingSetups, holdingSetups} {
		for name, setup := range setups {
			t.Run(name, func(t *testing.T) { test(t, setup) })
		}
	}
}

func TestOtherRepliesComeWholeThroughMiddleware(t *testing.T) {
	eachSetup(t, func(t *testing.T, setup appSetup) {
		setup.middleware = setup.middleware[:min(1, len(setup.middleware))] // without the CSRF check
		a := startApp(t, setup)
		for _, request := range []struct{ method, path, body string }{
			{http.MethodGet, "", ""},
			{http.MethodGet, "dashboard/signin.js", ""},
			{http.MethodGet, "openapi.yaml", ""},
			{http.MethodPost, "v1/marks?partial=true&sync=true", `{"ids":[1` + strings.Repeat(`,""`, 500) + `]}`},
			{http.MethodPost, "v1/marks?partial=true&sync=true", `{"ids":[2,""]}`},
		} {
			got := a.site.send(request.method, request.path, request.body, http.StatusOK)
			if want := a.direct.send(request.method, request.path, request.body, http.StatusOK); !bytes.Equal(got, want) {
				t.Errorf("%s %s has %d bytes, want %d", request.method, request.path, len(got), len(want))
			}
		}

		page := a.direct.send(http.MethodGet, "", "", http.StatusOK)
		request := testkit.Get(http.NewRequestWithContext(t.Context(), http.MethodGet, a.site.url, nil))(t)
		request.Header.Set("If-None-Match", fmt.Sprintf(`"%x"`, sha256.Sum256(page)))
		response, err := a.site.httpClient().Do(request)
		testkit.Must(t, err)
		defer response.Body.Close()
		if response.StatusCode != http.StatusNotModified {
			t.Errorf("a page that the browser has is answered with %s", response.Status)
		}

		if setup.http2 {
			return // the commands do not know the server's certificate
		}
		file := filepath.Join(t.TempDir(), "backup")
		for _, step := range [][2]string{
			{"backup " + file, "wrote a backup"},
			{"forget 1", "forgot"},
			{"restore " + file, "restored"},
			{"export --last 1h --step minute", "\n2,"},
		} {
			var out strings.Builder
			code := cli.Run(t.Context(), append(strings.Fields(step[0]), "--server", a.site.url), &out, &out)
			if code != 0 || !strings.Contains(out.String(), step[1]) {
				t.Errorf("rollcall %s exits %d with %q", step[0], code, out.String())
			}
		}
	})
}

func TestABackupThatFailsHalfwayIsNoWholeReplyBehindMiddleware(t *testing.T) {
	for name, setup := range map[string]appSetup{
		"gzip":           {middleware: usualMiddleware()},
		"gzip from 2000": {middleware: usualMiddleware(gzip.WithMinLength(2000))},
		"TimeoutHandler": {wrap: timeoutHandler(time.Hour)},
	} {
		t.Run(name, func(t *testing.T) {
			setup.middleware = append(setup.middleware, func(c *gin.Context) { c.Writer = &failsLater{ResponseWriter: c.Writer} })
			a := startApp(t, setup)
			testkit.Must(t, a.agg.MarkBatchSync(t.Context(), aggregator.Marks{IDs: testkit.Spaced(0, 23, 100_000)}))
			request := testkit.Get(http.NewRequestWithContext(t.Context(), http.MethodGet, a.site.url+"v1/backup", nil))(t)
			response, err := http.DefaultClient.Do(request)
			testkit.Must(t, err)
			defer response.Body.Close()
			if part, err := io.ReadAll(response.Body); err == nil {
				t.Errorf("the reply is %s, and ends cleanly after %d bytes", response.Status, len(part))
			}
		})
	}
}

// failsLater stands for any failure of a backup once its reply has begun.
type failsLater struct {
	gin.ResponseWriter
	begun bool
}

func (w *failsLater) Write(data []byte) (int, error) {
	if w.begun {
		return 0, io.ErrClosedPipe
	}
	w.begun = true
	return w.ResponseWriter.Write(data)
}

func TestAWaitForArrivalsEndsBeforeATimeoutHandlerDoes(t *testing.T) {
	t.Parallel()
	a := startApp(t, appSetup{wrap: timeoutHandler(4 * time.Second)})
	if reply := a.site.send(http.MethodPost, "v1/arrivals/g?wait=1m", "", http.StatusOK); string(reply) != `{"arrivals":[]}` {
		t.Errorf("the reply is %s", reply)
	}
}

func TestAStreamEndsCleanlyBeforeALimitThatItCannotLift(t *testing.T) {
	const limit = 10 * time.Second // the longest with a margin of a tenth, which a busy machine needs
	for name, setup := range map[string]appSetup{
		"WriteTimeout":           {writeTimeout: limit},
		"WriteTimeout on HTTP/2": {writeTimeout: limit, http2: true},
		"a deadline": {wrap: func(next http.Handler) http.Handler {
			return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				ctx, cancel := context.WithTimeout(r.Context(), limit)
				defer cancel()
				next.ServeHTTP(w, r.WithContext(ctx))
			})
		}},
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

func TestAScopeThatHasRepliedStartsNoStreamBehindGzip(t *testing.T) {
	agg := rig.Start(t, redistest.Mini(t).Client()).Aggregator
	engine := gin.New()
	engine.GET("/", gzip.Gzip(gzip.DefaultCompression, gzip.WithMinLength(2000)),
		httpapi.Presence(agg, func(c *gin.Context) (httpapi.Scope, error) {
			c.String(http.StatusOK, "not for you")
			return httpapi.Scope{User: "ann", Event: "active", Lifetime: time.Second}, nil
		}))
	server := httptest.NewServer(engine)
	defer server.Close()
	if reply := (site{t: t, url: server.URL}).send(http.MethodGet, "/", "", http.StatusOK); string(reply) != "not for you" {
		t.Errorf("the reply is %q", strings.ReplaceAll(string(reply), "\n", ""))
	}
}

func TestAStreamBehindGzipEndsWhenItsClientLeaves(t *testing.T) {
	ended := make(chan struct{})
	noteEnd := func(c *gin.Context) {
		defer close(ended)
		c.Next()
	}
	a := startApp(t, appSetup{middleware: append(usualMiddleware(), noteEnd)})
	t.Run("the client", func(t *testing.T) { openStream(t, a.site.url+"presence").next("snapshot") })
	select {
	case <-ended:
	case <-time.After(pagePatience):
		t.Error("the stream goes on without a client")
	}
}
