package cli

import (
	"bytes"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/httpapi"
	"github.com/rollcall/rollcall/internal/api"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
	"github.com/rollcall/rollcall/internal/testkit/rig"
)

func serveWith(t *testing.T, handler http.Handler) {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	t.Setenv("ROLLCALL_SERVER", server.URL)
}

// startOperatedServer marks the users 1, 2, 3 and ann in the given events.
func startOperatedServer(t *testing.T, events ...string) {
	gin.SetMode(gin.TestMode)
	p, _ := rig.Embedded(t, aggregator.WithFlushInterval(time.Second))
	engine := gin.New()
	httpapi.Register(engine, p.Aggregator)
	httpapi.RegisterOperations(engine, p.Aggregator)
	serveWith(t, engine)
	for _, event := range events {
		expectOutput(t, "accepted 4\n", "mark", "1", "2", "3", "ann", "--event", event, "--sync")
	}
}

func fileWith(t *testing.T, content string) string {
	path := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestForgetManyAndDropEvent(t *testing.T) {
	redistest.Slow(t)
	startOperatedServer(t, "a", "b")
	expectFailure(t, "--file", "forget", "--event", "1")
	expectFailure(t, "empty", "forget", "1", "--event", "")
	expectFailure(t, "empty", "forget", "1", "--event=")
	expectFailure(t, "--event", "forget", "1", "--event")
	expectFailure(t, "pattern", "forget", "1", "--event", "*")
	expectFailure(t, "empty", "forget", "1", "--file", fileWith(t, "\r\n"))
	expectFailure(t, "no IDs", "forget", "1", "--file", fileWith(t, "user_id\r\n"))
	expectFailure(t, "line 2", "forget", "--file", fileWith(t, "1\n2,3\n"))
	expectFailure(t, "pattern", "drop-event", "*")
	expectFailure(t, "active", "drop-event", "active")
	expectOutput(t, "forgot 1 user in a\n", "forget", "1", "--event", "a")
	expectOutput(t, "2\n3\nann\n", "list", "--event", "a")
	expectOutput(t, "1\n2\n3\nann\n", "list", "--event", "b")

	t.Setenv("ROLLCALL_EVENT", "a")
	t.Setenv("ROLLCALL_FILE", fileWith(t, "1\n"))
	expectOutput(t, `{"known":1,"users":2}`+"\n", "forget", "2", "2", "stranger", "--json")
	expectOutput(t, "forgot 2 users\n", "forget", "3", "--file", fileWith(t, "\uFEFFann\r\n\r\n3\r\n"))
	t.Setenv("ROLLCALL_EVENT", "") // which list refuses
	expectOutput(t, "1\n", "list", "--event", "*")
	expectOutput(t, "dropped b\n", "drop-event", "b")
	expectOutput(t, "", "list", "--event", "*")
}

func TestSettingsIgnoreTheEnvironmentAndReclaimCounts(t *testing.T) {
	redistest.Slow(t)
	startOperatedServer(t, "a")
	t.Setenv("ROLLCALL_KEEP_DAYS", "900d")
	t.Setenv("ROLLCALL_DISCARD", "true")
	const header = "zone,keep_minutes,keep_hours,keep_days,format\n"
	expectOutput(t, header+"UTC,2h,8d,400d,2\n", "settings", "--csv")
	expectOutput(t, header+"UTC,3h,8d,400d,2\n", "settings", "--csv", "--keep-minutes", "180m")
	expectFailure(t, "discard", "settings", "--keep-days", "30d")
	expectFailure(t, "--discard needs", "settings", "--discard")
	expectOutput(t, "zone  keep_minutes  keep_hours  keep_days  format\nUTC   3h            8d          30d        2\n", "settings", "--keep-days", "30d", "--discard")

	expectOutput(t, "dropped a\n", "drop-event", "a")
	expectOutput(t, "removed 1 name\n", "reclaim")
}

func TestOperationsNameTheCureWhereAnAppLacksThem(t *testing.T) {
	startServer(t)
	for _, args := range [][]string{{"forget", "1", "2"}, {"drop-event", "a"}, {"reclaim"}, {"backup", "-"}} {
		expectFailure(t, "RegisterOperations", args...)
	}
}

func TestBackupAndRestore(t *testing.T) {
	redistest.Slow(t)
	for _, name := range []string{"backup", "backup.gz"} {
		startOperatedServer(t, "a")
		path := filepath.Join(t.TempDir(), name)
		if stdout, stderr, code := run(t, "backup", path); code != 0 || !strings.Contains(stdout, path) {
			t.Fatalf("backup = %q, exit %d, stderr %q", stdout, code, stderr)
		}
		whole, _ := os.ReadFile(path)
		cut := filepath.Join(t.TempDir(), name)
		if err := os.WriteFile(cut, whole[:len(whole)-1], 0o600); err != nil {
			t.Fatal(err)
		}

		startOperatedServer(t)
		expectFailure(t, cut, "restore", cut)
		expectOutput(t, "", "list", "--event", "*")
		if stdout, stderr, code := run(t, "restore", path); code != 0 || !strings.HasPrefix(stdout, "restored 12 marks") {
			t.Errorf("restore = %q, exit %d, stderr %q", stdout, code, stderr)
		}
		expectOutput(t, "1\n2\n3\nann\n", "list", "--event", "a")
	}
}

func TestOnlyAWholeBackupReplacesAFile(t *testing.T) {
	redistest.Slow(t)
	startOperatedServer(t, "a")
	whole, _, _ := run(t, "backup", "-")
	flipped := []byte(whole)
	flipped[len(flipped)/2] ^= 1
	path := fileWith(t, "yesterday's")
	// Each is a complete HTTP reply, as from a proxy that has hidden a failure.
	for _, reply := range []string{"", "<html>Log in</html>", whole[:len(whole)-1], whole[:len(whole)/2], string(flipped)} {
		serveWith(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, reply) }))
		expectFailure(t, "not a whole backup", "backup", path)
		if _, _, code := run(t, "backup", "-"); code == 0 {
			t.Errorf("%d of %d bytes to a pipe passed for a backup", len(reply), len(whole))
		}
	}
	entries, _ := os.ReadDir(filepath.Dir(path))
	if kept, _ := os.ReadFile(path); !bytes.Equal(kept, []byte("yesterday's")) || len(entries) != 1 {
		t.Errorf("the file holds %q, in a folder with %v", kept, entries)
	}
}

