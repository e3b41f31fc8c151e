package aggregator_test

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
	"github.com/rollcall/rollcall/internal/testkit/rig"
)

func TestFiltersChainAndTakeStoredAndPendingMembers(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		ns := rig.New(t, s, rig.Config{})
		p := ns.Start()
		ns.Deliver(p, "review", 0, "1", "2", "3", "4", "ada", "alan")
		ns.Deliver(p, "plan:pro", 30*day, "1", "2", "3", "ada", "5000000")
		ns.Deliver(p, "staff", 60*day, "1")
		// These stay pending, so grace, edsger and barbara have no ordinal.
		p.MarkAll("review", "grace", "edsger", "barbara")
		ns.Mark(p, "plan:free", 3*day, "alan", "grace", "edsger")
		p.MarkAll("bot:crawler", "2", "edsger")

		review := p.In("review")
		paying := testkit.Get(review.Only("plan:*"))(t)
		people := testkit.Get(testkit.Get(paying.Except("staff"))(t).Except("bot:*"))(t)
		for range 2 {
			rig.WantUsers(t, people, twoHours, "3", "ada", "alan", "grace")
			rig.WantUsers(t, paying, twoHours, "1", "2", "3", "ada", "alan", "grace", "edsger")
			rig.WantUsers(t, testkit.Get(paying.Only("staff"))(t), twoHours, "1")
			rig.WantUsers(t, testkit.Get(review.Except("plan:*"))(t), twoHours, "4", "barbara")
			wantEqual(t, testkit.Get(people.CountEach(ctx, twoHours))(t).Users, map[string]int{"review": 4})
			wantEqual(t, testkit.Get(people.CountEach(ctx, allKept, "plan:*", "bot:*", "staff"))(t).Users,
				map[string]int{"plan:pro": 3, "plan:free": 2, "staff": 0})
			testkit.Must(t, p.Flush(ctx))
		}
	})
}

func TestAnExportLacksThePendingMarksOfItsGroups(t *testing.T) {
	t.Parallel()
	p, ns := rig.Embedded(t)
	ns.Mark(p, "plan:pro", 0, "1")
	ns.Mark(p, "plan:pro", 3*day, "2")
	p.MarkAll("review", "1", "2", "3")
	for selector, want := range map[string]string{"review": "[review 1 2]", "*": "[plan:pro 1 review 1 2]"} {
		var rows []string
		paying := testkit.Get(p.In(selector).Only("plan:pro"))(t)
		for part, err := range paying.Export(ctx, aggregator.Period("today"), aggregator.Day) {
			testkit.Must(t, err)
			for _, group := range part.Groups {
				rows = append(append(rows, group.Event), group.IDs...)
			}
		}
		if fmt.Sprint(rows) != want {
			t.Errorf("the export of %s is %v, want %s", selector, rows, want)
		}
	}
}

func TestBadFiltersAreRefused(t *testing.T) {
	t.Parallel()
	p, _ := rig.Embedded(t)
	testkit.WantError(t, errorOf(p.Only()), aggregator.ErrBadRequest, "no events")
	testkit.WantError(t, errorOf(p.Except()), aggregator.ErrBadRequest, "no events")
	for _, bad := range []string{"", "staff,bots", "*bot", "{staff}"} {
		testkit.WantError(t, errorOf(p.Except("staff", bad)), aggregator.ErrBadRequest, "only and except")
		segment := aggregator.Segment{All: []aggregator.Term{{Window: twoHours}}, Only: []string{bad}}
		testkit.WantError(t, errorOf(p.Segment(ctx, segment, aggregator.Paging{})), aggregator.ErrBadRequest, "only and except")
	}
	full := testkit.Get(p.Except(testkit.Names("group", 0, 64)...))(t)
	testkit.Get(testkit.Get(full.Except("group0"))(t).Count(ctx, twoHours))(t)
	testkit.WantError(t, errorOf(full.Only("staff")), aggregator.ErrLimitExceeded, "at most 64")
}

