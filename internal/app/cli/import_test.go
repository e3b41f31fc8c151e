package cli

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rollcall/rollcall/internal/api"
)

// importOf saves a log with the columns id and time, and returns the command that imports it.
func importOf(t *testing.T, name, content string, flags ...string) []string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return append([]string{"import", path, "--id-column", "id", "--time-column", "time"}, flags...)
}

func usersNow(count int) string {
	log := []string{"id,time"}
	for id := range count {
		log = append(log, fmt.Sprintf("%d,%d", id, time.Now().Unix()))
	}
	return strings.Join(log, "\n") + "\n"
}

// refuseWhen puts a server that refuses some requests in front of the real one.
func refuseWhen(t *testing.T, refusal func(*http.Request) api.Code) {
	behind, _ := startServer(t)
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if code := refusal(r); code != "" {
			http.Error(w, fmt.Sprintf(`{"error":{"code":%q,"message":"refused"}}`, code), http.StatusServiceUnavailable)
			return
		}
		behind.Config.Handler.ServeHTTP(w, r)
	}))
	t.Cleanup(front.Close)
	t.Setenv("ROLLCALL_SERVER", front.URL)
}

func TestImportReportsWhatItSkipped(t *testing.T) {
	startServer(t)
	log := usersNow(2) + "7,2001-01-01\n8,2001-01-02\n9,2999-01-01\n1.23E+18,2001-01-01\n"
	expectFailure(t, "line 4", importOf(t, "log.csv", log)...)
	stdout, stderr, code := run(t, importOf(t, "log.csv", log, "--skip-bad-rows")...)
	if stdout != "imported 2 rows, skipped 4\n" || code != 0 {
		t.Errorf("import = %q, exit %d", stdout, code)
	}
	for _, want := range []string{"2 rows older than what is kept", "--keep-days", "1 row in the future", "1 row with a bad ID; the first is line 7"} {
		if !strings.Contains(stderr, want) {
			t.Errorf("stderr lacks %q: %s", want, stderr)
		}
	}
	expectOutput(t, "0\n1\n", "list", "--period", "all")
	if _, stderr, code := run(t, importOf(t, "log.csv", "id,time\n1,noon\n", "--skip-bad-rows")...); code == 0 {
		t.Errorf("an import of nothing but bad rows exited 0: %s", stderr)
	}
}

func TestImportUnpacksGzip(t *testing.T) {
	startServer(t)
	var packed bytes.Buffer
	packer := gzip.NewWriter(&packed)
	fmt.Fprint(packer, usersNow(3))
	if err := packer.Close(); err != nil {
		t.Fatal(err)
	}
	expectFailure(t, "whole", importOf(t, "log.gz", packed.String()[:packed.Len()-4], "--skip-bad-rows")...)
	expectFailure(t, ".gz", importOf(t, "log.csv", packed.String())...)
	expectOutput(t, "imported 3 rows\n", importOf(t, "LOG.CSV.GZ", packed.String())...)
	expectOutput(t, "0\n1\n2\n", "list")
}

func TestImportWaitsOutAFullSmallBuffer(t *testing.T) {
	var posts atomic.Int64
	refuseWhen(t, func(r *http.Request) api.Code {
		if r.Method == http.MethodPost && (posts.Add(1) <= 10 || r.ContentLength > 500) {
			return api.BufferFull
		}
		return ""
	})
	expectOutput(t, "imported 300 rows\n", importOf(t, "log.csv", usersNow(300))...)
	expectOutput(t, "300\n", "count")

	posts.Store(-1000)
	expectFailure(t, "buffer_full", importOf(t, "log.csv", usersNow(1), "--wait", "10ms")...)
}

func TestImportWithATokenThatMayOnlyMark(t *testing.T) {
	refuseWhen(t, func(r *http.Request) api.Code {
		if r.URL.Path == "/v1/status" {
			return api.Forbidden
		}
		return ""
	})
	log := "id,time\n1," + time.Now().UTC().Format(time.DateTime)
	expectFailure(t, "--time-zone", importOf(t, "log.csv", log)...)
	expectOutput(t, "imported 1 row\n", importOf(t, "log.csv", log, "--time-zone", "UTC")...)
	expectFailure(t, "--keep-days", importOf(t, "log.csv", "id,time\n1,2001-01-01T00:00:00Z")...)
	expectOutput(t, "1\n", "list")
}

func TestAFailedImportSaysHowManyRowsAreInRedis(t *testing.T) {
	var posts atomic.Int64
	refuseWhen(t, func(r *http.Request) api.Code {
		if r.Method == http.MethodPost && posts.Add(1) == 2 {
			return api.BadRequest
		}
		return ""
	})
	log := usersNow(importBatchRows + 5)
	expectFailure(t, "line 10002 to line 10006: refused (bad_request); the first 10000 rows are in Redis", importOf(t, "log.csv", log)...)
	expectOutput(t, "10000\n", "count")
	// The batch that is on its way when a row stops the import is waited for.
	expectFailure(t, "the first 10000 rows are in Redis", importOf(t, "log.csv", log+"7,noon\n", "--event", "b")...)
	expectOutput(t, "10000\n", "count", "--event", "b")
}

func TestCuttingMarksAnywhereKeepsEachIDInItsGroup(t *testing.T) {
	groups := []marksRequest{{IDs: []string{"1", "2"}, Event: "a"}, {IDs: []string{"3"}, At: "b"}, {IDs: []string{"4", "5", "6"}, Event: "c"}}
	for limit := 1; limit <= 7; limit++ {
		var got []string
		for rest := groups; len(rest) > 0; {
			before := len(got)
			first, after, count := cutMarks(rest, limit)
			for _, group := range first {
				for _, id := range group.IDs {
					got = append(got, id+group.Event+group.At)
				}
			}
			if count != len(got)-before || count != min(limit, 6-before) {
				t.Fatalf("a cut at %d after %d IDs counted %d, and took %d", limit, before, count, len(got)-before)
			}
			rest = after
		}
		if want := "1a 2a 3b 4c 5c 6c"; strings.Join(got, " ") != want {
			t.Errorf("cuts at %d gave %q, want %q", limit, got, want)
		}
	}
}
