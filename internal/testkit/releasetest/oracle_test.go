package releasetest_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"path"
	"slices"
	"time"
	_ "time/tzdata"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/testkit/releasetest"
)

const (
	zoneName = "Asia/Kathmandu" // 5:45 ahead, so that neither hours nor days are UTC's
	day      = 24 * time.Hour
)

var zone, _ = time.LoadLocation(zoneName) // which time/tzdata has

// oracle answers from a plain map. Its JSON is a fixture's answers.
type oracle struct {
	Now   time.Time
	Keep  aggregator.Keep
	Marks map[string]map[string][]time.Time // by event and user
	// Erased is asked about in every event, to show that nothing is left of them.
	Erased []string
}

func newOracle(now time.Time) *oracle {
	keep := aggregator.Keep{Minutes: 2 * time.Hour, Hours: 8 * day, Days: 60 * day}
	return &oracle{Now: now, Keep: keep, Marks: map[string]map[string][]time.Time{}}
}

func (o *oracle) mark(batch ...aggregator.Marks) {
	for _, marks := range batch {
		if o.Marks[marks.Event] == nil {
			o.Marks[marks.Event] = map[string][]time.Time{}
		}
		for _, id := range marks.IDs {
			o.Marks[marks.Event][id] = append(o.Marks[marks.Event][id], marks.At.Truncate(time.Second))
		}
	}
}

// forget erases users from one event, or for "" from all.
func (o *oracle) forget(event string, ids ...string) {
	o.Erased = append(o.Erased, ids...)
	for name, users := range o.Marks {
		if event == "" || event == name {
			maps.DeleteFunc(users, func(id string, _ []time.Time) bool { return slices.Contains(ids, id) })
		}
	}
}

func (o *oracle) drop(event string) { delete(o.Marks, event) }

// timesOf returns when each user was in an event, or in any event of a pattern.
func (o *oracle) timesOf(selector string) map[string][]time.Time {
	times := map[string][]time.Time{}
	for name, users := range o.Marks {
		if matches, _ := path.Match(selector, name); matches {
			for id, some := range users {
				times[id] = append(times[id], some...)
			}
		}
	}
	return times
}

func (o *oracle) selectors() []string {
	return slices.AppendSeq([]string{"*", "course:*"}, maps.Keys(o.Marks))
}

type bucket struct {
	step     aggregator.Step
	from, to time.Time
}

func (b bucket) users(times map[string][]time.Time) (ids []string) {
	for id, some := range times {
		if slices.ContainsFunc(some, func(at time.Time) bool { return !at.Before(b.from) && at.Before(b.to) }) {
			ids = append(ids, id)
		}
	}
	slices.Sort(ids)
	return ids
}

func dayOf(at time.Time) bucket {
	year, month, date := at.In(zone).Date()
	midnight := time.Date(year, month, date, 0, 0, 0, 0, zone)
	return bucket{aggregator.Day, midnight, midnight.Add(day)}
}

// bucketsOf returns those that hold a time and are still kept, finest first.
func (o *oracle) bucketsOf(at time.Time) []bucket {
	minute := at.In(zone).Truncate(time.Minute)
	hour := minute.Add(-time.Duration(minute.Minute()) * time.Minute)
	buckets := []bucket{
		{aggregator.Minute, minute, minute.Add(time.Minute)},
		{aggregator.Hour, hour, hour.Add(time.Hour)},
		dayOf(at),
	}
	switch age := o.Now.Sub(at); {
	case age > o.Keep.Hours:
		return buckets[2:]
	case age > o.Keep.Minutes:
		return buckets[1:]
	}
	return buckets
}

// lastDays is longer than any history of these tests, and shorter than any retention.
func (o *oracle) lastDays() bucket {
	today := dayOf(o.Now)
	return bucket{from: today.from.Add(-44 * day), to: today.to}
}

// windows returns the last days, and each bucket that holds one of the times.
func (o *oracle) windows(timesByUser map[string][]time.Time) map[bucket]bool {
	buckets := map[bucket]bool{o.lastDays(): true}
	for _, times := range timesByUser {
		for _, at := range times {
			for _, b := range o.bucketsOf(at) {
				buckets[b] = true
			}
		}
	}
	return buckets
}

// listing is the users of a window, as the library and the sidecar give them.
type listing struct {
	IDs      []string
	Count    int
	Warnings []aggregator.Warning
}

func (o *oracle) checkWindows(list func(selector string, b bucket) (listing, error)) error {
	for _, selector := range o.selectors() {
		times := o.timesOf(selector)
		for b := range o.windows(times) {
			got, err := list(selector, b)
			if err != nil {
				return fmt.Errorf("%s from %v to %v: %w", selector, b.from, b.to, err)
			}
			want := b.users(times)
			slices.Sort(got.IDs)
			if !slices.Equal(got.IDs, want) || got.Count != len(want) || len(got.Warnings) > 0 {
				return fmt.Errorf("%s from %v to %v: counts %d, want %d; lacks %q, has too many %q, and warns %v",
					selector, b.from, b.to, got.Count, len(want), someOnlyIn(want, got.IDs), someOnlyIn(got.IDs, want), got.Warnings)
			}
		}
	}
	return nil
}