func TestAFilteredHandleIsOnlyForQueries(t *testing.T) {
	t.Parallel()
	p, ns := rig.Embedded(t)
	ns.Deliver(p, aggregator.DefaultEvent, 0, "1")
	handle := testkit.Get(p.Except("staff"))(t)
	for _, err := range []error{
		handle.Mark(1), handle.Mark(2), handle.Mark(-2), handle.MarkString("ada"), handle.MarkValue(uint64(1) << 63),
		handle.MarkAt(3, ns.Now()), handle.MarkOn(3, ns.Now()), handle.Forget(ctx, "1"),
		handle.Arrivals(ctx, "mail", 0, func(context.Context, aggregator.Arrival) error { return nil }),
	} {
		testkit.WantError(t, err, aggregator.ErrBadRequest, "is for queries")
	}
	defer handle.Connect(4)()
	p.WantLoggedOnce("not connected")
	rig.WantUsers(t, p, allKept, "1")
}

func TestACursorKeepsItsFilters(t *testing.T) {
	t.Parallel()
	p, ns := rig.Embedded(t)
	ns.Deliver(p, aggregator.DefaultEvent, 0, "1", "2", "3", "4", "ada")
	ns.Deliver(p, "staff", 0, "2", "ada")
	ns.Deliver(p, "bots", 0, "4")
	people := testkit.Get(p.Except("staff", "bots"))(t)
	next := aggregator.Paging{Cursor: testkit.Get(people.List(ctx, twoHours, aggregator.Paging{Limit: 1}))(t).NextCursor}
	for _, page := range []aggregator.Listing{
		testkit.Get(p.List(ctx, aggregator.Window{}, next))(t),
		testkit.Get(testkit.Get(p.Except("bots", "staff", "bots"))(t).List(ctx, twoHours, next))(t),
		testkit.Get(p.Segment(ctx, aggregator.Segment{}, next))(t),
	} {
		if !slices.Equal(page.IDs, []string{"3"}) || page.Count != 2 {
			t.Errorf("the second page is %+v, want user 3 of 2", page)
		}
	}

	other := testkit.Get(p.Except("staff"))(t)
	testkit.WantError(t, errorOf(other.List(ctx, twoHours, next)), aggregator.ErrBadRequest, "bots,staff", "start again")
	testkit.WantError(t, errorOf(p.Segment(ctx, aggregator.Segment{Only: []string{"staff"}}, next)), aggregator.ErrBadRequest, "start again")
	unfiltered := aggregator.Paging{Cursor: testkit.Get(p.List(ctx, twoHours, aggregator.Paging{Limit: 1}))(t).NextCursor}
	testkit.WantError(t, errorOf(people.List(ctx, twoHours, unfiltered)), aggregator.ErrBadRequest, "start again")
	next.Cursor = strings.ToUpper(next.Cursor[:60]) + next.Cursor[60:]
	testkit.WantError(t, errorOf(people.List(ctx, twoHours, next)), aggregator.ErrBadRequest, "unchanged")
}

