package aggregator_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
	"github.com/rollcall/rollcall/internal/testkit/rig"
)

// wantBreakdowns compares both answers by event about the plans of the last days with the
// model. Users of the event "staff" are left out if withoutStaff is set.
func wantBreakdowns(t *testing.T, ns *rig.Namespace, p *rig.Process, withoutStaff bool, ids ...string) {
	t.Helper()
	plans, window := p.In("plan:*"), aggregator.Last(3*day)
	var staff []string
	if withoutStaff {
		plans, staff = testkit.Get(plans.Except("staff"))(t), ns.Model.Everybody("staff")
	}
	events := slices.DeleteFunc(ns.Model.Events(), func(event string) bool { return !testkit.Selects("plan:*", event) })

	breakdown := testkit.Get(plans.SeriesByEvent(ctx, window, aggregator.Day))(t)
	if len(breakdown.Points) != 4 {
		t.Fatalf("there are %d points, want 4", len(breakdown.Points))
	}
	for _, point := range breakdown.Points {
		count := func(selector string) int {
			return len(testkit.Without(ns.Model.Users(selector, point.From, point.To), staff))
		}
		want := map[string]int{}
		for _, event := range events {
			want[event] = count(event)
		}
		maps.DeleteFunc(want, func(_ string, users int) bool { return users == 0 })
		if !maps.Equal(point.Counts, want) || point.Users != count("plan:*") {
			t.Fatalf("%v has %d users, by event %v; want %d and %v", point.From, point.Users, point.Counts, count("plan:*"), want)
		}
		clear(point.Counts) // which must change no later answer
	}

	sightings := testkit.Get(plans.LastSeenByEvent(ctx, window, ids))(t)
	for _, event := range events {
		lastSeen := ns.Model.LastSeen(event, sightings.From, sightings.To)
		for _, id := range ids {
			want := lastSeen[id] // every mark is made on the hour
			if slices.Contains(staff, id) {
				want = time.Time{}
			}
			if have := sightings.ByEvent[id][event].At; !have.Equal(want) {
				t.Fatalf("%s was last in %s at %v, want %v", id, event, have, want)
			}
		}
	}
}

func TestWarmBreakdownsFollowEveryKindOfChange(t *testing.T) {
	t.Parallel()
	run := func(t *testing.T, on redistest.Redis) {
		ns := rig.New(t, on, rig.Config{})
		writer, asker := ns.Start(), ns.Start()
		farAway := fmt.Sprint(3 * bitpage.Bits)
		for _, change := range []func(){
			func() {
				for ago := time.Duration(0); ago < 3*day; ago += day {
					ns.Mark(writer, "plan:pro", ago, "1", "2", "ann", farAway)
					ns.Mark(writer, "plan:team", ago, "2", "bob")
				}
				ns.Deliver(writer, "staff", 9*day, "2")
			},
			func() { // Busy pages get keys of their own, and keep the users that they have in sheets.
				ns.Fold()
				ns.Mark(writer, "plan:pro", 2*day, testkit.Numbers(2, 5000)...)
				ns.Deliver(writer, "plan:team", 0, testkit.Numbers(3, 1200)...)
			},
			// This event sorts first, so the cached counts of the other days go by another list of events.
			func() { ns.Deliver(writer, "plan:basic", day, "7", "ann") },
			func() { ns.Deliver(writer, "staff", 0, "ann", "7") },
			func() { // These stay pending, with a new event and a new name.
				ns.Mark(asker, "plan:pro", 2*day, "1", "9000", "eve")
				ns.Mark(asker, "plan:trial", day, "1", "eve")
				ns.Mark(asker, "plan:team", 0, "1", "3", "eve")
			},
			func() { // So do these marks for dates, of which tomorrow has begun in Kiribati.
				for _, date := range []time.Time{ns.Now().Add(-day), ns.Now(), ns.Now().Add(day)} {
					testkit.Must(t, asker.MarkBatch(aggregator.Marks{Event: "plan:dated", On: date, IDs: []string{"1", "eve"}}))
					ns.Model.AddOn("plan:dated", date, time.UTC, "1", "eve")
				}
			},
			func() { testkit.Must(t, asker.Flush(ctx)) },
			func() {
				for _, id := range []string{"1", "bob"} {
					testkit.Must(t, writer.Forget(ctx, id))
					ns.Model.Erase("", id)
				}
			},
			func() { ns.Advance(day) },
			func() {
				testkit.Must(t, writer.DropEvent(ctx, "plan:pro"))
				ns.Model.Drop("plan:pro")
			},
		} {
			change()
			for _, withoutStaff := range []bool{false, true, false, true} {
				wantBreakdowns(t, ns, asker, withoutStaff, "1", "2", "7", "ann", "bob", "eve", "nobody", farAway)
			}
		}
	}
	redistest.Each(t, func(t *testing.T, s *redistest.Server) { run(t, s) })
	t.Run("cluster", func(t *testing.T) {
		redistest.Slow(t)
		run(t, redistest.Cluster(t))
	})
}