func someOnlyIn(these, sorted []string) []string {
	only := slices.DeleteFunc(slices.Clone(these), func(id string) bool {
		_, found := slices.BinarySearch(sorted, id)
		return found
	})
	return only[:min(5, len(only))]
}

// checkSidecar has a sidecar of any release list and count each window.
func (o *oracle) checkSidecar(s *releasetest.Sidecar) error {
	return o.checkWindows(func(selector string, b bucket) (got listing, err error) {
		query := url.Values{"event": {selector}, "from": {b.from.Format(time.RFC3339)}, "to": {b.to.Format(time.RFC3339)}, "limit": {"100000"}}
		body, err := s.Request(http.MethodGet, "/v1/active?"+query.Encode())
		if err != nil {
			return got, err
		}
		err = json.Unmarshal(body, &got)
		return got, err
	})
}

// check compares today's answers with the map's, and returns the first difference.
func (o *oracle) check(ctx context.Context, agg *aggregator.Aggregator) error {
	events, err := agg.Events(ctx)
	slices.Sort(events)
	if want := slices.Sorted(maps.Keys(o.Marks)); err != nil || !slices.Equal(events, want) {
		return errors.Join(fmt.Errorf("the events are %q, want %q", events, want), err)
	}
	settings, err := agg.Settings(ctx)
	if err != nil || settings.Zone.String() != zoneName || settings.Keep != o.Keep {
		return errors.Join(fmt.Errorf("the settings are %+v, want %+v in %s", settings, o.Keep, zoneName), err)
	}
	err = o.checkWindows(func(selector string, b bucket) (listing, error) {
		event, err := agg.Matching(selector)
		if err != nil {
			return listing{}, err
		}
		window := aggregator.Between(b.from, b.to)
		list, listErr := event.List(ctx, window, aggregator.Paging{Limit: 100_000})
		count, countErr := event.Count(ctx, window)
		return listing{list.IDs, count.Users, count.Warnings}, errors.Join(listErr, countErr)
	})
	if err != nil {
		return err
	}
	for _, selector := range o.selectors() {
		event, err := agg.Matching(selector)
		if err != nil {
			return err
		}
		times := o.timesOf(selector)
		if err := errors.Join(o.checkLastSeen(ctx, event, times), o.checkDays(ctx, event, times)); err != nil {
			return fmt.Errorf("%s: %w", selector, err)
		}
	}
	return nil
}

func (o *oracle) checkLastSeen(ctx context.Context, event *aggregator.Event, times map[string][]time.Time) error {
	seen := map[string]aggregator.Sighting{}
	for ids := range slices.Chunk(slices.AppendSeq(slices.Clone(o.Erased), maps.Keys(times)), 10_000) {
		sightings, err := event.LastSeen(ctx, aggregator.Window{}, ids)
		if err != nil {
			return err
		}
		maps.Copy(seen, sightings.Seen)
	}
	if len(seen) != len(times) {
		return fmt.Errorf("%d users were seen, want %d", len(seen), len(times))
	}
	for id, some := range times {
		want := o.bucketsOf(slices.MaxFunc(some, time.Time.Compare))[0]
		if got := seen[id]; !got.At.Equal(want.from) || got.Precision != want.step {
			return fmt.Errorf("%s was last seen %v, want %v %v", id, got, want.from, want.step)
		}
	}
	return nil
}

// checkDays checks a daily series and a retention table.
func (o *oracle) checkDays(ctx context.Context, event *aggregator.Event, times map[string][]time.Time) error {
	span := o.lastDays()
	var users [][]string
	for at := span.from; at.Before(span.to); at = at.Add(day) {
		users = append(users, dayOf(at).users(times))
	}
	window := aggregator.Between(span.from, span.to)
	series, seriesErr := event.Series(ctx, window, aggregator.Day)
	table, tableErr := event.Retention(ctx, window, aggregator.RetentionOptions{})
	if len(series.Points) != len(users) || len(table.Cohorts) != len(users) {
		return errors.Join(fmt.Errorf("%d points and %d cohorts, want %d", len(series.Points), len(table.Cohorts), len(users)), seriesErr, tableErr)
	}
	for i, cohort := range table.Cohorts {
		returned := make([]int, len(users)-i)
		for k := range returned {
			for _, id := range users[i] {
				if _, found := slices.BinarySearch(users[i+k], id); found {
					returned[k]++
				}
			}
		}
		if size := len(users[i]); series.Points[i].Users != size || cohort.Size != size || !slices.Equal(cohort.Returned, returned) {
			return fmt.Errorf("point %+v and cohort %+v, want %d users who return as %v", series.Points[i], cohort, size, returned)
		}
	}
	return nil
}
