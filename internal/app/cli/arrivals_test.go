package cli

import (
	"context"
	"io"
	"net/http/httptest"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/aggregator/aggregatortest"
	"github.com/rollcall/rollcall/httpapi"
	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
)

const noon = "2026-03-08T12:00:00Z"

// serveArrivals starts a server at noon on which these users have arrived in each group.
func serveArrivals(t *testing.T, groups []string, ids ...string) (*aggregator.Aggregator, *aggregatortest.Clock) {
	gin.SetMode(gin.TestMode)
	agg, clock := aggregatortest.NewAt(t, testkit.Get(time.Parse(time.RFC3339, noon))(t))
	engine := gin.New()
	httpapi.Register(engine, agg)
	server := httptest.NewServer(engine)
	t.Cleanup(server.Close)
	t.Setenv("ROLLCALL_SERVER", server.URL)
	for _, group := range groups {
		expectOutput(t, "", "arrivals", group, "--wait", "0s", "--gap", "20m")
	}
	testkit.Must(t, agg.MarkBatch(aggregator.Marks{IDs: ids}))
	clock.Advance(0)
	return agg, clock
}

func TestArrivalsArePrintedOnceWithTheirIDsAsText(t *testing.T) {
	_, clock := serveArrivals(t, []string{"lines", "csv", "json"}, "7", "=1, 2")
	expectOutput(t, noon+" 7\n"+noon+" =1, 2\n", "arrivals", "lines", "--wait", "0s", "--limit", "1")
	expectOutput(t, "id,at\n7,"+noon+"\n\"'=1, 2\","+noon+"\n", "arrivals", "csv", "--wait", "50ms", "--csv")
	expectOutput(t, `{"id":"7","at":"`+noon+`"}`+"\n"+`{"id":"=1, 2","at":"`+noon+`"}`+"\n", "arrivals", "json", "--wait", "0s", "--json")
	clock.Advance(time.Hour)
	expectOutput(t, "", "arrivals", "lines", "--wait", "0s")

	expectFailure(t, "20m", "arrivals", "lines", "--gap", "5m")
	expectFailure(t, "--wait", "arrivals", "lines", "--wait", "soon")
	expectFailure(t, "--limit", "arrivals", "lines", "--limit", "0")
	expectFailure(t, "whole group", "arrivals", "lines", "--delete", "--event", "review")
	for _, group := range []string{"..", ".", ""} {
		expectFailure(t, "group", "arrivals", group, "--delete")
	}
	expectOutput(t, "deleted csv\n", "arrivals", "csv", "--delete")

	stdout, _, _ := run(t, "status")
	words := strings.Join(strings.Fields(stdout), " ")
	if !strings.Contains(words, "lines active 20m 1m 0 0 2026-03-08T13:00:00Z") || strings.Contains(words, "csv") || !strings.Contains(words, "zone UTC") {
		t.Errorf("the status is\n%s", stdout)
	}
}

// limitedOutput takes some lines, and leaves the next write to full.
type limitedOutput struct {
	room int
	full func() error
}

func (o *limitedOutput) Write(line []byte) (int, error) {
	if o.room == 0 {
		return 0, o.full()
	}
	o.room--
	return len(line), nil
}

func TestArrivalsAcknowledgesOnlyWhatItHasWrittenOut(t *testing.T) {
	for failure, wantCode := range map[syscall.Errno]int{syscall.EPIPE: 0, syscall.ENOSPC: exitFailure} {
		_, clock := serveArrivals(t, []string{"curves"}, "1", "2", "3")
		out := &limitedOutput{room: 2, full: func() error { return failure }}
		if code := Run(t.Context(), []string{"arrivals", "curves"}, out, io.Discard); code != wantCode {
			t.Errorf("after %v, the exit code is %d", failure, code)
		}
		clock.Advance(time.Minute)
		expectOutput(t, noon+" 3\n", "arrivals", "curves", "--wait", "0s")
	}
}

func TestArrivalsAcknowledgesAndCanBeStoppedWhileItsOutputIsBlocked(t *testing.T) {
	agg, clock := serveArrivals(t, []string{"curves"}, "1", "2", "3")
	out := &limitedOutput{room: 2, full: func() error {
		<-t.Context().Done()
		return syscall.EPIPE
	}}
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	code := make(chan int, 1)
	go func() { code <- Run(ctx, []string{"arrivals", "curves"}, out, io.Discard) }()
	redistest.Eventually(t, time.Minute, func() error {
		groups, err := agg.ArrivalGroups(ctx)
		if err == nil && groups[0].Unacknowledged != 1 {
			return io.ErrNoProgress
		}
		return err
	})
	interrupt()
	if got := <-code; got != 0 {
		t.Errorf("the exit code is %d", got)
	}
	clock.Advance(time.Minute)
	expectOutput(t, noon+" 3\n", "arrivals", "curves", "--wait", "0s")
}