func TestTheCachedSumOfADayFollowsEachOfItsPages(t *testing.T) {
	t.Parallel()
	ns := rig.New(t, redistest.Real(t), rig.Config{})
	writer, asker := ns.Start(), ns.Start()
	inPage := func(page, user int) string { return fmt.Sprint(page*bitpage.Bits + user) }
	for _, change := range []func(){
		func() {
			for page := range 5 {
				ns.Mark(writer, "plan:pro", day, inPage(page, 1), inPage(page, 2))
				ns.Mark(writer, "plan:team", 2*day, inPage(page, 1))
			}
			ns.Deliver(writer, "staff", 0, inPage(1, 1))
		},
		func() { ns.Deliver(writer, "plan:pro", day, inPage(0, 3)) },
		func() { ns.Deliver(writer, "plan:basic", day, inPage(4, 3)) },
		func() { ns.Deliver(writer, "plan:pro", day, inPage(5, 1)) },
		func() { ns.Deliver(writer, "staff", 0, inPage(3, 1)) },
		func() { ns.Mark(asker, "plan:pro", day, inPage(2, 3)) }, // which stays pending
		func() {
			testkit.Must(t, writer.Forget(ctx, inPage(4, 1)))
			ns.Model.Erase("", inPage(4, 1))
		},
	} {
		change()
		// The first answer counts the pages, the second adds them up, and the others have that sum.
		for range 4 {
			wantBreakdowns(t, ns, asker, false, "1")
			wantBreakdowns(t, ns, asker, true, "1")
		}
	}
}

func TestASeriesByEventOfManyBusyEvents(t *testing.T) {
	t.Parallel()
	ns := rig.New(t, redistest.Real(t), rig.Config{})
	p := ns.Start()
	want := map[string]int{}
	for plan := range 70 {
		p.Deliver(fmt.Sprint("plan:", plan), "0", "1") // which stay in a sheet
		p.MarkAll(fmt.Sprint("plan:", plan), testkit.Numbers(1, bitpage.BusyUsers+plan)...)
		want[fmt.Sprint("plan:", plan)] = 1 + bitpage.BusyUsers + plan
	}
	testkit.Must(t, p.Flush(ctx))
	for _, period := range []string{"today", "yesterday"} {
		breakdown := testkit.Get(p.In("plan:*").SeriesByEvent(ctx, aggregator.Period(period), aggregator.Day))(t)
		wantEqual(t, breakdown.Points[0].Counts, want)
		ns.Advance(day)
	}
}

func TestAWarmSeriesByEventReadsNoPages(t *testing.T) {
	t.Parallel()
	ns := rig.New(t, redistest.Real(t), rig.Config{})
	writer := ns.Start()
	for ago := time.Duration(0); ago < 20*day; ago += day {
		for plan := range 10 {
			ns.Mark(writer, fmt.Sprint("plan:", plan), ago, testkit.Spaced(plan, 11, 900)...)
		}
	}
	testkit.Must(t, writer.Flush(ctx))
	ns.Fold()

	// The cache has room for the counts and for today's users, but not for the sheets of all days.
	asker := ns.Start(aggregator.WithCacheSize(300 << 10))
	for range 2 {
		testkit.Get(asker.In("plan:*").SeriesByEvent(ctx, aggregator.Window{}, aggregator.Day))(t)
	}
	ns.Deliver(writer, "plan:0", 0, "10")
	forbidPageReads(t, asker)
	breakdown := testkit.Get(asker.In("plan:*").SeriesByEvent(ctx, aggregator.Window{}, aggregator.Day))(t)
	if today := breakdown.Points[len(breakdown.Points)-1]; today.Counts["plan:0"] != 901 || today.Users != 9001 {
		t.Errorf("today is %+v, want 901 users of plan:0 and 9,001 in all", today)
	}
}

