package cli

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/rollcall/rollcall/internal/testkit/redistest"
)

// startServerAt stands at a time that the client's clock is far from. With
// hasStatus it says so in its status, which otherwise fails.
func startServerAt(t *testing.T, now string, hasStatus bool) {
	behind, ns := startServer(t)
	ns.Pass(instantOr(now, time.Time{}).Sub(ns.Now()))
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/v1/status" {
			behind.Config.Handler.ServeHTTP(w, r)
		} else if hasStatus {
			fmt.Fprintf(w, `{"now":%q,"zone":"UTC","keep":{"minutes":"2h","hours":"8d","days":"400d"}}`, now)
		}
	}))
	t.Cleanup(front.Close)
	t.Setenv("ROLLCALL_SERVER", front.URL)
}

// expectStderr wants success, and one line with all the mentions or else nothing.
func expectStderr(t *testing.T, command string, mentions ...string) {
	t.Helper()
	_, stderr, code := run(t, strings.Fields(command)...)
	stderr, _, _ = strings.Cut(stderr, "rollcall: note: the rows are from") // which ends every import
	ok := code == 0 && strings.Count(stderr, "\n") == min(len(mentions), 1) && !strings.Contains(stderr, "s3cret")
	for _, mention := range mentions {
		ok = ok && strings.Contains(stderr, mention)
	}
	if !ok {
		t.Errorf("rollcall %s: exit %d, stderr %q; want %q", command, code, stderr, mentions)
	}
}

func TestMovedEdgesAreNamedOnce(t *testing.T) {
	redistest.Slow(t)
	startServerAt(t, "2025-11-20T12:30:59Z", true)
	markAtNoon(t, "2025-11-02", "active", "1", "2", "3")
	for _, date := range []string{"2025-09-01", "2025-11-19"} { // so that no window is outside the data
		markAtNoon(t, date, "active", "1")
	}
	const from, to = "2025-11-01T00:00:00-08:00", "2025-11-02T00:00:00-08:00"
	expectOutput(t, "3\n", "count", "--from", from, "--to", to, "--widen")
	for _, command := range []string{"count", "list", "counts active"} {
		expectFailure(t, "from=2025-11-01T00:00:00Z to=2025-11-02T00:00:00Z", strings.Fields(command+" --from "+from+" --to "+to)...)
	}
	const term = "from=" + from + ",to=" + to
	expectFailure(t, "bad_window", "segment", "--all", term)
	expectFailure(t, "bad_window", "segment", "--all", term+",widen=false", "--widen")
	expectFailure(t, "true or false", "segment", "--all", term+",widen=maybe")
	expectOutput(t, "3\n", "segment", "--all", term+",widen=true", "--count")
	for _, command := range []string{"count --widen", "list --limit 1 --widen", "counts active --widen", "seen 1", "series", "retention", "activity 1", "export"} {
		expectStderr(t, command+" --from "+from+" --to "+to,
			"covers 2025-11-01T00:00:00Z to 2025-11-03T00:00:00Z instead of 2025-11-01T08:00:00Z to 2025-11-02T08:00:00Z")
		expectStderr(t, command+" --last 20d", "covers 2025-10-31T00:00:00Z to ", "instead of 2025-10-31T12:30:59Z to 2025-11-20T12:30:59Z")
	}
	expectStderr(t, "count --last 160m", "warning", "covers 2025-11-20T09:00:00Z to", "expired")
	expectStderr(t, "count --from 2025-11-19T10:01:01Z", "covers 2025-11-19T10:00:00Z to")
	expectStderr(t, "count --from 2025-11-19 --to 2025-11-19T10:58:59Z", "to 2025-11-19T11:00:00Z instead")
	for _, command := range []string{"series", "retention", "lifecycle", "activity 1", "export"} {
		expectStderr(t, command+" --step week --period 2025-10", "note", "covers 2025-09-29T00:00:00Z to 2025-11-03T00:00:00Z", "whole weeks")
		expectStderr(t, command+" --step month --from 2025-11-05", "note", "covers 2025-11-01T00:00:00Z to")
	}
	// Both terms lie inside the edges that the reply states.
	expectStderr(t, "segment --limit 1 --widen --all period=2025 --any from="+from+",to="+to+" --none last=3h",
		"covers 2025-11-01T00:00:00Z to 2025-11-03T00:00:00Z", "covers 2025-11-20T09:00:00Z to")
}

