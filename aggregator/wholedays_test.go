package aggregator_test

import (
	"cmp"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
	"github.com/rollcall/rollcall/internal/testkit/rig"
)

// This file is about reading marks for a date.

// datedHistory is a namespace in UTC-11 just before the end of 9 March, when the 11th has begun elsewhere.
type datedHistory struct {
	*rig.Namespace
	t     *testing.T
	zone  *time.Location
	today time.Time
	// asked is the users whom checks and last seen ask about.
	asked []string
}

func newDatedHistory(t *testing.T, s *redistest.Server) *datedHistory {
	zone := zoneNamed(t, westmostZone)
	today := time.Date(2026, 3, 9, 0, 0, 0, 0, zone)
	keep := aggregator.Keep{Minutes: time.Hour, Hours: 2 * day, Days: 6 * day}
	ns := rig.New(t, s, rig.Config{Now: today.Add(23*time.Hour + 30*time.Minute), Zone: zone, Keep: keep})
	return &datedHistory{Namespace: ns, t: t, zone: zone, today: today}
}

func (h *datedHistory) day(fromToday int) time.Time { return h.today.AddDate(0, 0, fromToday) }

func (h *datedHistory) markOn(p *rig.Process, event string, fromToday int, ids ...string) {
	h.t.Helper()
	testkit.Must(h.t, p.MarkBatch(aggregator.Marks{Event: event, On: h.day(fromToday), IDs: ids}))
	h.Model.AddOn(event, h.day(fromToday), h.zone, ids...)
	h.asked = append(h.asked, ids[0])
}

// want compares a process's answers with the model. The last day with marks is so many from today.
func (h *datedHistory) want(p *rig.Process, lastDay int) {
	h.t.Helper()
	// The windows that reach the present share what is cached for last seen.
	windows := map[string]aggregator.Window{
		"all":            aggregator.Period("all"),
		"five minutes":   aggregator.Last(5 * time.Minute),
		"since midnight": aggregator.Between(h.today, time.Time{}),
		"two days":       aggregator.Last(2*day - time.Hour),
		"today":          aggregator.Period("today"),
		"yesterday":      aggregator.Period("yesterday"),
		"a morning":      aggregator.Between(h.day(-1), h.day(-1).Add(12*time.Hour)),
		"the last date":  aggregator.Period("2026-03-11"),
		"the week":       aggregator.Period("2026-W11"),
	}
	for _, selector := range []string{"lesson:1", "lesson:*"} {
		for _, name := range keysOf(windows) {
			for _, maxAge := range []time.Duration{0, time.Hour} {
				if maxAge > 0 && p == h.Reader() {
					continue // which would lack the marks of others
				}
				if err := h.compareWindow(p, selector, windows[name], maxAge); err != nil {
					h.t.Fatalf("%s in %s, at most %v old: %v", selector, name, maxAge, err)
				}
			}
		}
		for _, step := range []aggregator.Step{aggregator.Hour, aggregator.Day, aggregator.Week} {
			if err := h.compareSteps(p, selector, step); err != nil {
				h.t.Fatalf("%s by %s: %v", selector, step, err)
			}
		}
	}

	all := testkit.Get(p.In("lesson:*").Count(ctx, aggregator.Period("all")))(h.t)
	if !all.To.Equal(h.day(lastDay + 1)) {
		h.t.Fatalf("all that is kept ends at %v, want %v", all.To, h.day(lastDay+1))
	}
	// So many names are read by a pattern over them.
	each := testkit.Get(p.CountEach(ctx, aggregator.Period("all"), testkit.Names("lesson:", 0, 200)...))(h.t)
	if !each.To.Equal(all.To) || each.Users["lesson:1"] != len(h.Model.Everybody("lesson:1")) {
		h.t.Fatalf("among many, the event has %d users up to %v", each.Users["lesson:1"], each.To)
	}
	if days := testkit.Get(p.EventDays(ctx))(h.t)["lesson:1"]; !days.Last.Equal(h.day(lastDay)) {
		h.t.Fatalf("the event's last day is %v, want %v", days.Last, h.day(lastDay))
	}
	members := testkit.Get(p.In("lesson:*").Only("lesson:1"))(h.t)
	rig.WantUsers(h.t, members, aggregator.Period("all"), h.Model.Everybody("lesson:1")...)
}

