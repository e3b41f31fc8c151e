package cli

import (
	"strings"
	"testing"
)

func startServerWithLearners(t *testing.T) {
	startServerInMarch(t)
	markAtNoon(t, "2026-03-08", "active", "-7", "1", "2")
	markAtNoon(t, "2026-03-09", "active", "-7", "3")
	markAtNoon(t, "2026-03-10", "active", "1")
}

func expectNote(t *testing.T, mention string, want bool, args ...string) {
	t.Helper()
	if _, stderr, code := run(t, args...); code != 0 || strings.Contains(stderr, mention) != want {
		t.Errorf("rollcall %q: exit %d, stderr %q; want it to mention %q: %t", args, code, stderr, mention, want)
	}
}

func TestActivity(t *testing.T) {
	startServerWithLearners(t)
	expectOutput(t, joinLines("2026-03-08T00:00:00Z", "2026-03-09T00:00:00Z", "active in 2 days; streak 2, longest 2"), "activity", "-7")
	expectOutput(t, joinLines("2026-03-09T00:00:00Z", "active in 1 day; streak at least 1, longest at least 1"), "activity", "-7", "--from", "2026-03-09")
	expectOutput(t, joinLines("2026-03-08T00:00:00Z", "active in 1 day; streak 0, longest at least 1"), "activity", "2", "--from", "2026-03-08")
	expectOutput(t, joinLines("active", "2026-03-09T12:00:00Z"), "activity", "3", "--step", "hour", "--csv")
	expectOutput(t, "active in 0 weeks; streak 0, longest 0\n", "activity", "a&b=c", "--step", "week")
	expectFailure(t, "UTF-8", "activity", "\xff")
	expectFailure(t, "empty", "activity", "")
}

func TestFrequencyLifecycleAndRolling(t *testing.T) {
	startServerWithLearners(t)
	expectOutput(t, joinLines("days  users", "1     2", "2     2", "3     0"), "frequency", "--from", "2026-03-08")
	expectNote(t, "is partial", true, "frequency")
	expectNote(t, "is partial", false, "frequency", "--period", "yesterday")
	expectOutput(t, joinLines(
		"from,to,new,returning,resurrected,dormant,partial",
		"2026-03-09T00:00:00Z,2026-03-10T00:00:00Z,1,1,0,2,false",
		"2026-03-10T00:00:00Z,2026-03-11T00:00:00Z,0,0,1,2,true",
	), "lifecycle", "--from", "2026-03-09", "--csv")
	expectNote(t, "nothing is known before 2026-03-08", true, "lifecycle", "--from", "2026-03-08")
	expectNote(t, "nothing is known", false, "lifecycle", "--from", "2026-03-09")
	expectOutput(t, joinLines("from,to,count,partial", "2026-03-10T00:00:00Z,2026-03-11T00:00:00Z,3,true"), "series", "--rolling", "2", "--period", "today", "--csv")
	expectFailure(t, "rolling", "series", "--rolling", "0")
	expectNote(t, "outside_data", true, "series", "--period", "all")
}

func TestRetentionOnOrAfter(t *testing.T) {
	startServerWithLearners(t)
	if stdout, _, _ := run(t, "retention", "--from", "2026-03-08", "--returns", "on_or_after", "--csv"); !strings.Contains(stdout, "Z,3,true,3,2,1\n") {
		t.Errorf("retention = %q, want the first cohort to return 3, 2 and 1", stdout)
	}
	expectFailure(t, "on_or_after", "retention", "--returns", "after")
}

func TestSegmentWithMinDaysAndCount(t *testing.T) {
	startServerWithLearners(t)
	expectOutput(t, "-7\n", "segment", "--all", "last=7d,min-days=2", "--none", "period=today")
	expectOutput(t, "2\n", "segment", "--all", "last=7d,min-weeks=2", "--count")
	expectOutput(t, "count,from,to\n4,2026-03-01T00:00:00Z,2026-04-01T00:00:00Z\n", "segment", "--all", "period=2026-03", "--count", "--csv")
	expectFailure(t, "at least 1", "segment", "--all", "last=7d,min-days=0")
	expectFailure(t, "min-days", "segment", "--all", "last=7d,min_days=2")
	expectFailure(t, "--with-last-seen", "segment", "--all", "last=7d", "--count", "--with-last-seen")
	expectFailure(t, "period=all", "segment", "--all", "period=yesterday", "--none", "event=staff")
	expectFailure(t, "bad_window", "segment", "--all", "min-days=2")
	expectFailure(t, "too_old", "segment", "--all", "last=900d", "--count")
}

func TestEventsAndImportsGiveTheirDays(t *testing.T) {
	startServerInMarch(t)
	const log = "id,time\n1,2026-02-03T23:30:00-05:00\n2,2026-01-20\n3,2026-01-25\n"
	expectNote(t, "from 2026-01-20 through 2026-02-04; ask about them with --from 2026-01-20 --to 2026-02-05", true, importOf(t, "log.csv", log, "--event", "review")...)
	expectOutput(t, "imported,skipped\n3,0\n", importOf(t, "log.csv", log, "--event", "review", "--csv")...)
	expectOutput(t, `{"imported":3,"skipped":0,"first":"2026-01-20","last":"2026-02-04","zone":"UTC","time_zone":"UTC"}`+"\n", importOf(t, "log.csv", log, "--event", "review", "--json")...)
	expectOutput(t, joinLines("event   first       last", "active", "review  2026-01-20  2026-02-04"), "events", "--days")
	expectOutput(t, joinLines("event,first,last", "active,,", "review,2026-01-20,2026-02-04"), "events", "--days", "--csv")
	expectOutput(t, joinLines("event", "active", "review"), "events", "--csv")
}
