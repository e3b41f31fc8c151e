package cli

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/httpapi"
	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
	"github.com/rollcall/rollcall/internal/testkit/rig"
)

// startServer serves the API and points the commands at it through the environment.
func startServer(t *testing.T, options ...aggregator.Option) (*httptest.Server, *rig.Namespace) {
	gin.SetMode(gin.TestMode)
	p, ns := rig.Embedded(t, append(options, aggregator.WithFlushInterval(time.Second))...)
	engine := gin.New()
	httpapi.Register(engine, p.Aggregator)
	server := httptest.NewServer(engine)
	t.Cleanup(server.Close)
	t.Setenv("ROLLCALL_SERVER", server.URL)
	return server, ns
}

func run(t *testing.T, args ...string) (stdout, stderr string, code int) {
	var out, errOut strings.Builder
	code = Run(t.Context(), args, &out, &errOut)
	return out.String(), errOut.String(), code
}

func expectOutput(t *testing.T, want string, args ...string) {
	t.Helper()
	if stdout, stderr, code := run(t, args...); stdout != want || code != 0 {
		t.Errorf("rollcall %q = %q, exit %d, stderr %q; want %q", args, stdout, code, stderr, want)
	}
}

func expectFailure(t *testing.T, mention string, args ...string) {
	t.Helper()
	stdout, stderr, code := run(t, args...)
	if code == 0 || stdout != "" || strings.Count(stderr, "\n") != 1 || !strings.Contains(stderr, mention) || strings.Contains(stderr, "s3cret") {
		t.Errorf("rollcall %q = %q, exit %d, stderr %q; want one line with %q and no secret", args, stdout, code, stderr, mention)
	}
}

func TestMarkCountAndList(t *testing.T) {
	_, ns := startServer(t)
	expectOutput(t, "", "list")
	expectOutput(t, "accepted 3\n", "mark", "1000", "0", "5")
	expectOutput(t, `{"accepted":1}`+"\n", "mark", "7", "--json", "--sync", "--at", ns.Now().Add(-time.Hour).Format(time.RFC3339))
	expectOutput(t, "accepted\n1\n", "mark", "9", "--csv", "--event", "review")

	minute := ns.Now().UTC().Truncate(time.Minute)
	from, to := minute.Add(-2*time.Hour).Format(time.RFC3339), minute.Add(time.Minute).Format(time.RFC3339)
	expectOutput(t, "3\n", "count")
	expectOutput(t, "1\n", "count", "--event", "review", "--max-age", "1s")
	expectOutput(t, fmt.Sprintf("count,from,to\n4,%s,%s\n", from, to), "count", "--last", "2h", "--csv")
	expectOutput(t, fmt.Sprintf(`{"count":4,"from":%q,"to":%q}`+"\n", from, to), "count", "--from", from, "--to", to, "--json")

	expectOutput(t, "0\n5\n7\n1000\n", "list", "--last", "2h", "--limit", "3")
	expectOutput(t, "id\n0\n5\n7\n1000\n", "list", "--last", "2h", "--limit", "1", "--csv")
	expectOutput(t, fmt.Sprintf(`{"ids":["0","5","7","1000"],"count":4,"from":%q,"to":%q}`+"\n", from, to), "list", "--last", "2h", "--limit", "3", "--json")
}

func TestAPartialMarkTakesTheGoodIDsAndNamesTheOthers(t *testing.T) {
	startServer(t)
	if _, stderr, code := run(t, "mark", "--partial", "a\tb"); code != 1 || !strings.Contains(stderr, "every ID was refused") {
		t.Errorf("with no good ID: exit %d, stderr %q", code, stderr)
	}
	stdout, stderr, code := run(t, "mark", "--partial", "7", "a\tb", "ann")
	if stdout != "accepted 2\n" || code != 0 || !strings.Contains(stderr, "refused ID number 2") || !strings.Contains(stderr, "control character") {
		t.Errorf("mark = %q, exit %d, stderr %q", stdout, code, stderr)
	}
	expectOutput(t, `{"accepted":1,"refused":[]}`+"\n", "mark", "--partial", "--json", "7")
	expectOutput(t, "7\nann\n", "list")
}

func TestWarningsGoToStderr(t *testing.T) {
	startServer(t)
	if stdout, stderr, code := run(t, "count", "--event", "typo"); stdout != "0\n" || code != 0 || !strings.Contains(stderr, "unknown_event") {
		t.Errorf("count = %q, exit %d, stderr %q; want 0 and a warning", stdout, code, stderr)
	}
}

