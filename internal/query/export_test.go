package query_test

import (
	"errors"
	"fmt"
	"iter"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/query"
	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
	"github.com/rollcall/rollcall/internal/testkit/rig"
)

// exporting is a whole process, since an export's work is in how it reads Redis.
type exporting struct {
	*rig.Process
	t  *testing.T
	ns *rig.Namespace
}

func startExporting(t *testing.T, server *redistest.Server) *exporting {
	ns := rig.New(t, server, rig.Config{Now: now})
	return &exporting{Process: ns.Start(), t: t, ns: ns}
}

func (x *exporting) mark(event string, ago time.Duration, ids ...string) {
	x.t.Helper()
	x.ns.Mark(x.Process, event, ago, ids...)
}

func (x *exporting) fold() {
	x.t.Helper()
	testkit.Must(x.t, x.Flush(x.t.Context()))
	x.ns.Fold()
}

// export is of everybody if id is empty.
func (x *exporting) export(selector string, window aggregator.Window, step aggregator.Step, id string) iter.Seq2[aggregator.Exported, error] {
	events := x.In(selector)
	if id != "" {
		return events.ExportUser(x.t.Context(), window, step, id)
	}
	return events.Export(x.t.Context(), window, step)
}

func rowText(at time.Time, event, id string) string {
	return at.Format(time.RFC3339) + " " + event + " " + id
}

func rowsOf(part aggregator.Exported) (rows []string) {
	for _, group := range part.Groups {
		for _, id := range group.IDs {
			rows = append(rows, rowText(group.At, group.Event, id))
		}
	}
	return rows
}

func startOfRow(step aggregator.Step, at time.Time) time.Time {
	midnight := at.Truncate(day)
	firstOfMonth := midnight.AddDate(0, 0, 1-at.Day())
	return map[aggregator.Step]time.Time{
		aggregator.Minute: at.Truncate(time.Minute), aggregator.Hour: at.Truncate(time.Hour), aggregator.Day: midnight, aggregator.Month: firstOfMonth,
		aggregator.Week: slices.MaxFunc([]time.Time{midnight.AddDate(0, 0, -int(at.Weekday()+6)%7), firstOfMonth}, time.Time.Compare),
	}[step]
}

// check compares an export that starts with a whole step with a plain map, and checks its order.
func (x *exporting) check(selector string, from time.Time, step aggregator.Step, only string) {
	x.t.Helper()
	want := map[string]bool{}
	for _, mark := range x.ns.Model.Marks(selector, from, testkit.Forever) {
		if only == "" || mark.ID == only {
			want[rowText(startOfRow(step, mark.Minute), mark.Event, mark.ID)] = true
		}
	}
	var got []string
	for part, err := range x.export(selector, aggregator.Between(from, time.Time{}), step, only) {
		testkit.Must(x.t, err)
		got = append(got, rowsOf(part)...)
	}
	what := fmt.Sprintf("the export of %s by %s for %q", selector, step, only)
	if !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(maps.Keys(want))) {
		x.t.Fatalf("%s has %d rows, which are not the %d that were marked", what, len(got), len(want))
	}
	listingOrder := func(row string) string { // integers ascending, and then the names in any order
		fields := strings.Fields(row)
		if number, err := strconv.Atoi(fields[2]); err == nil {
			return fmt.Sprintf("%s %s %010d", fields[0], fields[1], number)
		}
		return fields[0] + " " + fields[1] + " name"
	}
	for i := range got {
		got[i] = listingOrder(got[i])
		if i > 0 && got[i] < got[i-1] {
			x.t.Fatalf("%s has %s after %s", what, got[i], got[i-1])
		}
	}
}

func TestExportEqualsAPlainMap(t *testing.T) {
	realServer := func(t testing.TB) *redistest.Server { return redistest.Real(t) }
	for seed, c := range []struct {
		name   string
		server func(testing.TB) *redistest.Server
	}{
		{"redis", realServer},
		{"miniredis", redistest.Mini},
	} {
		t.Run(c.name, func(t *testing.T) {
			x, random := startExporting(t, c.server(t)), rand.New(rand.NewPCG(uint64(seed), 14))
			events, ids := []string{"active", "a", "a:1", "a:2", "b"}, []string{"0", "7", "2000000", "ann", "bob"}
			markSome := func(more string) {
				for range 25 {
					ago := time.Duration(random.IntN(15)) * []time.Duration{time.Minute, time.Hour, day}[random.IntN(3)]
					x.mark(events[random.IntN(len(events))], ago, ids[random.IntN(len(ids))], more)
				}
			}
			markSome("folded")
			x.mark("a:1", 2*day, testkit.Numbers(0, 1100)...) // keys of its own, beside its entries in sheets
			x.mark("b", 2*day, testkit.Numbers(0, 1000)...)
			x.fold()
			markSome("unfolded")
			x.mark("a:1", 2*day, "7", "5000")
			testkit.Must(x.t, x.Flush(t.Context()))
			markSome("pending")
			x.mark("a:1", 2*day, "7", "6000")
			x.mark("a:new", 0, "7", "ann", "pending")

			february := time.Date(2026, 2, 1, 0, 0, 0, 0, time.UTC)
			starts := map[aggregator.Step]time.Time{
				aggregator.Minute: now.Add(-10 * time.Minute).Truncate(time.Minute), aggregator.Hour: now.Add(-10 * time.Hour).Truncate(time.Hour),
				aggregator.Day: now.Add(-12 * day).Truncate(day), aggregator.Week: february.AddDate(0, 0, 22), aggregator.Month: february,
			}
			for step, from := range starts {
				x.check("*", from, step, "")
			}
			for _, selector := range []string{"a:*", "a:1", "active", "a:new", "never", "never*"} {
				x.check(selector, starts[aggregator.Day], aggregator.Day, "")
			}
			for _, id := range []string{"7", "2000000", "ann", "unfolded", "pending", "stranger", "3000000"} {
				x.check("*", starts[aggregator.Day], aggregator.Day, id)
				x.check("a:1", starts[aggregator.Week], aggregator.Week, id)
			}
			for _, limits := range [][3]int{{3, 1 << 20, 1 << 20}, {100, 1, 1 << 20}, {100, 1 << 20, 1}, {100, 1 << 20, 2000}} {
				query.LimitBatches(t, limits[0], limits[1], int64(limits[2]))
				x.check("*", now.Add(-4*day).Truncate(day), aggregator.Day, "")
				x.check("a:1", starts[aggregator.Week], aggregator.Week, "")
			}
		})
	}
}