func TestLastSeenByEventAsksForLargeSheetsOnlyTwice(t *testing.T) {
	t.Parallel()
	ns := rig.New(t, redistest.Real(t), rig.Config{})
	writer := ns.Start()
	// Each sheet is so large that, if it has the user, it comes by a GET in a later round trip.
	want := map[string]aggregator.Sighting{}
	for ago := 10 * day; ago < 30*day; ago += day {
		for course := range 40 {
			event, hasUser := fmt.Sprint("course:", course), (course+int(ago/day))%3 == 0
			ids := testkit.Numbers(8, 900)
			if hasUser {
				ids[0] = "7"
			}
			if _, wasLater := want[event]; hasUser && !wasLater {
				want[event] = aggregator.Sighting{At: ns.Now().Add(-ago).Truncate(day), Precision: aggregator.Day}
			}
			testkit.Must(t, writer.MarkBatch(aggregator.Marks{Event: event, At: ns.Now().Add(-ago), IDs: ids}))
		}
	}
	testkit.Must(t, writer.Flush(ctx))
	ns.Fold()

	asker := ns.Start()
	var mu sync.Mutex
	asked := map[string]int{}
	asker.Hook.Set(func(commands []redis.Cmder, send func() error) error {
		mu.Lock()
		for _, command := range commands {
			for _, arg := range command.Args() {
				if key, _ := arg.(string); strings.Contains(key, ":sheet:d") {
					asked[key]++
				}
			}
		}
		mu.Unlock()
		return send()
	})
	// The first question has Redis load the scripts, for which a pipeline is sent again.
	testkit.Get(writer.In("course:0").LastSeenByEvent(ctx, allKept, []string{"7"}))(t)
	sightings := testkit.Get(asker.In("course:*").LastSeenByEvent(ctx, allKept, []string{"7"}))(t)
	isSame := func(a, b aggregator.Sighting) bool { return a.At.Equal(b.At) && a.Precision == b.Precision }
	if !maps.EqualFunc(sightings.ByEvent["7"], want, isSame) {
		t.Errorf("7 was seen in %v, want %v", sightings.ByEvent["7"], want)
	}
	mu.Lock()
	defer mu.Unlock()
	if most := slices.Max(slices.Collect(maps.Values(asked))); most != 2 {
		t.Errorf("a sheet was asked for %d times, want a look and a GET", most)
	}
}