func TestErrorsAreOneLineWithoutSecrets(t *testing.T) {
	_, ns := startServer(t)
	t.Setenv("ROLLCALL_LISTEN", "127.0.0.1:0")
	expectFailure(t, "empty", "mark", "1", "")
	expectFailure(t, "UTF-8", "mark", "\xff")
	expectFailure(t, "control", "mark", "a\nb")
	expectFailure(t, "in_future", "mark", "1", "--at", ns.Now().AddDate(1, 0, 0).Format(time.RFC3339))
	expectFailure(t, "soon", "count", "--last", "soon")
	expectFailure(t, "--csv", "count", "--json", "--csv")
	expectFailure(t, "--server", "count", "--server", "user:s3cret@localhost")
	expectFailure(t, "--token", "count", "--token", "--s3cret")
	expectFailure(t, "Mars/Olympus", "serve", "--zone", "Mars/Olympus")
	expectFailure(t, "--zone", "serve", "--bridge", "active_users")
	expectFailure(t, "--keep-days", "serve", "--keep-days", "0")
	expectFailure(t, "256MiB", "serve", "--max-buffer", "lots")
	expectFailure(t, "a{b}", "serve", "--prefix", "a{b}", "--ephemeral", "--log-level", "error")
	expectFailure(t, "--redis", "serve", "--redis", "redis://:s3cret@localhost:port")
	expectFailure(t, "unexpected argument", "serve", "redis://:s3cret@localhost")
	expectFailure(t, "unexpected argument", "serve", "redis://localhost?master_name=m&password=s3cret")
	expectFailure(t, "sentinel", "serve", "--redis-mode", "redis://:s3cret@localhost")
	expectFailure(t, "needs --redis", "serve", "--redis-mode", "cluster")
	expectFailure(t, "needs --redis", "serve", "--spool", t.TempDir())
	expectFailure(t, "--no-spool", "serve", "--ephemeral", "--redis", "redis://:s3cret@localhost")
	expectFailure(t, "--data", "serve", "--ephemeral", "--data", t.TempDir())
	expectFailure(t, "--ephemeral", "serve", "--no-spool")
	expectFailure(t, "--spool", "serve", "--no-spool", "--spool", t.TempDir(), "--redis", "redis://:s3cret@localhost")
	expectFailure(t, "path", "serve", "--redis-key=-----BEGIN s3cret")
	expectFailure(t, "--mark-token", "serve", "--mark-token", "--s3cret")
	expectFailure(t, "--max-names", "serve", "--max-names", "0", "--ephemeral", "--log-level", "error")
	expectFailure(t, "--cache", "serve", "--cache", "lots")
	expectOutput(t, "0\n", "count", "--period", "all")
}

func TestImport(t *testing.T) {
	_, ns := startServer(t)
	importing := func(rows string) []string {
		path := filepath.Join(t.TempDir(), "log.csv")
		if err := os.WriteFile(path, []byte("user,time\n"+rows), 0o600); err != nil {
			t.Fatal(err)
		}
		return []string{"import", path, "--id-column", "user", "--time-column", "time", "--event", "login"}
	}
	now, lastWeek := ns.Now(), ns.Now().AddDate(0, 0, -7)

	expectOutput(t, "imported 2 rows\n", importing(fmt.Sprintf("0,%d\n8,%s\n", now.Unix(), lastWeek.Format(time.RFC3339)))...)
	expectFailure(t, "--keep-days", importing("1,1365029107\n")...)
	expectFailure(t, "line 2", importing("2,noon\n")...)
	expectOutput(t, "0\n", "list", "--event", "login")
	expectOutput(t, "0\n8\n", "list", "--event", "login", "--period", "all")

	wholeBatch := strings.Repeat(fmt.Sprintf("3,%d\n", now.Unix()), importBatchRows)
	expectFailure(t, "the first 10000 rows are in Redis", importing(wholeBatch+"4,noon\n")...)
	expectOutput(t, "0\n3\n", "list", "--event", "login")
}

func TestBareHealthFollowsTheListenAddress(t *testing.T) {
	server, _ := startServer(t)
	t.Setenv("ROLLCALL_SERVER", "")
	t.Setenv("ROLLCALL_LISTEN", strings.TrimPrefix(server.URL, "http://127.0.0.1"))
	expectOutput(t, "ok\n", "health")
	server.Close()
	expectFailure(t, "no answer", "health")
}

func TestAnotherServiceIsNotTakenForRollcall(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/v1/active/count" {
			http.NotFound(w, r)
			return
		}
		fmt.Fprint(w, "{}")
	}))
	defer server.Close()
	for _, args := range [][]string{{"health"}, {"count"}, {"counts", "a"}, {"watch"}, {"mark", "1"}, {"seen", "1"}, {"forget", "1"}} {
		expectFailure(t, "--server", append(args, "--server", server.URL)...)
	}
}

func TestClientWaitsOutABusyServer(t *testing.T) {
	var calls atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if calls.Add(1) == 1 {
			http.Error(w, `{"error":{"code":"busy","message":"later"}}`, http.StatusTooManyRequests)
		} else if r.ContentLength > 0 {
			fmt.Fprint(w, `{"accepted":1}`)
		}
	}))
	defer server.Close()
	expectOutput(t, "accepted 1\n", "mark", "1", "--server", server.URL)
}

func TestStatusSaysWhyANumberMightBeLow(t *testing.T) {
	server := redistest.Real(t)
	p := rig.Start(t, server.Client())
	engine := gin.New()
	httpapi.Register(engine, p.Aggregator)
	site := httptest.NewServer(engine)
	t.Cleanup(site.Close)
	p.Deliver("review", "ann")
	testkit.Must(t, p.In("review").Forget(t.Context(), "ann"))
	server.Do("CONFIG", "SET", "maxmemory", 1)

	erased := regexp.MustCompile(`\nerased +1 +20\S+ +20\S+ +their marks in event "review"`)
	redistest.Eventually(t, 10*time.Second, func() error {
		stdout, stderr, _ := run(t, "status", "--server", site.URL)
		if !erased.MatchString(stdout) || strings.Count(stderr, "warning: Redis has reached maxmemory") != 1 {
			return fmt.Errorf("stdout is %q, and stderr %q", stdout, stderr)
		}
		return nil
	})
}