func (h *datedHistory) compareWindow(p *rig.Process, selector string, window aggregator.Window, maxAge time.Duration) error {
	t, event := h.t, p.In(selector)
	count := testkit.Get(event.CountCached(ctx, window, maxAge))(t)
	want := h.Model.Users(selector, count.From, count.To)
	if window == aggregator.Period("all") {
		want = h.Model.Everybody(selector)
	}
	if count.Users != len(want) || len(h.Model.Users(selector, count.From, count.To)) != len(want) {
		return fmt.Errorf("the count is %+v, want %d users", count, len(want))
	}
	each := testkit.Get(p.CountEachCached(ctx, window, maxAge, selector))(t)
	if want := h.Model.Users("lesson:1", count.From, count.To); each.Users["lesson:1"] != len(want) || !each.To.Equal(count.To) {
		return fmt.Errorf("the counts are %+v, want %d users", each, len(want))
	}
	if err := testkit.SameUsers(listAll(t, event, window, 1+len(want)/2, func() {}), want); err != nil {
		return err
	}

	presence := testkit.Get(event.CheckCached(ctx, window, h.asked, maxAge))(t)
	sightings := testkit.Get(event.LastSeenCached(ctx, window, h.asked, maxAge))(t)
	marks := h.Model.Marks(selector, count.From, count.To)
	for _, id := range h.asked {
		seen, want := sightings.Seen[id], h.lastSightingOf(id, marks)
		if !seen.At.Equal(want.At) || seen.Precision != want.Precision || presence.Active[id] == want.At.IsZero() {
			return fmt.Errorf("%s was seen %v, and is active: %t; want %v", id, seen, presence.Active[id], want)
		}
	}
	return nil
}

// lastSightingOf relies on all marks with a time being in minutes that are kept.
func (h *datedHistory) lastSightingOf(id string, marks []testkit.Mark) (last aggregator.Sighting) {
	for _, mark := range marks {
		if mark.ID != id || mark.Minute.Before(last.At) {
			continue
		}
		last = aggregator.Sighting{At: mark.Minute, Precision: aggregator.Minute}
		if !mark.DayEnd.IsZero() {
			last.Precision = aggregator.Day
		}
	}
	return last
}

func (h *datedHistory) compareSteps(p *rig.Process, selector string, step aggregator.Step) error {
	series := testkit.Get(p.In(selector).Series(ctx, aggregator.Between(h.day(-1), time.Time{}), step))(h.t)
	for _, point := range series.Points {
		if want := h.Model.Users(selector, point.From, point.To); point.Users != len(want) {
			return fmt.Errorf("the point from %v has %d users, want %d", point.From, point.Users, len(want))
		}
	}
	if step == aggregator.Week {
		return nil
	}
	var rows, want []string
	for part, err := range p.In(selector).Export(ctx, aggregator.Window{}, step) {
		testkit.Must(h.t, err)
		for _, group := range part.Groups {
			for _, id := range group.IDs {
				rows = append(rows, fmt.Sprint(group.At.Format("2 15h "), group.Event, " ", id))
			}
		}
	}
	for _, mark := range h.Model.Marks(selector, time.Time{}, testkit.Forever) {
		if at := mark.Minute.In(h.zone); step == aggregator.Day {
			want = append(want, fmt.Sprint(at.Format("2 "), "00h ", mark.Event, " ", mark.ID))
		} else if mark.DayEnd.IsZero() {
			want = append(want, fmt.Sprint(at.Format("2 15h "), mark.Event, " ", mark.ID))
		}
	}
	return testkit.SameUsers(rows, slices.Compact(sorted(want)))
}

func TestMarksForADateCountInWholeDaysWhereverTheyAreKept(t *testing.T) {
	t.Parallel()
	h := newDatedHistory(t, redistest.Real(t))
	writer := h.Start()
	h.Deliver(writer, "lesson:1", 2*time.Minute, "1", "2", "ann")
	h.asked = []string{"1", "2", "ann", "nobody"}
	h.want(writer, 0)
	h.want(h.Reader(), 0)

	// Each round finds the caches and the running counts as the round before has left them.
	for round, lastDay := range []int{0, 1, 2, 2} {
		for date := -2; date <= lastDay; date++ {
			h.markOn(writer, "lesson:1", date, fmt.Sprint(1000*round+100+date))
			h.markOn(writer, "lesson:2", date, fmt.Sprintf("user %d %d", round, date))
		}
		h.markOn(writer, "lesson:1", -1, testkit.Numbers(50_000+100*round, 20)...) // so that the counts become running ones
		h.markOn(writer, "lesson:1", lastDay, "1")                                 // who has a minute of today too
		h.markOn(writer, "lesson:1", round-3, "ann")
		if round == 2 { // from here on these pages have keys of their own
			h.markOn(writer, "lesson:1", -1, rig.Crowd(100_000)...)
			h.markOn(writer, "lesson:1", 2, rig.Crowd(200_000)...)
		}
		h.want(writer, lastDay)
		testkit.Must(t, writer.Flush(ctx))
		h.want(h.Reader(), lastDay)
	}
	h.want(writer, 2)
	h.want(h.Start(), 2)
	h.Fold()
	h.want(h.Start(), 2)
	h.Summarize()
	h.want(h.Start(), 2)
	h.want(h.Reader(), 2)
}

