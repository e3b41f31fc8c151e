package cli

import (
	"strings"
	"testing"
)

// startServerWithCourses has an event and a user that a spreadsheet would take for formulas.
func startServerWithCourses(t *testing.T) {
	startServerInMarch(t)
	markAtNoon(t, "2026-03-08", "=maths", "=ann", "1")
	markAtNoon(t, "2026-03-08", "art", "=ann", "2")
	markAtNoon(t, "2026-03-09", "art", "=ann")
}

func TestSeriesByEvent(t *testing.T) {
	startServerWithCourses(t)
	series := []string{"series", "--by-event", "--event", "*", "--from", "2026-03-08"}
	expectOutput(t, joinLines(
		"from                  to                    event   count  partial",
		"2026-03-08T00:00:00Z  2026-03-09T00:00:00Z  *       3",
		"2026-03-08T00:00:00Z  2026-03-09T00:00:00Z  =maths  2",
		"2026-03-08T00:00:00Z  2026-03-09T00:00:00Z  art     2",
		"2026-03-09T00:00:00Z  2026-03-10T00:00:00Z  *       1",
		"2026-03-09T00:00:00Z  2026-03-10T00:00:00Z  art     1",
		"2026-03-10T00:00:00Z  2026-03-11T00:00:00Z  *       0      yes",
	), series...)
	expectOutput(t, joinLines(
		"from,to,event,count,partial,union",
		"2026-03-08T00:00:00Z,2026-03-09T00:00:00Z,'=maths,2,false,3",
		"2026-03-08T00:00:00Z,2026-03-09T00:00:00Z,art,2,false,3",
		"2026-03-09T00:00:00Z,2026-03-10T00:00:00Z,art,1,false,1",
	), append(series, "--csv")...)
	expectJSONWith(t, `"counts":{"=maths":2,"art":2}`, series...)
	expectFailure(t, "rolling", append(series, "--rolling", "7")...)
}

func TestSeenByEvent(t *testing.T) {
	startServerWithCourses(t)
	seen := []string{"seen", "--by-event", "--event", "*", "=ann", "9"}
	expectOutput(t, joinLines(
		"id    event   last_seen             precision",
		"=ann  art     2026-03-09T12:00:00Z  hour",
		"=ann  =maths  2026-03-08T12:00:00Z  hour",
		"9             not seen",
	), seen...)
	expectOutput(t, joinLines(
		"id,event,last_seen,precision",
		"'=ann,art,2026-03-09T12:00:00Z,hour",
		"'=ann,'=maths,2026-03-08T12:00:00Z,hour",
		"9,,,",
	), append(seen, "--csv")...)
	expectJSONWith(t, `"by_event":{"9":{},"=ann":{"=maths":{"at":"2026-03-08T12:00:00Z"`, seen...)
}

// expectJSONWith wants a command's JSON to have some text, apart from white space.
func expectJSONWith(t *testing.T, want string, args ...string) {
	t.Helper()
	stdout, stderr, _ := run(t, append(args, "--json")...)
	if !strings.Contains(strings.Join(strings.Fields(stdout), ""), want) {
		t.Errorf("rollcall %q printed %q and %q, want it to have %s", args, stdout, stderr, want)
	}
}