func TestExportOfManySmallEventsTakesFewRoundTripsAndCommands(t *testing.T) {
	const events, days = 1000, 10
	server := redistest.Real(t)
	writer := startExporting(t, server)
	for event := range events {
		writer.mark(fmt.Sprint("course:", event), (days-1)*day, strconv.Itoa(event))
		writer.mark(fmt.Sprint("course:", event), time.Duration(event%days)*day, strconv.Itoa(event+1))
	}
	writer.fold()
	testkit.Must(writer.t, writer.Close(t.Context()))

	rdb := server.Client()
	recorder := redistest.Record(rdb)
	x := &exporting{Process: writer.ns.StartOn(rdb), t: t, ns: writer.ns}
	commands := func() int {
		total, err := strconv.Atoi(server.Info("total_commands_processed"))
		testkit.Must(x.t, err)
		return total
	}
	before := commands()
	x.check("*", now.Add(-399*day).Truncate(day), aggregator.Day, "")
	trips, used := recorder.RoundTrips(), commands()-before
	// There is room for the background tasks, which read the events' metadata too.
	if trips > 100 || used > events*days/2+6*events {
		t.Errorf("%d round trips and %d commands are too many for %d events", trips, used, events)
	}
}

func TestExportHoldsOneBatchAndReadsTheNextWhenItIsWanted(t *testing.T) {
	x := startExporting(t, redistest.Real(t))
	for _, event := range []string{"a", "b", "c"} {
		x.mark(event, day, testkit.Numbers(0, 9000)...)
	}
	x.fold()
	query.LimitBatches(t, 100, 1<<20, 1)
	rows := map[string]int{}
	for part, err := range x.export("*", aggregator.Last(2*day), aggregator.Day, "") {
		testkit.Must(x.t, err)
		if len(rowsOf(part)) >= 9000 {
			t.Errorf("a part has %d rows", len(rowsOf(part)))
		}
		if len(rows) == 0 {
			testkit.Must(x.t, x.Forget(t.Context(), "8999"))
		}
		for _, group := range part.Groups {
			rows[group.Event] += len(group.IDs)
		}
	}
	if want := map[string]int{"a": 9000, "b": 8999, "c": 8999}; !maps.Equal(rows, want) {
		t.Errorf("rows = %v, want %v: only the first event was to be read before the erase", rows, want)
	}
}

func TestExportThatCannotGoOnEndsInAnError(t *testing.T) {
	query.LimitBatches(t, 1, 1<<20, 1<<20)
	for name, c := range map[string]struct {
		spoil func(*exporting)
		want  error
	}{
		"expired": {func(x *exporting) { x.ns.Clock.Advance(3 * time.Hour) }, aggregator.ErrTooOld},
		"closed":  {func(x *exporting) { testkit.Must(x.t, x.Close(x.t.Context())) }, aggregator.ErrClosed},
		"damaged": {func(x *exporting) {
			for _, key := range x.Client.Keys(x.t.Context(), "*:sheet:m*").Val() {
				testkit.Must(x.t, x.Client.Set(x.t.Context(), key, "no sheet", time.Hour).Err())
			}
		}, aggregator.ErrUnavailable},
	} {
		t.Run(name, func(t *testing.T) {
			server := redistest.Real(t)
			if name == "damaged" {
				server.Breaks(redistest.SoundValues)
			}
			x := startExporting(t, server)
			x.mark("a", 2*time.Minute, "1")
			x.mark("a", time.Minute, "2")
			x.fold()
			var errs []error
			for _, err := range x.export("*", aggregator.Last(2*time.Minute), aggregator.Minute, "") {
				errs = append(errs, err)
				if len(errs) == 1 {
					c.spoil(x)
				}
			}
			if len(errs) != 2 || errs[0] != nil || !errors.Is(errs[1], c.want) {
				t.Errorf("the parts' errors = %v, want none and then %v", errs, c.want)
			}
		})
	}
}

func TestExportWithoutRowsStillHasItsEdgesAndWarnings(t *testing.T) {
	x := startExporting(t, redistest.Mini(t))
	for period, warnings := range map[string]int{"2026-03-10": 1, "2100": 0} {
		parts := 0
		for part, err := range x.export("typo", aggregator.Period(period), "", "") {
			parts++
			if err != nil || len(part.Warnings) != warnings || !strings.HasPrefix(part.From.Format(time.DateOnly), period) {
				t.Errorf("%s: part %+v, error %v", period, part, err)
			}
		}
		if parts != 1 {
			t.Errorf("%s: %d parts, want 1", period, parts)
		}
	}
}