func TestMonthSummariesHaveMarksForADate(t *testing.T) {
	t.Parallel()
	ns, writer := rig.NewMonths(t, redistest.Real(t), eleventh)
	warm := ns.Start()
	ns.WantMonths(nil, warm)
	// Yesterday is still running in the west, and an earlier date is a back-fill.
	for ago, ids := range map[int][]string{1: {"501", "late"}, 4: {"504"}} {
		date := eleventh.AddDate(0, 0, -ago)
		testkit.Must(t, writer.MarkBatch(aggregator.Marks{On: date, IDs: ids}))
		ns.Model.AddOn(aggregator.DefaultEvent, date, time.UTC, ids...)
	}
	asked := []string{"501", "504", "late"}
	ns.WantMonths(asked, writer)
	testkit.Must(t, writer.Flush(ctx))
	ns.WantMonths(asked, warm, ns.Start())
	ns.Pass(13 * time.Hour) // so that a day has begun after yesterday has ended everywhere
	ns.Summarize()
	if lacking := testkit.Without(asked[:2], ns.Summarized(aggregator.DefaultEvent)); len(lacking) > 0 {
		t.Errorf("no summary has %q", lacking)
	}
	ns.WantMonths(asked, warm, ns.Start())
}

func TestACursorOfAllThatIsKeptPinsItsLastDay(t *testing.T) {
	t.Parallel()
	h := newDatedHistory(t, redistest.Mini(t))
	p := h.Start()
	h.markOn(p, aggregator.DefaultEvent, 1, "1", "2")
	first := testkit.Get(p.List(ctx, aggregator.Period("all"), aggregator.Paging{Limit: 1}))(t)
	h.markOn(p, aggregator.DefaultEvent, 2, "3")
	second := testkit.Get(p.List(ctx, aggregator.Period("all"), aggregator.Paging{Cursor: first.NextCursor}))(t)
	if !slices.Equal(second.IDs, []string{"2"}) || !first.To.Equal(h.day(2)) || !second.To.Equal(h.day(2)) {
		t.Errorf("the pages are %+v and %+v", first, second)
	}
}

func TestMarksForADateAreNeitherOnlineNorArrivals(t *testing.T) {
	t.Parallel()
	// In the first minute of a day in UTC, its date and its minute are the same number.
	midnight := rig.Noon.Truncate(day)
	keep := aggregator.Keep{Minutes: 3 * day}
	ns := rig.New(t, redistest.Mini(t), rig.Config{Now: midnight, Keep: keep})
	ns.Redis.(*redistest.Server).Mini.SetTime(midnight)
	p := ns.Start()
	options := aggregator.ArrivalOptions{Gap: 2 * day}
	testkit.Get(p.TakeArrivals(ctx, "curves", options))(t)
	online := p.Live(aggregator.Last(5 * time.Minute))
	defer online.Stop()
	<-online.Ready()

	testkit.Must(t, cmp.Or(p.MarkOn(1, midnight), p.MarkOn(2, midnight.Add(-day)), p.Mark(2)))
	if testkit.Get(online.HasInt(1))(t) || !testkit.Get(online.HasInt(2))(t) {
		t.Error("the view should have only the user who was marked now")
	}
	rig.WantUsers(t, p, aggregator.Last(5*time.Minute), "2")
	testkit.Must(t, p.Flush(ctx))
	if arrivals := testkit.Get(p.TakeArrivals(ctx, "curves", options))(t); len(arrivals) != 1 || arrivals[0].ID != "2" {
		t.Errorf("the arrivals are %+v, want that of user 2 alone", arrivals)
	}
}
