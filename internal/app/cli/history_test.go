package cli

import (
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/rollcall/rollcall/internal/testkit/redistest"
)

// startServerInMarch stands at 2026-03-10T18:00Z, a Tuesday in week 11.
func startServerInMarch(t *testing.T) {
	_, ns := startServer(t)
	ns.Pass(time.Date(2026, 3, 10, 18, 0, 0, 0, time.UTC).Sub(ns.Now()))
}

func markAtNoon(t *testing.T, date, event string, ids ...string) {
	t.Helper()
	args := append([]string{"mark", "--at", date + "T12:00:00Z", "--event", event}, ids...)
	expectOutput(t, "accepted "+strconv.Itoa(len(ids))+"\n", args...)
}

func joinLines(lines ...string) string { return strings.Join(lines, "\n") + "\n" }

func TestSeen(t *testing.T) {
	redistest.Slow(t)
	startServerInMarch(t)
	markAtNoon(t, "2026-01-05", "active", "用户")
	markAtNoon(t, "2026-03-09", "active", "5")
	expectOutput(t, joinLines(
		"id    last_seen             precision",
		"用户  2026-01-05T00:00:00Z  day",
		"6     not seen",
		"5     2026-03-09T12:00:00Z  hour",
	), "seen", "用户", "6", "5")
	expectOutput(t, `{"last_seen":{"5":{"at":"2026-03-09T12:00:00Z","precision":"hour"},"用户":null},"from":"2026-03-09T00:00:00Z","to":"2026-03-10T00:00:00Z"}`+"\n",
		"seen", "用户", "5", "--period", "yesterday", "--json")
	if stdout, _, _ := run(t, "seen", "5", "--max-age", "1m", "--json"); !strings.Contains(stdout, `"precision":"hour"}},"as_of":"2026-03-10T`) {
		t.Errorf("with --max-age, seen printed %s", stdout)
	}

	args := []string{"seen", "--csv", "--period", "yesterday"}
	for id := range lastSeenBatch {
		args = append(args, strconv.Itoa(100+id))
	}
	if stdout, stderr, _ := run(t, append(args, "5")...); !strings.HasSuffix(stdout, "\n5,2026-03-09T12:00:00Z,hour\n") {
		t.Errorf("the user in the second request was not found; stderr %q", stderr)
	}
}

func TestSeries(t *testing.T) {
	startServerInMarch(t)
	markAtNoon(t, "2026-03-02", "review", "1", "2")
	markAtNoon(t, "2026-03-03", "review", "1")
	expectOutput(t, joinLines(
		"from                  to                    count  partial",
		"2026-03-02T00:00:00Z  2026-03-09T00:00:00Z  2",
		"2026-03-09T00:00:00Z  2026-03-16T00:00:00Z  0      yes",
	), "series", "--step", "week", "--from", "2026-03-04", "--event", "review")
	const edges = `"from":"2026-03-03T00:00:00Z","to":"2026-03-04T00:00:00Z"`
	expectOutput(t, `{"points":[{`+edges+`,"count":1,"partial":false}],`+edges+"}\n", "series", "--period", "2026-03-03", "--event", "review", "--json")
	expectFailure(t, "minute tier", "series", "--step", "minute", "--last", "3d")
}

