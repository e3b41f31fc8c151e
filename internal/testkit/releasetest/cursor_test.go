package releasetest_test

import (
	"encoding/json"
	"net/http"
	"testing"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
	"github.com/rollcall/rollcall/internal/testkit/releasetest"
)

func TestBothVersionsShareACursorUnlessItHasAFilter(t *testing.T) {
	redistest.Slow(t)
	t.Parallel()
	s := serverSite(t, redistest.Real(t))
	release, today := releasetest.Serve(t, s.flags...), open(t, s.Connect())
	today.Deliver(aggregator.DefaultEvent, "1", "2", "3", "4")
	today.Deliver("staff", "3")
	var window aggregator.Window

	first := testkit.Get(today.List(t.Context(), window, aggregator.Paging{Limit: 1}))(t)
	var second aggregator.Listing
	reply := testkit.Get(release.Request(http.MethodGet, "/v1/active?limit=1&cursor="+first.NextCursor, nil))(t)
	testkit.Must(t, json.Unmarshal(reply, &second))
	rest := testkit.Get(today.List(t.Context(), window, aggregator.Paging{Cursor: second.NextCursor}))(t)
	testkit.Must(t, testkit.SameUsers(second.IDs, []string{"2"}))
	testkit.Must(t, testkit.SameUsers(rest.IDs, []string{"3", "4"}))

	customers := testkit.Get(today.Except("staff"))(t)
	first = testkit.Get(customers.List(t.Context(), window, aggregator.Paging{Limit: 1}))(t)
	if reply, err := release.Request(http.MethodGet, "/v1/active?cursor="+first.NextCursor, nil); err == nil {
		t.Errorf("the release, which knows no filters, has answered %s", reply)
	}
}