func TestBreakdownsOfThousandsOfSheetsAreWholeOrFail(t *testing.T) {
	t.Parallel()
	ns := rig.New(t, redistest.Real(t), rig.Config{})
	writer := ns.Start()
	const days, courses = 50, 300
	wantSeen := map[string]time.Time{}
	wantCounts := make([]map[string]int, days)
	for i := range wantCounts {
		at := ns.Now().Add(time.Duration(i-days-10) * day)
		wantCounts[i] = map[string]int{}
		for course := range courses {
			event, ids := fmt.Sprint("course:", course), testkit.Numbers(1000, 1+(course+i)%5)
			if course%days == i {
				ids = append(ids, "7")
				wantSeen[event] = at.Truncate(day)
			}
			wantCounts[i][event] = len(ids)
			testkit.Must(t, writer.MarkBatch(aggregator.Marks{Event: event, At: at, IDs: ids}))
		}
	}
	testkit.Must(t, writer.Flush(ctx))
	ns.Fold()

	today := ns.Now().Truncate(day)
	window := aggregator.Between(today.Add(-(days+10)*day), today.Add(-10*day))
	questions := map[string]func(context.Context, *aggregator.Event) (isRight bool, _ error){
		"series": func(ctx context.Context, event *aggregator.Event) (bool, error) {
			breakdown, err := event.SeriesByEvent(ctx, window, aggregator.Day)
			isSame := func(point aggregator.BreakdownPoint, want map[string]int) bool { return maps.Equal(point.Counts, want) }
			return slices.EqualFunc(breakdown.Points, wantCounts, isSame), err
		},
		"last seen": func(ctx context.Context, event *aggregator.Event) (bool, error) {
			sightings, err := event.LastSeenByEvent(ctx, window, []string{"7"})
			isSame := func(sighting aggregator.Sighting, want time.Time) bool { return sighting.At.Equal(want) }
			return maps.EqualFunc(sightings.ByEvent["7"], wantSeen, isSame), err
		},
	}
	isSheet := func(arg any) bool {
		key, _ := arg.(string)
		return strings.Contains(key, ":sheet:d")
	}
	for name, ask := range questions {
		// The caller gives up as the second round trip for sheets begins, and so leaves another unused.
		asker := ns.Start()
		givingUp, giveUp := context.WithCancel(ctx)
		var trips atomic.Int32
		asker.Hook.Set(func(commands []redis.Cmder, send func() error) error {
			if slices.ContainsFunc(commands[0].Args(), isSheet) && trips.Add(1) == 2 {
				giveUp()
			}
			return send()
		})
		if _, err := ask(givingUp, asker.In("course:*")); !errors.Is(err, context.Canceled) {
			t.Errorf("%s: got %v, want the cancellation", name, err)
		}
		giveUp()
		for round := range 3 { // of which the later ones find more and more in the cache
			if isRight, err := ask(ctx, asker.In("course:*")); err != nil || !isRight {
				t.Errorf("%s: answer %d is wrong, with the error %v", name, round, err)
			}
		}
	}
}

func TestBreakdownsPastTheLimitAreRefusedBeforeAnyPageIsRead(t *testing.T) {
	t.Parallel()
	ns := rig.New(t, redistest.Real(t), rig.Config{})
	p := ns.Start()
	for course := range 2500 {
		p.MarkAll(fmt.Sprint("course:", course), "1")
	}
	testkit.Must(t, p.Flush(ctx))
	courses := p.In("course:*")

	forbidPageReads(t, p)
	_, err := courses.SeriesByEvent(ctx, aggregator.Last(400*day), aggregator.Day)
	testkit.WantError(t, err, aggregator.ErrLimitExceeded, "401 points", "2500 events", "shorter window")
	_, err = courses.LastSeenByEvent(ctx, allKept, testkit.Numbers(0, 401))
	testkit.WantError(t, err, aggregator.ErrLimitExceeded, "401 users", "at most 400")
	p.Hook.Clear()

	breakdown := testkit.Get(courses.SeriesByEvent(ctx, aggregator.Last(399*day), aggregator.Day))(t)
	sightings := testkit.Get(courses.LastSeenByEvent(ctx, allKept, testkit.Numbers(0, 400)))(t)
	if counted, seen := len(breakdown.Points[399].Counts), len(sightings.ByEvent["1"]); counted != 2500 || seen != 2500 {
		t.Errorf("at the limit, %d events are counted and %d seen, want 2500", counted, seen)
	}
}

func TestTheLimitOfABreakdownCountsEventsThatAreOnlyPending(t *testing.T) {
	t.Parallel()
	p := rig.New(t, redistest.Real(t), rig.Config{}).Start()
	p.MarkAll("course:0", "2") // this one is stored and pending, and counts once
	testkit.Must(t, p.Flush(ctx))
	for course := range 2500 {
		p.MarkAll(fmt.Sprint("course:", course), "1")
	}
	courses := p.In("course:*")

	_, err := courses.SeriesByEvent(ctx, aggregator.Last(400*day), aggregator.Day)
	testkit.WantError(t, err, aggregator.ErrLimitExceeded, "2500 events")
	_, err = courses.LastSeenByEvent(ctx, allKept, testkit.Numbers(0, 401))
	testkit.WantError(t, err, aggregator.ErrLimitExceeded, "2500 events")
}

// forbidPageReads fails the test if a process reads a page or a sheet from now on.
func forbidPageReads(t *testing.T, p *rig.Process) {
	p.Hook.Set(func(commands []redis.Cmder, send func() error) error {
		if readsPages(commands) {
			t.Errorf("a page is read by %.200s", commands[0])
		}
		return send()
	})
}
