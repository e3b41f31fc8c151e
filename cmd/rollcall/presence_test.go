package main

import (
	"bufio"
	"encoding/json"
	"net/http"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/rollcall/rollcall/internal/testkit/redistest"
	"github.com/rollcall/rollcall/internal/testkit/releasetest"
)

func TestWatchOutlivesTheReadLimitAndSeesACleanShutdown(t *testing.T) {
	t.Parallel()
	s := serve(t, "--flush-interval", "100ms", "--token", "s3cret")
	s.expect("accepted 1", "mark", "7", "--event", "course:1", "--token", "s3cret")
	watch := command(t, []string{"ROLLCALL_SERVER=" + s.url}, "watch", "--event", "course:*", "--token", "s3cret")
	output, err := watch.StdoutPipe()
	if err != nil {
		t.Fatal(err)
	}
	watch.Stderr = watch.Stdout
	if err := watch.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = watch.Wait() }) // killed by now
	defer time.AfterFunc(patience, func() { _ = output.Close() }).Stop()
	lines := bufio.NewScanner(output)
	expectLine := func(want string) {
		t.Helper()
		lines.Scan()
		if lines.Text() != want {
			t.Fatalf("watch printed %q, %v; want %q", lines.Text(), lines.Err(), want)
		}
	}

	expectLine("joined 7")
	// Once a later request has run out of time, the stream has outlived the read limit.
	// The longer limits are passed under a fake clock, in httpapi.
	header := strings.Replace(withLength(100), "\r\n", "\r\nAuthorization: Bearer s3cret\r\n", 1)
	if status, _, _ := s.sendRaw(header+`{"ids":[1`, "", 0); status != 400 {
		t.Fatalf("a stalled body got %d, want 400", status)
	}
	s.expect("accepted 1", "mark", "ann", "--event", "course:2", "--token", "s3cret")
	expectLine("joined ann")
	s.expect("forgot 7", "forget", "7", "--token", "s3cret")
	expectLine("left 7")

	s.signal(syscall.SIGTERM)
	expectLine("rollcall: warning: the server ended the stream; connecting again")
	s.expectExit(0, "no marks pending")
	if strings.Contains(s.log(), "cutting off") {
		t.Errorf("the stream held up the shutdown: %s", s.log())
	}
}

func TestTheReleaseGoesOnFromTodaysCursor(t *testing.T) {
	redis := redistest.Mini(t)
	released := releasetest.Serve(t, "--redis", redis.URL())
	released.Run("mark", "1", "2", "--event", "course:1", "--sync")
	s := serve(t, "--redis", redis.URL())
	cursorOf := func(event string) string {
		response, err := http.Get(s.url + "/v1/active?limit=1&event=" + event)
		if err != nil {
			t.Fatal(err)
		}
		defer response.Body.Close()
		var page struct {
			NextCursor string `json:"next_cursor"`
		}
		if err := json.NewDecoder(response.Body).Decode(&page); err != nil || page.NextCursor == "" {
			t.Fatalf("the first page of %s: %s, %v", event, response.Status, err)
		}
		return page.NextCursor
	}

	for _, event := range []string{"course:1", "course:*"} {
		s.expect("2", "list", "--cursor", cursorOf(event))
		if got := released.Run("list", "--cursor", cursorOf(event)); got != "2" {
			t.Errorf("the release goes on from a cursor of %s with %q, want 2", event, got)
		}
	}
}

func TestTooManyNamesForAURLSuggestAPattern(t *testing.T) {
	names := strings.Fields(strings.Repeat(strings.Repeat("é", 60)+" ", 3000)) // over a megabyte in a URL
	serve(t).expectRefusal("use a pattern", append([]string{"counts"}, names...)...)
}