func TestTheWarningsOfAGroupReachTheAnswer(t *testing.T) {
	t.Parallel()
	ns := forRemovals(t, redistest.Real(t))
	p := ns.Start()
	ns.Deliver(p, "review", 0, "1", "2")
	ns.Deliver(p, "staff", 2*day, "1")
	wantCodes := func(group string, want ...string) {
		t.Helper()
		handle, lastMinutes := testkit.Get(p.In("review").Except(group))(t), aggregator.Last(2*time.Minute)
		for question, coverage := range map[string]aggregator.Coverage{
			"count":  testkit.Get(handle.Count(ctx, lastMinutes))(t).Coverage,
			"counts": testkit.Get(handle.CountEach(ctx, lastMinutes))(t).Coverage,
			"check":  testkit.Get(handle.Check(ctx, lastMinutes, []string{"1"}))(t).Coverage,
			"series": testkit.Get(handle.Series(ctx, lastMinutes, aggregator.Minute))(t).Coverage,
		} {
			if codes := rig.Codes(coverage.Warnings); !slices.Equal(codes, want) {
				t.Errorf("the %s without %s warns %v, want %q", question, group, coverage.Warnings, want)
			}
		}
		if codes := rig.Warnings(t, p.In("review"), lastMinutes); len(codes) > 0 {
			t.Errorf("without a filter the count warns %q", codes)
		}
	}
	wantCodes("staff")
	wantCodes("staf", "unknown_event")
	wantCodes("bot:*", "unknown_event")

	ns.Tolerated = []string{"refused", "data_lost"}
	limited := ns.Start(aggregator.WithMaxEvents(2))
	testkit.WantError(t, limited.MarkBatchSync(ctx, aggregator.Marks{Event: "bots", IDs: []string{"2"}}), aggregator.ErrLimitExceeded)
	testkit.Must(t, limited.Close(ctx))
	st := ns.StoreOn(ns.Client)
	testkit.Must(t, st.NoteLoss(ctx, testkit.Get(st.ReadMetadata(ctx))(t).Meta.Epoch, ns.Now().Unix()))
	ns.Advance(time.Hour)
	wantCodes("staff", "data_lost", "refused")

	dropper := ns.Start()
	dieAt(t, dropper, "clear", 0)
	testkit.WantError(t, dropper.DropEvent(ctx, "staff"), aggregator.ErrUnavailable)
	wantCodes("staff", "data_lost", "refused", "dropping")
	testkit.Must(t, p.DropEvent(ctx, "staff"))
	ns.Model.Drop("staff")
}

func TestAGroupWhoseMarksHaveAllExpiredWarns(t *testing.T) {
	t.Parallel()
	ns := forRemovals(t, redistest.Real(t))
	p := ns.Start()
	ns.Deliver(p, "staff", 3*day, "1")
	ns.Deliver(p, "bot:crawler", 3*day, "1")
	want := func(users int, codes ...string) {
		t.Helper()
		ns.Deliver(ns.Reader(), "review", 0, "1", "2")
		for _, group := range []string{"staff", "bot:*"} {
			handle := testkit.Get(p.In("review").Except(group))(t)
			count := testkit.Get(handle.Count(ctx, aggregator.Period("today")))(t)
			if count.Users != users || !slices.Equal(rig.Codes(count.Warnings), codes) {
				t.Errorf("without %s: got %d and %v, want %d and %q", group, count.Users, count.Warnings, users, codes)
			}
			// This reads the pending marks of one user alone.
			check := testkit.Get(handle.Check(ctx, aggregator.Period("today"), []string{"2"}))(t)
			if !slices.Equal(rig.Codes(check.Warnings), codes) {
				t.Errorf("a check without %s warns %v, want %q", group, check.Warnings, codes)
			}
		}
	}
	want(1)
	ns.Pass(day)
	want(1) // on the last day that their marks are kept
	ns.Pass(day)
	want(2, "unknown_event")

	ns.Mark(p, "staff", 0, "1")
	ns.Mark(p, "bot:crawler", 0, "1")
	want(1)
	testkit.Must(t, p.Flush(ctx))
	want(1)
}

