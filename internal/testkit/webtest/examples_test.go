package webtest

import (
	"errors"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/httpapi"
	"github.com/rollcall/rollcall/internal/app/sidecar"
	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
	"github.com/rollcall/rollcall/internal/testkit/rig"
)

// example returns the one code block of a language in docs/http.md.
func example(t *testing.T, language string) string {
	t.Helper()
	return exampleIn(t, "http.md", "", language)
}

// exampleIn returns the one code block of a language under a page's heading, or with none in the whole page.
func exampleIn(t *testing.T, page, heading, language string) string {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(redistest.Root(t), "docs", page))
	testkit.Must(t, err)
	text := string(content)
	if heading != "" {
		_, text, _ = strings.Cut(text, "\n## "+heading+"\n")
		text, _, _ = strings.Cut(text, "\n## ")
	}
	blocks := regexp.MustCompile("(?s)```"+language+"\n(.*?)```").FindAllStringSubmatch(text, -1)
	if len(blocks) != 1 {
		t.Fatalf("%s %s has %d blocks of %s, and this test runs one", page, heading, len(blocks), language)
	}
	return blocks[0][1]
}

func TestTheCurlExamplePrintsWhatTheDocsShow(t *testing.T) {
	if _, err := exec.LookPath("curl"); err != nil {
		t.Skip("needs curl on PATH")
	}
	s, _ := sidecarSite(t, sidecar.Config{})
	cmd := exec.CommandContext(t.Context(), "sh", "-c", strings.ReplaceAll(example(t, "sh"), "localhost:8080/", s.url))
	cmd.Env = []string{"PATH=" + os.Getenv("PATH")} // and so no proxy
	output, err := cmd.CombinedOutput()             // curl fails at its --max-time
	timeless := func(text string) string {
		return strings.TrimSpace(regexp.MustCompile(`"as_of":"[^"]+"`).ReplaceAllString(text, `"as_of":...`))
	}
	if got, want := timeless(string(output)), timeless(example(t, "text")); got != want {
		t.Errorf("the example printed (%v):\n%s\nwant:\n%s", err, got, want)
	}
}

func TestTheBrowserExampleFollowsUsersAcrossA502(t *testing.T) {
	redistest.Slow(t)
	agg := rig.Start(t, redistest.Mini(t).Client(), aggregator.WithFlushInterval(100*time.Millisecond)).Aggregator
	var requests atomic.Int64
	app := gin.New()
	app.GET("/presence", httpapi.Presence(agg, func(c *gin.Context) (httpapi.Scope, error) {
		user, err := c.Cookie("session")
		scope := httpapi.Scope{User: user, Event: aggregator.DefaultEvent, Everybody: true}
		if requests.Add(1) == 1 {
			scope.Lifetime = time.Second
		}
		return scope, err
	}))
	// The app comes back at the same address, which for a port another test could take meanwhile.
	folder, err := os.MkdirTemp("", "app") //nolint:usetesting // t.TempDir is too long for a socket
	testkit.Must(t, err)
	defer os.RemoveAll(folder)
	socket := filepath.Join(folder, "socket")
	startApp := func() *http.Server {
		listener, err := net.Listen("unix", socket)
		testkit.Must(t, err)
		server := &http.Server{Handler: app}
		go func() { _ = server.Serve(listener) }()
		t.Cleanup(func() { _ = server.Close() })
		return server
	}
	first := startApp()
	proxy := startNginx(t, `
		location = / {
			default_type text/html;
			add_header Set-Cookie session=ann;
			return 200 "<title>app</title>";
		}
		location = /presence { proxy_pass http://unix:`+socket+`; }`)

	crowd := testkit.Numbers(1000, 12_000) // for a snapshot in two parts
	for _, id := range append(crowd, "18446744073709551617", "gone") {
		testkit.Must(t, agg.MarkString(id))
	}
	page := openTab(t, proxy)
	page.run(`let shown = new Set(); function show(online) { shown = new Set(online); }` + exampleIn(t, "presence.md", "In a browser", "js"))
	const state = `[shown.size, ...[...shown].filter(id => !/^\d{4,5}$/.test(id)).sort()].join(" ")`
	page.await(state, "12002 18446744073709551617 gone")

	redistest.Eventually(t, pagePatience, func() error {
		if requests.Load() < 2 {
			return errors.New("the page has not connected again after its stream's lifetime")
		}
		return nil
	})
	testkit.Must(t, agg.MarkString("data: 用户"))
	page.await(state, "12003 18446744073709551617 data: 用户 gone")
	testkit.Must(t, agg.Forget(t.Context(), "18446744073709551617"))
	page.await(state, "12002 data: 用户 gone")

	testkit.Must(t, first.Shutdown(t.Context()))
	page.await(state, "0")
	page.run(`void fetch("/presence").then((reply) => (window.proxyStatus = reply.status))`)
	page.await("window.proxyStatus", "502")
	testkit.Must(t, agg.Forget(t.Context(), "gone"))
	startApp()
	page.await(state, "12001 data: 用户")
}
