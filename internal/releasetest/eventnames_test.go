package releasetest_test

import (
	"context"
	"errors"
	"maps"
	"net"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/redistest"
	"github.com/rollcall/rollcall/internal/releasetest"
)

func TestARollbackDeliversTheSpoolsOldNamesAndKeepsItsWideOnes(t *testing.T) {
	releasetest.Binary(t) // which may take minutes, before anything is marked
	server, spool, ctx := redistest.Real(t), t.TempDir(), t.Context()
	cutOff := redis.NewClient(&redis.Options{MaxRetries: -1, DialerRetries: 1, Dialer: func(context.Context, string, string) (net.Conn, error) {
		return nil, errors.New("cut off")
	}})
	defer cutOff.Close()
	before, err := aggregator.New(cutOff, aggregator.WithSpool(spool))
	must(t, err)
	must(t, before.MarkBatch(
		aggregator.Marks{IDs: []string{"1"}},
		aggregator.Marks{Event: "Signed Up", IDs: []string{"2", "ann"}},
		aggregator.Marks{Event: "review", IDs: []string{"3"}}))
	must(t, before.Close(ctx))

	release := releasetest.Serve(t, "--redis", server.URL(), "--zone", zoneName, "--keep-days", "60d", "--spool", spool)
	must(t, release.Flush())
	release.Stop()
	if log := release.Logged(); !strings.Contains(log, "set aside") || !strings.Contains(log, "Signed Up") {
		t.Errorf("the release has not told of the wide marks: %s", log)
	}
	reader := open(t, server.Client())
	wantCounts := func(want map[string]int) {
		t.Helper()
		if counts, err := reader.CountEach(ctx, aggregator.Last(time.Hour), "*"); err != nil || !maps.Equal(counts.Users, want) {
			t.Errorf("counts = %v, %v; want %v", counts.Users, err, want)
		}
	}
	wantCounts(map[string]int{"active": 1, "review": 1})

	must(t, reader.Upgrade(ctx, true))
	must(t, open(t, server.Client(), aggregator.WithSpool(spool)).Flush(ctx))
	wantCounts(map[string]int{"active": 1, "review": 1, "Signed Up": 2})
	if files, _ := filepath.Glob(filepath.Join(spool, "*.spool*")); len(files) > 0 {
		t.Errorf("left in the spool: %q", files)
	}
}

func TestTheReleaseRefusesTheCursorOfAWideName(t *testing.T) {
	server := redistest.Real(t)
	release := releasetest.Serve(t, "--redis", server.URL())
	today, err := aggregator.New(server.Client(), aggregator.WithPrefix("upgraded"))
	must(t, err)
	defer func() { must(t, today.Close(t.Context())) }()
	must(t, today.MarkBatch(aggregator.Marks{Event: "Signed Up", IDs: []string{"1", "2"}}))
	for _, selector := range []string{"Signed Up", "Signed *"} {
		event, err := today.Matching(selector)
		must(t, err)
		first, err := event.List(t.Context(), aggregator.Last(time.Hour), aggregator.Paging{Limit: 1})
		must(t, err)
		if err := release.Try("list", "--cursor", first.NextCursor); err == nil || !strings.Contains(err.Error(), "is not one that rollcall gave") {
			t.Errorf("the release's list of %q = %v, want the cursor refused", selector, err)
		}
	}
}
