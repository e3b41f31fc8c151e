package releasetest_test

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/redis/go-redis/v9"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/redistest"
	"github.com/rollcall/rollcall/internal/releasetest"
)

const (
	zoneName = "Asia/Kathmandu" // 5:45 ahead, so that neither hours nor days are UTC's
	day      = 24 * time.Hour
)

var erased = []string{"13", "eve"}

// history makes every kind of page.
func history(now time.Time) []aggregator.Marks {
	return []aggregator.Marks{
		// First, while its buckets are open, so that its pages are plain.
		{Event: "active", At: now, IDs: slices.Concat(spaced(1, 2, 1500), []string{"16000000", "ann", "eve"})},
		{Event: "active", At: now.Add(-40 * day), IDs: []string{"0", "13", "old", "eve"}},
		{Event: "active", At: now.Add(-3 * day), IDs: slices.Concat(spaced(983_000, 1, 3000), []string{"7", "old", "042"})},
		{Event: "active", At: now.Add(-5 * time.Hour), IDs: slices.Concat(spaced(1, 3, 6000), names(300))},
		{Event: "active", At: now.Add(-30 * time.Minute), IDs: []string{"7", "268435455", "268435456", "zoë", "eve"}},
		{Event: "review", At: now.Add(-2 * day), IDs: []string{"7", "13", "ann"}},
		{Event: "review", At: now.Add(-time.Hour), IDs: slices.Concat(spaced(0, 1, 200), names(40))},
		{Event: "course:7", At: now.Add(-20 * day), IDs: []string{"16000000", "ann"}},
	}
}

// The release writes on every run and by the real clock, so nothing here can expire.
func TestWhatTheReleaseStoredAndSpooledIsReadExactly(t *testing.T) {
	releasetest.Binary(t) // which may take minutes, before the clock is read
	server, spool, now := redistest.Real(t), t.TempDir(), time.Now()
	flags := []string{"--redis", server.URL(), "--zone", zoneName, "--keep-days", "60d"}
	stored := history(now)
	spooled := []aggregator.Marks{
		{Event: "active", At: now, IDs: []string{"7", "13", "5000000", "ann", "eve", "newcomer"}},
		{Event: "active", At: now.Add(-3 * day), IDs: slices.Concat(spaced(985_000, 1, 2000), []string{"old", "late"})},
		{Event: "offline", At: now.Add(-10 * time.Minute), IDs: []string{"1", "zoë"}},
	}

	server.Kill()
	cutOff := releasetest.Serve(t, append(flags, "--spool", spool, "--shutdown-timeout", "200ms")...)
	mark(cutOff, spooled)
	cutOff.Stop()
	server.Start()
	writer := releasetest.Serve(t, flags...)
	mark(writer, stored, "--sync")
	for _, id := range erased {
		writer.Run("forget", id)
	}
	writer.Stop()
	wantEveryKindOfPage(t, server)

	onlyStored, all := newOracle(t, now, stored, erased), newOracle(t, now, slices.Concat(stored, spooled), erased)
	t.Run("Redis", func(t *testing.T) { onlyStored.check(t, open(t, server.Client())) })
	heir := open(t, server.Client(), aggregator.WithSpool(spool))
	t.Run("Redis and the spool", func(t *testing.T) { all.check(t, heir) })
	must(t, heir.Flush(t.Context()))
	t.Run("Redis once the spool is delivered", func(t *testing.T) { all.check(t, open(t, server.Client())) })
	if files, _ := filepath.Glob(filepath.Join(spool, "*.spool*")); len(files) > 0 {
		t.Errorf("left in the spool: %q", files)
	}
}

func mark(s *releasetest.Sidecar, batch []aggregator.Marks, flags ...string) {
	for _, marks := range batch {
		s.Run(markCommand(marks, flags...)...)
	}
}

func markCommand(marks aggregator.Marks, flags ...string) []string {
	return slices.Concat([]string{"mark", "--event", marks.Event, "--at", marks.At.Format(time.RFC3339)}, flags, marks.IDs)
}

// open names no zone and no retention, so both must come from what is stored.
func open(t *testing.T, rdb redis.UniversalClient, opts ...aggregator.Option) *aggregator.Aggregator {
	t.Helper()
	agg, err := aggregator.New(rdb, append([]aggregator.Option{aggregator.WithFlushInterval(time.Hour)}, opts...)...)
	must(t, err)
	t.Cleanup(func() { _ = agg.Close(context.Background()) })
	settings, err := agg.Settings(t.Context())
	if err != nil || settings.Zone.String() != zoneName || settings.Keep.Days != 60*day {
		t.Fatalf("settings = %+v, %v", settings, err)
	}
	return agg
}

// wantEveryKindOfPage shows that the data set exercises the whole format.
func wantEveryKindOfPage(t *testing.T, server *redistest.Server) {
	t.Helper()
	rdb := server.Client()
	for _, lanes := range []string{"{i*}", "{n*}"} {
		for _, kind := range []string{"plain:m", "plain:h", "plain:d", "packed:m", "packed:h", "packed:d"} {
			if len(rdb.Keys(t.Context(), "*"+lanes+":"+kind+"*").Val()) == 0 {
				t.Errorf("the release wrote no %s key in the lanes %s", kind, lanes)
			}
		}
	}
	const header, cookieOfRuns = 12, "\x3b\x30"
	if !slices.ContainsFunc(rdb.Keys(t.Context(), "*:packed:*").Val(), func(key string) bool {
		return strings.HasPrefix(rdb.Get(t.Context(), key).Val()[header:], cookieOfRuns)
	}) {
		t.Error("the release wrote no packed page with runs")
	}
}

func spaced(first, step, count int) (ids []string) {
	for i := range count {
		ids = append(ids, strconv.Itoa(first+i*step))
	}
	return ids
}

func names(count int) (ids []string) {
	for i := range count {
		ids = append(ids, fmt.Sprint("user-", i))
	}
	return ids
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
