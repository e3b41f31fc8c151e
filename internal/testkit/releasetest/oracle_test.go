package releasetest_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"time"
	_ "time/tzdata"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/releasetest"
	"github.com/rollcall/rollcall/internal/testkit/rig"
)

const (
	zoneName = "Asia/Kathmandu" // 5:45 ahead, so that neither hours nor days are UTC's
	day      = 24 * time.Hour
)

var zone, _ = time.LoadLocation(zoneName) // which time/tzdata has

// oracle checks the answers of either version against the plain map, at some time and retention.
type oracle struct {
	Now   time.Time
	Keep  aggregator.Keep
	model testkit.Model
	// Erased is asked about in every event, to show that nothing is left of them.
	Erased []string
}

func newOracle(now time.Time) *oracle {
	keep := aggregator.Keep{Minutes: 2 * time.Hour, Hours: 8 * day, Days: 60 * day}
	return &oracle{Now: now, Keep: keep}
}

func (o *oracle) mark(batch ...aggregator.Marks) {
	for _, marks := range batch {
		o.model.Add(marks.Event, marks.At, marks.IDs...)
	}
}

// forget erases users from one event, or for "" from all.
func (o *oracle) forget(event string, ids ...string) {
	o.Erased = append(o.Erased, ids...)
	o.model.Erase(event, ids...)
}

func (o *oracle) drop(event string) { o.model.Drop(event) }

func (o *oracle) selectors() []string {
	return append(o.model.Events(), "*", "course:*")
}

type bucket struct {
	step     aggregator.Step
	from, to time.Time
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

// windows returns the last days, and each bucket that holds one of a selector's marks.
func (o *oracle) windows(selector string) map[bucket]bool {
	minutes := map[time.Time]bool{}
	for _, mark := range o.model.Marks(selector, time.Time{}, testkit.Forever) {
		minutes[mark.Minute] = true
	}
	buckets := map[bucket]bool{o.lastDays(): true}
	for minute := range minutes {
		for _, b := range o.bucketsOf(minute) {
			buckets[b] = true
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

		for b := range o.windows(selector) {
			got, err := list(selector, b)
			if err != nil {
				return fmt.Errorf("%s from %v to %v: %w", selector, b.from, b.to, err)
			}
			want := o.model.Users(selector, b.from, b.to)
			if err := testkit.SameUsers(got.IDs, want); err != nil {
				return fmt.Errorf("%s from %v to %v lists %w", selector, b.from, b.to, err)
			}
			if got.Count != len(want) || len(got.Warnings) > 0 {
				return fmt.Errorf("%s from %v to %v counts %d, want %d, and warns %v", selector, b.from, b.to, got.Count, len(want), got.Warnings)
			}
		}
	}
	return nil
}

// checkSidecar has a sidecar of any release list and count each window.
func (o *oracle) checkSidecar(s *releasetest.Sidecar) error {
	return o.checkWindows(func(selector string, b bucket) (got listing, err error) {
		query := url.Values{"event": {selector}, "from": {b.from.Format(time.RFC3339)}, "to": {b.to.Format(time.RFC3339)}, "limit": {"100000"}}
		body, err := s.Request(http.MethodGet, "/v1/active?"+query.Encode(), nil)
		if err != nil {
			return got, err
		}
		err = json.Unmarshal(body, &got)
		return got, err
	})
}

// check compares today's answers with the map's, and returns the first difference.
func (o *oracle) check(ctx context.Context, agg *rig.Process) error {
	events, err := agg.Events(ctx)
	slices.Sort(events)
	if want := o.model.Events(); err != nil || !slices.Equal(events, want) {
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

		if err := errors.Join(o.checkLastSeen(ctx, event, selector), o.checkDays(ctx, event, selector)); err != nil {
			return fmt.Errorf("%s: %w", selector, err)
		}
	}
	return nil
}

// checkAged allows each answer to be as old as the call, and so from memory after the first few.
// The process must go by the machine's clock.
func (o *oracle) checkAged(ctx context.Context, agg *rig.Process) error {
	began := time.Now()
	return o.checkWindows(func(selector string, b bucket) (listing, error) {
		event, err := agg.Matching(selector)
		if err != nil {
			return listing{}, err
		}
		list, err := event.ListCached(ctx, aggregator.Between(b.from, b.to), aggregator.Paging{Limit: 100_000}, time.Since(began))
		return listing{list.IDs, list.Count, list.Warnings}, err
	})
}

func (o *oracle) checkLastSeen(ctx context.Context, event *aggregator.Event, selector string) error {
	times := o.model.LastSeen(selector, time.Time{}, testkit.Forever)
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
	for id, last := range times {
		want := o.bucketsOf(last)[0]
		if got := seen[id]; !got.At.Equal(want.from) || got.Precision != want.step {
			return fmt.Errorf("%s was last seen %v, want %v %v", id, got, want.from, want.step)
		}
	}
	return nil
}

// checkDays checks a daily series and a retention table.
func (o *oracle) checkDays(ctx context.Context, event *aggregator.Event, selector string) error {
	span := o.lastDays()
	var edges []time.Time
	for at := span.from; !at.After(span.to); at = at.Add(day) {
		edges = append(edges, at)
	}
	want := o.model.Steps(selector, edges).Retention(false, false)
	window := aggregator.Between(span.from, span.to)
	series, seriesErr := event.Series(ctx, window, aggregator.Day)
	table, tableErr := event.Retention(ctx, window, aggregator.RetentionOptions{})
	if len(series.Points) != len(want) || len(table.Cohorts) != len(want) {
		return errors.Join(fmt.Errorf("%d points and %d cohorts, want %d", len(series.Points), len(table.Cohorts), len(want)), seriesErr, tableErr)
	}
	for i, cohort := range table.Cohorts {
		size, returned := want[i][0], want[i]
		if series.Points[i].Users != size || cohort.Size != size || !slices.Equal(cohort.Returned, returned) {
			return fmt.Errorf("point %+v and cohort %+v, want %d users who return as %v", series.Points[i], cohort, size, returned)
		}
	}
	return nil
}