// The cache here has room for the results, the group and today, but not for the closed days.
func TestFilteredAnswersStayWarmUntilTheMembersOfTheirGroupChange(t *testing.T) {
	t.Parallel()
	ns := rig.New(t, redistest.Real(t), rig.Config{})
	writer, p := ns.Start(), ns.Start(aggregator.WithCacheSize(1<<20))
	users := testkit.Spaced(0, 40, 20_000)
	for ago := range 30 {
		testkit.Must(t, writer.MarkBatchSync(ctx, aggregator.Marks{At: ns.Now().AddDate(0, 0, -ago), IDs: users}))
	}
	writer.Deliver("staff", users[:10]...)
	var fetches int
	p.Hook.Set(func(commands []redis.Cmder, send func() error) error {
		if readsPages(commands) {
			fetches++
		}
		return send()
	})
	people := testkit.Get(p.Except("staff"))(t)
	wantUsers := func(want int) {
		t.Helper()
		points := testkit.Get(people.Series(ctx, aggregator.Window{}, aggregator.Day))(t).Points
		table := testkit.Get(people.Retention(ctx, aggregator.Window{}, aggregator.RetentionOptions{OnlyNew: true}))(t)
		if points[0].Users != want || table.Cohorts[0].Returned[1] != want {
			t.Fatalf("the series has %d users and the table %d, want %d", points[0].Users, table.Cohorts[0].Returned[1], want)
		}
	}
	for range 3 {
		wantUsers(19_990)
	}

	fetches = 0
	ns.Advance(time.Minute)
	writer.Deliver("staff", users[:5]...)
	p.MarkAll("staff", users[5:10]...)
	wantUsers(19_990)
	if fetches > 0 {
		t.Errorf("marks of the group's members have led to %d fetches", fetches)
	}
	p.MarkAll("staff", users[10])
	wantUsers(19_989)
	if fetches == 0 {
		t.Error("the cache has kept the closed days, so this test shows nothing")
	}
	writer.Deliver("staff", users[11])
	wantUsers(19_988)
	testkit.Must(t, writer.In("staff").Forget(ctx, users[:2]...))
	wantUsers(19_990)
}

func TestWarmCountsOfTenantsFollowTheirUsersUnderManyFilters(t *testing.T) {
	t.Parallel()
	ns := rig.New(t, redistest.Real(t), rig.Config{})
	writer, p := ns.Start(), ns.Start()
	users := slices.Concat(testkit.Numbers(0, 40), testkit.UUIDs(0, 40))
	random := rand.New(rand.NewPCG(1, 26))
	deliver := func(event string, count int) {
		ids := make([]string, count)
		for i := range ids {
			ids[i] = pick(random, users...)
		}
		ns.Deliver(writer, event, 0, ids...)
	}
	// Each group makes two filters, which together are more than the cache keeps counts for.
	groups := []string{"a", "a", "a", "b", "c"}
	for _, group := range groups {
		deliver(group, 10)
	}
	for round := range 40 {
		deliver(fmt.Sprint("t:", random.IntN(6)), 4)
		if round%8 == 7 {
			deliver("a", 3)
		}
		group := pick(random, groups...)
		only, except := map[string]int{}, map[string]int{}
		for _, tenant := range testkit.Names("t:", 0, 6) {
			all := ns.Model.Everybody(tenant)
			except[tenant] = len(testkit.Without(all, ns.Model.Everybody(group)))
			only[tenant] = len(all) - except[tenant]
		}
		for handle, want := range map[*aggregator.Event]map[string]int{
			testkit.Get(p.In("t:*").Only(group))(t):   only,
			testkit.Get(p.In("t:*").Except(group))(t): except,
		} {
			maps.DeleteFunc(want, func(_ string, users int) bool { return users == 0 })
			wantEqual(t, testkit.Get(handle.CountEach(ctx, twoHours))(t).Users, want)
		}
	}
}

func TestAWarmRetentionTableTakesInThoseWhoJoinOrLeaveAGroup(t *testing.T) {
	t.Parallel()
	ns := rig.New(t, redistest.Real(t), rig.Config{})
	writer, p := ns.Start(), ns.Start()
	users := testkit.Spaced(0, 7, 3000)
	ns.Deliver(writer, aggregator.DefaultEvent, 2*day, users...)
	ns.Deliver(writer, aggregator.DefaultEvent, day, users[:2000]...)
	ns.Deliver(writer, aggregator.DefaultEvent, 0, users[:1000]...)
	wantReturns := func(f filter, want ...int) {
		t.Helper()
		table := testkit.Get(f.on(t, p, aggregator.DefaultEvent).Retention(ctx, aggregator.Last(2*day), aggregator.RetentionOptions{}))(t)
		if have := table.Cohorts[0].Returned; !slices.Equal(have, want) {
			t.Errorf("with %+v the first cohort is %v, want %v", f, have, want)
		}
	}
	wantStaff := func(staff ...int) {
		t.Helper()
		wantReturns(filter{only: []string{"staff"}}, staff...)
		wantReturns(filter{except: []string{"staff"}}, 3000-staff[0], 2000-staff[1], 1000-staff[2])
		wantReturns(filter{}, 3000, 2000, 1000)
	}
	wantStaff(0, 0, 0)
	writer.Deliver("staff", users[0], users[1500], users[2500])
	wantStaff(3, 2, 1)
	p.MarkAll("staff", users[2501])
	wantStaff(4, 2, 1)
	testkit.Must(t, p.In("staff").Forget(ctx, users[0]))
	wantStaff(3, 1, 0)
	writer.Deliver("staff", users[1:1000]...)
	wantStaff(1002, 1000, 999)
}

