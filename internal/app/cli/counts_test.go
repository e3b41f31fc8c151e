package cli

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

func TestCountsAndPatterns(t *testing.T) {
	_, ns := startServer(t)
	expectOutput(t, "accepted 2\n", "mark", "1", "2", "--event", "course:a")
	expectOutput(t, "accepted 2\n", "mark", "2", "ann", "--event", "course:b")
	expectOutput(t, "accepted 1\n", "mark", "9", "--event", "courses")

	minute := ns.Now().UTC().Truncate(time.Minute)
	from, to := minute.Add(-time.Hour).Format(time.RFC3339), minute.Add(time.Minute).Format(time.RFC3339)
	expectOutput(t, "event     count\ncourse:a  2\ncourse:b  2\nreview    0\n", "counts", "review", "course:*", "--max-age", "1s")
	expectOutput(t, fmt.Sprintf("event,count,from,to\ncourses,1,%s,%s\n", from, to), "counts", "courses", "--last", "1h", "--csv")
	expectOutput(t, fmt.Sprintf(`{"counts":{"courses":1},"from":%q,"to":%q}`+"\n", from, to), "counts", "courses*", "--from", from, "--json")
	expectFailure(t, "pattern", "counts", "a*b")

	expectOutput(t, "3\n", "count", "--event", "course:*")
	expectOutput(t, "1\n2\nann\n", "list", "--event", "course:*", "--limit", "1")
	expectOutput(t, "9\n", "segment", "--all", "event=*,last=5m", "--none", "event=course:*,last=5m")
	expectFailure(t, "is a pattern", "mark", "1", "--event", "course:*")

	today := minute.Truncate(24 * time.Hour).Format(time.RFC3339)
	rows := strings.ReplaceAll("id,time,event\n1,T,course:a\n2,T,course:a\n2,T,course:b\nann,T,course:b\n", "T", today)
	expectOutput(t, rows, "export", "--event", "course:*")
	expectFailure(t, "pattern", "export", "--event", "course**")
	for want, args := range map[string][]string{"id,time,event\n": {"export", "--event", "typo:*"}, "event  count\n": {"counts", "typo:*"}} {
		if stdout, stderr, code := run(t, args...); stdout != want || code != 0 || !strings.Contains(stderr, "unknown_event") {
			t.Errorf("rollcall %q = %q, exit %d, stderr %q; want no rows and a warning", args, stdout, code, stderr)
		}
	}
}