func TestRetention(t *testing.T) {
	startServerInMarch(t)
	markAtNoon(t, "2026-03-07", "signup", "1", "2")
	markAtNoon(t, "2026-03-09", "signup", "3", "4", "1")
	markAtNoon(t, "2026-03-08", "active", "1")
	args := []string{"retention", "--from", "2026-03-07", "--to", "2026-03-14", "--event", "signup", "--cohort", "new", "--return-event", "active"}
	expectOutput(t, joinLines(
		"cohort      size  partial  +0  +1   +2  +3",
		"2026-03-07  2     yes      0%  50%  0%  0%",
		"2026-03-08  0     yes",
		"2026-03-09  2     yes      0%  0%",
		"2026-03-10  0     yes",
		"mean                       0%  50%  0%",
	), args...)
	expectOutput(t, joinLines(
		"from,to,size,partial,returned_0,returned_1,returned_2,returned_3",
		"2026-03-07T00:00:00Z,2026-03-08T00:00:00Z,2,true,0,1,0,0",
		"2026-03-08T00:00:00Z,2026-03-09T00:00:00Z,0,true,0,0,0,",
		"2026-03-09T00:00:00Z,2026-03-10T00:00:00Z,2,true,0,0,,",
		"2026-03-10T00:00:00Z,2026-03-11T00:00:00Z,0,true,0,,,",
	), append(args, "--csv")...)
	const edges = `"from":"2026-03-08T00:00:00Z","to":"2026-03-09T00:00:00Z"`
	expectOutput(t, `{"cohorts":[{`+edges+`,"size":1,"returned":[1],"partial":false}],`+edges+"}\n", "retention", "--period", "2026-03-08", "--json")
}

func TestSegment(t *testing.T) {
	startServerInMarch(t)
	markAtNoon(t, "2026-03-04", "active", "1", "2", "3", "4")
	markAtNoon(t, "2026-03-05", "review", "1", "2", "3", "5")
	markAtNoon(t, "2026-03-06", "active", "3")
	markAtNoon(t, "2026-03-10", "active", "2")
	lapsed := []string{"segment", "--all", "period=2026-W10", "--all", "period=2026-W10,event=review", "--none", "period=2026-W11", "--limit", "1"}
	expectOutput(t, "1\n3\n", lapsed...)
	expectOutput(t, "id\n1\n3\n", append(lapsed, "--csv")...)
	expectOutput(t, "id,last_seen,precision\n1,2026-03-05T12:00:00Z,hour\n3,2026-03-06T12:00:00Z,hour\n", append(lapsed, "--csv", "--with-last-seen")...)

	onlyReviewed := []string{"segment", "--event", "review", "--any", "period=2026-W10", "--none", "period=2026-W10,event=active"}
	const listing = `{"ids":["5"],"count":1,"from":"2026-03-02T00:00:00Z","to":"2026-03-09T00:00:00Z"`
	expectOutput(t, listing+"}\n", append(onlyReviewed, "--json")...)
	expectOutput(t, listing+`,"last_seen":{"5":{"at":"2026-03-05T12:00:00Z","precision":"hour"}}}`+"\n", append(onlyReviewed, "--json", "--with-last-seen")...)
	expectOutput(t, "id  last_seen             precision\n5   2026-03-05T12:00:00Z  hour\n", append(onlyReviewed, "--with-last-seen")...)

	if _, stderr, code := run(t, append(lapsed, "--none", "event=typo,last=5m", "--with-last-seen")...); strings.Count(stderr, "unknown_event") != 1 || code != 0 {
		t.Errorf("exit %d, stderr %q; want one warning for all pages", code, stderr)
	}
	expectFailure(t, "--all or --any", "segment", "--none", "period=today")
	expectFailure(t, exampleTerm, "segment", "--all", "today")
	expectFailure(t, "event is empty", "segment", "--all", "period=today,event=")
	expectFailure(t, "twice", "segment", "--any", "event=a,event=b")
}

func TestHistoryWarningsGoToStderr(t *testing.T) {
	startServer(t)
	for _, args := range [][]string{{"seen", "1"}, {"series"}, {"retention"}} {
		stdout, stderr, code := run(t, append(args, "--event", "typo", "--csv")...)
		if code != 0 || strings.Contains(stdout, "unknown_event") || !strings.Contains(stderr, "unknown_event") {
			t.Errorf("%s = %q, exit %d, stderr %q; want a warning on stderr only", args[0], stdout, code, stderr)
		}
	}
}

func TestMeanOfAWindowThatIsOverHasItsLastStep(t *testing.T) {
	startServerInMarch(t)
	markAtNoon(t, "2026-03-08", "active", "1")
	expectOutput(t, joinLines(
		"cohort      size  partial  +0",
		"2026-03-08  1              100%",
		"mean                       100%",
	), "retention", "--period", "2026-03-08")
}