func TestEdgesThatHardlyMovedAreNotNamed(t *testing.T) {
	redistest.Slow(t)
	for _, now := range []string{"2025-11-20T12:30:00Z", "2025-11-20T12:30:59Z"} {
		startServerAt(t, now, true)
		for _, command := range []string{
			"count", "count --last 90s", "list --last 2h", "seen 1", "count --period today", "count --period 2026",
			"count --from 2025-11-01 --to 2025-11-03", "count --from 2025-11-19T10:01:00Z --to 2025-11-19T10:59:00Z",
			"series", "series --last 1h --step minute", "series --period 2025-11", "series --from 2025-11-03 --step week",
			"retention --period all --step month", "export", "export --last 1h --step minute",
			"segment --all last=1h --none period=yesterday",
		} {
			expectStderr(t, command)
		}
	}
}

func TestActivityTakesTheUsersZone(t *testing.T) {
	startServerAt(t, "2025-11-20T03:30:00Z", true)
	expectStderr(t, "mark ann --on 2025-11-18")
	expectOutput(t, "2025-11-18T00:00:00-08:00\nactive in 1 day; streak 1, longest 1\n", "activity", "ann", "--zone", "America/Los_Angeles")
	expectStderr(t, "activity ann --zone America/Los_Angeles --period yesterday") // whose edges have not moved
	expectFailure(t, "not an IANA time zone", "activity", "ann", "--zone", "Mars/Olympus")
}

func TestAQueryDoesNotNeedTheStatus(t *testing.T) {
	startServerAt(t, "2025-11-20T12:30:00Z", false)
	expectStderr(t, "count --last 3h", "cannot tell")
	expectStderr(t, "segment --all last=3h --none last=1h", "cannot tell")
}

func TestMinutesAreNotTakenForMonths(t *testing.T) {
	redistest.Slow(t)
	startOperatedServer(t, "active")
	for _, command := range []string{"series", "series --rolling 3", "export", "activity ann", "retention", "lifecycle", "frequency"} {
		for window, want := range map[string]string{
			"--step month --last 12m": "m is minutes, which is less than one step of a month: for 12 months write last=365d, or from=",
			"--step month --last 60m": "for 60 months write last=1825d",
			"--step week --last 3m":   "for 3 months write last=92d",
			"--last 6m":               "m is minutes",
			"--step month --last 12M": "365d for a year",
			"--step month --last 1y":  "365d for a year",
			"--step week --last 6mo":  "30d for a month",
		} {
			expectFailure(t, want, strings.Fields(command+" "+window)...)
		}
	}
	for command, want := range map[string]string{
		"segment --all event=active,last=3m,min-days=5": "for 3 months write last=92d",
		"settings --keep-days 24m --discard":            "for 24 months write 730d",
		"settings --keep-hours 3m --discard":            "for 3 months write 92d",
		"settings --keep-days 2y":                       "365d for a year",
	} {
		expectFailure(t, want, strings.Fields(command)...)
	}
}

func TestMinutesThatMakeSenseAreAccepted(t *testing.T) {
	redistest.Slow(t)
	startOperatedServer(t, "active")
	for _, command := range []string{
		"series --step minute --last 12m", "series --step hour --last 90m", "series --step hour --last 12m", "series --last 2h",
		"series --last 2880m", "series --step month --last 365d", "export --step minute --last 12m", "count --last 12m",
		"settings --keep-minutes 30m --keep-hours 90m --discard",
	} {
		if _, stderr, code := run(t, strings.Fields(command)...); code != 0 {
			t.Errorf("%s exits %d: %s", command, code, stderr)
		}
	}
}