// serveEvents answers a client that accepts a stream with these events.
func serveEvents(t *testing.T, events string) {
	serveWith(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.Contains(r.Header.Get("Accept"), api.StreamType) {
			w.Header().Set("Content-Type", api.StreamType)
			_, _ = io.WriteString(w, events)
		}
	}))
}

const someProgress = "event: progress\ndata: {\"done\":17,\"total\":40}\n\n"

func TestAnOperationFailsUnlessItsStreamComesToItsEnd(t *testing.T) {
	for ending, want := range map[string]string{
		"":                             "outcome is unknown",
		"event: end\ndata: {}\n":       "outcome is unknown",
		"event: trouble\ndata: {}\n\n": "has no error",
		"event: trouble\ndata: {\"error\":{\"code\":\"redis_unavailable\",\"message\":\"gone\"}}\n\n": "gone (redis_unavailable)",
	} {
		serveEvents(t, someProgress+ending)
		expectFailure(t, want, "drop-event", "review", "--yes")
	}
}

func TestProgressIsShownOnlyOnATerminal(t *testing.T) {
	serveEvents(t, someProgress+"event: end\ndata: {\"removed\":3}\n\n")
	detect := isTerminal
	defer func() { isTerminal = detect }()
	for _, onTerminal := range []bool{false, true} {
		isTerminal = func(io.Writer) bool { return onTerminal }
		if stdout, stderr, _ := run(t, "reclaim"); stdout != "removed 3 names\n" || strings.Contains(stderr, "17/40") != onTerminal || (stderr != "") != onTerminal {
			t.Errorf("on a terminal: %v; stdout %q, stderr %q", onTerminal, stdout, stderr)
		}
	}
}