func TestCountsWithAMaximumAgeHaveTheProcesssOwnNewMembers(t *testing.T) {
	t.Parallel()
	p, ns := rig.Embedded(t)
	users := slices.Concat(testkit.Numbers(0, 20), testkit.UUIDs(0, 20))
	ns.Deliver(p, "staff", 0, users[0])
	p.MarkAll("t:1", users...) // so many that an unfiltered count is a running one
	people := testkit.Get(p.In("t:1").Except("staff"))(t)
	for i, joining := range []string{users[0], users[1], users[39]} {
		p.MarkAll("staff", joining)
		for range 3 {
			everybody := testkit.Get(p.In("t:1").CountCached(ctx, twoHours, time.Hour))(t).Users
			count := testkit.Get(people.CountCached(ctx, twoHours, time.Hour))(t).Users
			each := testkit.Get(people.CountEachCached(ctx, twoHours, time.Hour))(t).Users["t:1"]
			if everybody != 40 || count != 39-i || each != 39-i {
				t.Fatalf("there are %d users, and without %d of the staff %d and %d", everybody, i+1, count, each)
			}
		}
	}
}

// A warm count looks only at the users who have come since, as long as they are few.
func TestWarmFilteredCountsTakeInNewUsersAndMembers(t *testing.T) {
	t.Parallel()
	ns := rig.New(t, redistest.Real(t), rig.Config{})
	writer, p := ns.Start(), ns.Start()
	users := slices.Concat(testkit.Numbers(0, 8000), testkit.UUIDs(0, 500))
	random := rand.New(rand.NewPCG(2, 26))
	some := func(counts ...int) []string {
		ids := make([]string, pick(random, counts...))
		for i := range ids {
			ids[i] = pick(random, users...)
		}
		return ids
	}
	filters := []filter{
		{except: []string{"staff"}}, {only: []string{"pro"}, except: []string{"staff"}}, {only: []string{"pro", "staff"}},
	}
	ns.Deliver(writer, "pro", 0, some(4000)...)
	for round := range 50 {
		for range 2 { // which can bring a user twice between two counts
			ns.Deliver(writer, "lesson", 0, some(1, 1, 10, 10, 100, 100, 200, 1500)...)
		}
		switch round % 10 {
		case 0, 3:
			ns.Deliver(writer, pick(random, "pro", "staff"), 0, some(3, 200)...)
		case 5:
			ns.Mark(p, "staff", 0, some(3)...)
			ns.Mark(p, "lesson", 0, some(50)...)
		case 8:
			testkit.Must(t, p.Flush(ctx))
		}
		for _, f := range filters[:1+random.IntN(len(filters))] {
			want := ns.Model.Everybody("lesson")
			for _, group := range f.only {
				want = testkit.Without(want, testkit.Without(want, ns.Model.Everybody(group)))
			}
			for _, group := range f.except {
				want = testkit.Without(want, ns.Model.Everybody(group))
			}
			if have := testkit.Get(f.on(t, p, "lesson").Count(ctx, twoHours))(t).Users; have != len(want) {
				t.Fatalf("in round %d the count with %+v is %d, want %d", round, f, have, len(want))
			}
		}
	}
}
