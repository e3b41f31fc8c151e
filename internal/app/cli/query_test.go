package cli

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/api"
)

// turnout is the result of a query that only this test has.
type turnout struct {
	Came  []string `json:"came"`
	Share float64  `json:"share"`
	aggregator.Coverage
}

var turnoutRoute = api.Route{
	ID: "testTurnout", Method: http.MethodPost, Path: "/v1/test-turnout", Scope: api.ReadScope,
	Params: api.EventWindowAnd(api.Param{
		Name: "out_of", Schema: api.Schema{Type: "integer", Minimum: 1}, Default: "100", Help: `What "everybody" is.`,
	}),
	TakesUsers: true,
	Query: api.Returning[turnout]{
		Ask: func(ctx context.Context, r api.Request) (turnout, error) {
			presence, err := r.Event.Check(ctx, r.Window, r.IDs)
			came := slices.DeleteFunc(slices.Clone(r.IDs), func(id string) bool { return !presence.Active[id] })
			share := float64(r.Params.Int("out_of")*len(came)) / float64(len(r.IDs))
			return turnout{Came: came, Share: share, Coverage: presence.Coverage}, err
		},
	},
	Command: api.Command{Name: "test-turnout", Help: "Print who came."},
}

func TestARowOfTheRouteTableGivesARouteACommandAndAnOpenAPIEntry(t *testing.T) {
	routes := api.Routes
	t.Cleanup(func() { api.Routes = routes })
	api.Routes = append(slices.Clone(routes), turnoutRoute)
	server, _ := startServer(t)
	expectOutput(t, "accepted 2\n", "mark", "007", "ann")

	const from, to = "2100-01-01T00:00:00Z", "2100-01-02T00:00:00Z"
	expectOutput(t, "share: 50\ncame\n007\n", "test-turnout", "007", "bob")
	expectOutput(t, `{"came":[],"share":0,"from":"`+from+`","to":"`+to+`"}`+"\n",
		"test-turnout", "007", "--period", "2100-01-01", "--json")
	stdout, _, _ := run(t, "test-turnout", "007", "bob", "--out-of", "1", "--csv")
	if !strings.HasPrefix(stdout, "came,share,from,to\n'007,0.5,") {
		t.Errorf("the CSV is %q, want an escaped ID with the share and the edges", stdout)
	}
	expectStderr(t, "test-turnout 007 --event typo", "unknown_event")
	expectFailure(t, `out_of is "0"; use a whole number of at least 1`, "test-turnout", "007", "--out-of", "0")

	response, err := http.Get(server.URL + "/openapi.yaml")
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	document, err := io.ReadAll(response.Body)
	if err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{"/v1/test-turnout:", "name: out_of", "default: 100\n", "required: [came, share, from, to]"} {
		if !strings.Contains(string(document), want) {
			t.Errorf("the OpenAPI document lacks %q", want)
		}
	}
}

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
