package releasetest_test

import (
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/releasetest"
)

// oracle answers from a plain map. It leaves out the erased users.
type oracle struct {
	now    time.Time                         // in the namespace's zone
	marks  map[string]map[string][]time.Time // by event and user
	erased []string
}

func newOracle(t *testing.T, now time.Time, batch []aggregator.Marks, erased []string) oracle {
	zone, err := time.LoadLocation(zoneName)
	must(t, err)
	o := oracle{now.In(zone), map[string]map[string][]time.Time{}, erased}
	for _, marks := range batch {
		if o.marks[marks.Event] == nil {
			o.marks[marks.Event] = map[string][]time.Time{}
		}
		for _, id := range marks.IDs {
			if !slices.Contains(erased, id) {
				o.marks[marks.Event][id] = append(o.marks[marks.Event][id], marks.At.In(zone))
			}
		}
	}
	return o
}

func (o oracle) users(event string, from, to time.Time) (ids []string) {
	for id, times := range o.marks[event] {
		if slices.ContainsFunc(times, func(at time.Time) bool { return !at.Before(from) && at.Before(to) }) {
			ids = append(ids, id)
		}
	}
	slices.Sort(ids)
	return ids
}

type bucket struct {
	step     aggregator.Step
	from, to time.Time
}

// bucketsOf returns those that hold a time and are still kept, finest first.
func (o oracle) bucketsOf(at time.Time) []bucket {
	minute := at.Truncate(time.Minute)
	hour := minute.Add(-time.Duration(at.Minute()) * time.Minute)
	midnight := hour.Add(-time.Duration(at.Hour()) * time.Hour)
	buckets := []bucket{
		{aggregator.Minute, minute, minute.Add(time.Minute)},
		{aggregator.Hour, hour, hour.Add(time.Hour)},
		{aggregator.Day, midnight, midnight.Add(day)},
	}
	switch age := o.now.Sub(at); {
	case age > 8*day:
		return buckets[2:]
	case age > 2*time.Hour:
		return buckets[1:]
	}
	return buckets
}

func (o oracle) check(t *testing.T, agg *aggregator.Aggregator) {
	events, err := agg.Events(t.Context())
	if want := slices.Sorted(maps.Keys(o.marks)); err != nil || !slices.Equal(slices.Sorted(slices.Values(events)), want) {
		t.Errorf("events = %q, %v; want %q", events, err, want)
	}
	for name := range o.marks {
		event, err := agg.Event(name)
		must(t, err)
		o.checkBuckets(t, name, event)
		o.checkLastSeen(t, name, event)
		o.checkDays(t, name, event)
	}
}

// windows returns all that is kept, and each bucket that has a mark.
func (o oracle) windows(name string) map[bucket]bool {
	buckets := map[bucket]bool{{from: o.now.Add(-50 * day), to: o.now.Add(time.Hour)}: true}
	for _, times := range o.marks[name] {
		for _, at := range times {
			for _, b := range o.bucketsOf(at) {
				buckets[b] = true
			}
		}
	}
	return buckets
}

// checkRelease has the released binary list and count each window.
func (o oracle) checkRelease(t *testing.T, s *releasetest.Sidecar) {
	for name := range o.marks {
		for b := range o.windows(name) {
			window, want := []string{"--event", name, "--from", b.from.Format(time.RFC3339), "--to", b.to.Format(time.RFC3339)}, o.users(name, b.from, b.to)
			ids, count := strings.Fields(s.Run(append([]string{"list"}, window...)...)), s.Run(append([]string{"count"}, window...)...)
			if slices.Sort(ids); !slices.Equal(ids, want) || count != strconv.Itoa(len(want)) {
				t.Errorf("%q: the release lists %d and counts %s, want %d", window, len(ids), count, len(want))
			}
		}
	}
}

func (o oracle) checkBuckets(t *testing.T, name string, event *aggregator.Event) {
	for b := range o.windows(name) {
		window, want := aggregator.Between(b.from, b.to), o.users(name, b.from, b.to)
		listing, err := event.List(t.Context(), window, aggregator.Paging{Limit: 100_000})
		must(t, err)
		count, err := event.Count(t.Context(), window)
		must(t, err)
		if slices.Sort(listing.IDs); !slices.Equal(listing.IDs, want) || count.Users != len(want) || len(count.Warnings) > 0 {
			t.Errorf("%s from %v to %v: %d listed and %+v, want these %d: %q...", name, b.from, b.to, len(listing.IDs), count, len(want), want[:min(5, len(want))])
		}
	}
}

func (o oracle) checkLastSeen(t *testing.T, name string, event *aggregator.Event) {
	ids := slices.AppendSeq(slices.Clone(o.erased), maps.Keys(o.marks[name]))
	sightings, err := event.LastSeen(t.Context(), aggregator.Window{}, ids)
	must(t, err)
	if len(sightings.Seen) != len(o.marks[name]) {
		t.Errorf("%s: %d users were seen, want %d", name, len(sightings.Seen), len(o.marks[name]))
	}
	for id, times := range o.marks[name] {
		want := o.bucketsOf(slices.MaxFunc(times, time.Time.Compare))[0]
		if got := sightings.Seen[id]; !got.At.Equal(want.from) || got.Precision != want.step {
			t.Fatalf("%s: %s was last seen %v, want %v %v", name, id, got, want.from, want.step)
		}
	}
}

// checkDays checks a daily series and a retention table.
func (o oracle) checkDays(t *testing.T, name string, event *aggregator.Event) {
	const days = 45
	first := o.bucketsOf(o.now.Add(-(days - 1) * day))[0].from
	window := aggregator.Between(first, first.Add(days*day))
	series, err := event.Series(t.Context(), window, aggregator.Day)
	must(t, err)
	table, err := event.Retention(t.Context(), window, aggregator.RetentionOptions{})
	must(t, err)
	if len(series.Points) != days || len(table.Cohorts) != days {
		t.Fatalf("%s: %d points and %d cohorts, want %d", name, len(series.Points), len(table.Cohorts), days)
	}
	var users [days][]string
	for i := range days {
		users[i] = o.users(name, first.AddDate(0, 0, i), first.AddDate(0, 0, i+1))
	}
	for i, cohort := range table.Cohorts {
		returned := make([]int, days-i)
		for k := range returned {
			for _, id := range users[i] {
				if _, found := slices.BinarySearch(users[i+k], id); found {
					returned[k]++
				}
			}
		}
		if size := len(users[i]); series.Points[i].Users != size || cohort.Size != size || !slices.Equal(cohort.Returned, returned) {
			t.Errorf("%s: point %+v and cohort %+v, want %d users who return as %v", name, series.Points[i], cohort, size, returned)
		}
	}
}
