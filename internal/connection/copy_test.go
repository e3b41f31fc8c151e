package connection_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rollcall/rollcall/internal/connection"
	"github.com/rollcall/rollcall/internal/fault"
	"github.com/rollcall/rollcall/internal/ident"
	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
)

// onePoll is the longest that a change in Redis takes to reach a follower.
const onePoll = 40 * time.Millisecond

func TestTheCopyAgreesWithAPlainMap(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, s *redistest.Server) { compareCopy(t, s, 1, 120) })
	t.Run("cluster", func(t *testing.T) {
		redistest.Slow(t)
		compareCopy(t, redistest.Cluster(t), 2, 120)
	})
}

func compareCopy(t *testing.T, on redistest.Redis, seed uint64, steps int) {
	r := startCopy(t, on)
	random := rand.New(rand.NewPCG(seed, 25))
	events := []string{"room:1", "room:10", "room:2", "room:é", "rooms", "lobby"}
	selectors := append([]string{"*", "room*", "room:*", "room:1*", "none*"}, events...)
	ids := []string{"0", "7", "10", "007", "268435456", "ann", "bob", "zoë z"}
	somePairs := func() (pairs []connection.Pair) {
		for range random.IntN(5) {
			pairs = append(pairs, connection.Pair{Event: events[random.IntN(len(events))], User: ids[random.IntN(len(ids))]})
		}
		return pairs
	}
	held := []map[connection.Pair]bool{{}, {}, r.own.pairs}
	var mirrors []*mirror

	for step := range steps {
		selector := selectors[random.IntN(len(selectors))]
		for range random.IntN(4) {
			holder, join, leave := random.IntN(2), somePairs(), append(somePairs(), somePairs()...)
			r.change(fmt.Sprint(holder), join, leave)
			for i, pair := range slices.Concat(leave, join) {
				held[holder][pair] = i >= len(leave)
			}
		}
		for _, pair := range somePairs() {
			r.own.set(pair, random.IntN(4) == 0)
		}
		switch random.IntN(8) {
		case 0:
			r.dropEntries()
		case 1, 2:
			mirrors = append(mirrors, r.mirror(selector, connection.Detail(random.IntN(3))))
		case 3:
			if len(mirrors) > 0 {
				mirrors[0].stop()
				mirrors = mirrors[1:]
			}
		case 4:
			r.ReleaseUnused()
		}

		byEvent := usersByEvent(selector, held...)
		union := unionOf(byEvent)
		counts, _, err := r.CountEach(r.ctx, []string{selector}, 0)
		testkit.Must(t, err)
		wantCounts := map[string]int{}
		if !ident.IsPattern(selector) {
			wantCounts[selector] = 0
		}
		for event, users := range byEvent {
			wantCounts[event] = len(users)
		}
		if !maps.Equal(counts, wantCounts) {
			t.Fatalf("step %d: the counts of %s are %v, want %v", step, selector, counts, wantCounts)
		}
		if r.want(selector, union...).IsRecovering {
			t.Fatalf("step %d: the copy is recovering, though Redis has lost nothing", step)
		}
		connected, _, err := r.Check(r.ctx, selector, ids, 0)
		testkit.Must(t, err)
		for _, id := range ids {
			if connected[id] != slices.Contains(union, id) {
				t.Fatalf("step %d: a check of %s gives %v, want only %v", step, selector, connected, union)
			}
		}
		for _, m := range mirrors {
			redistest.Eventually(t, 10*time.Second, func() error { return m.differsFrom(usersByEvent(m.selector, held...)) })
		}
		if counted, actual := r.Size(); counted != actual {
			t.Fatalf("step %d: the copy counts a size of %d, and has %d", step, counted, actual)
		}
	}
}

func TestUnionsAndFollowersThatBeginInPartsMissNobodyWhileUsersComeAndGo(t *testing.T) {
	withCopy(t, func(t *testing.T, r *copyRig) {
		r.SetPartSize(3)
		random := rand.New(rand.NewPCG(1, 25))
		stored := map[connection.Pair]bool{}
		changeSome := func(pairs int) {
			for range pairs {
				id := fmt.Sprint([]string{"", "u"}[random.IntN(2)], random.IntN(12))
				pair := connection.Pair{Event: fmt.Sprint("room:", random.IntN(4)), User: id}
				switch {
				case random.IntN(2) == 0:
					r.own.set(pair, random.IntN(3) == 0)
				case stored[pair] || random.IntN(2) == 0:
					r.leave(pair.Event, id)
					stored[pair] = false
				default:
					r.join(pair.Event, id)
					stored[pair] = true
				}
			}
		}
		changeSome(200)

		for range 5 {
			trips := 0
			r.hook.Set(func(_ []redis.Cmder, send func() error) error {
				trips++
				changeSome(5)
				return send()
			})
			_, _, err := r.CountEach(r.ctx, []string{"room:*"}, 0)
			testkit.Must(t, err)
			mirrors := []*mirror{
				r.mirror("room:*", connection.ByEvent), r.mirror("room:*", connection.Union),
				r.mirror("room:*", connection.CountOnly), r.mirror("room:1", connection.Union),
			}
			r.pass(onePoll)
			r.hook.Clear()
			r.pass(2 * onePoll)

			if trips < 15 {
				t.Errorf("there were %d rounds, want one for each part", trips)
			}
			r.want("room:*", unionOf(usersByEvent("room:*", stored, r.own.pairs))...)
			for _, m := range mirrors {
				testkit.Must(t, m.differsFrom(usersByEvent(m.selector, stored, r.own.pairs)))
				m.stop()
			}
			if counted, actual := r.Size(); counted != actual {
				t.Fatalf("the copy counts a size of %d, and has %d", counted, actual)
			}
			r.ReleaseUnused()
		}
	})
}

func TestALoadInPagesMissesNobodyWhileUsersComeAndGo(t *testing.T) {
	t.Parallel()
	redistest.Slow(t)
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		r := startCopy(t, s)
		users := testkit.Names(strings.Repeat("u", 200), 0, 4000)
		slices.Sort(users)
		r.join("hall", users...)
		r.want("other")

		// Each round trip of the load comes after some have left whom the scan has passed.
		trips := 0
		r.hook.Set(func(_ []redis.Cmder, send func() error) error {
			trips++
			newcomer := fmt.Sprint("new-", trips)
			r.change("gateway", usersIn("hall", newcomer), usersIn("hall", users[:50]...))
			users = append(users[50:], newcomer)
			return send()
		})
		page, _, err := r.List(r.ctx, "hall", "", 10_000, 0)
		r.hook.Clear()
		testkit.Must(t, err)
		testkit.Must(t, testkit.SameUsers(page.IDs, users))
		if trips < 2 {
			t.Errorf("the load took %d round trips, want several pages", trips)
		}
	})
}

func TestAPatternOfManyEventsLoadsInFewRoundTrips(t *testing.T) {
	withCopy(t, func(t *testing.T, r *copyRig) {
		var pairs []connection.Pair
		for i := range 2500 {
			pairs = append(pairs, usersIn(fmt.Sprint("room:", i), fmt.Sprint(i%1000))...)
		}
		r.change("gateway", pairs, nil)
		r.want("other")
		r.sent.Reset()
		r.want("room:*", testkit.Numbers(0, 1000)...)
		counts, _, err := r.CountEach(r.ctx, []string{"room:*"}, time.Minute)
		if trips := r.sent.RoundTrips(); err != nil || len(counts) != 2500 || trips > 10 {
			t.Errorf("%d events were loaded in %d round trips, want 2500 in at most 10: %v", len(counts), trips, err)
		}
	})
}

func TestAFollowerHearsOfOwnConnectionsAtOnceAndOfOthersInOnePoll(t *testing.T) {
	withCopy(t, func(t *testing.T, r *copyRig) {
		m, quiet := r.mirror("room:*", connection.Union), r.mirror("lobby", connection.Union)
		r.pass(0)
		r.own.set(connection.Pair{Event: "room:1", User: "ann"}, true)
		if !slices.Equal(m.own, []string{"ann"}) || quiet.own != nil {
			t.Errorf("followers have heard of %v and %v, want ann and nobody", m.own, quiet.own)
		}
		r.join("room:2", "ann", "bob")
		r.pass(onePoll)
		m.want([]string{"ann", "bob"}, nil)

		r.leave("room:2", "ann", "bob")
		r.pass(onePoll)
		m.want([]string{"ann"}, []string{"bob"})
		if quiet.updates != 1 || time.Since(r.AsOf()) > onePoll {
			t.Errorf("a quiet event had %d updates and is as of %v ago", quiet.updates, time.Since(r.AsOf()))
		}
	})
}

func TestAFollowerRunsOneScriptASecondAndEachQuestionRunsItsOwn(t *testing.T) {
	withCopy(t, func(t *testing.T, r *copyRig) {
		r.join("room", "ann")
		m := r.mirror("room", connection.Union)
		r.pass(0)
		wantScripts := func(want int, of string) {
			t.Helper()
			others := func(command string) bool { return command != "evalsha" }
			if got := len(slices.DeleteFunc(r.sent.Commands(), others)); got != want {
				t.Errorf("%s took %d scripts, want %d", of, got, want)
			}
			r.sent.Reset()
		}

		r.sent.Reset()
		r.join("room", "bob")
		r.leave("room", "ann")
		r.pass(onePoll)
		m.want([]string{"bob"}, []string{"ann"})
		wantScripts(0, "two changes")
		r.pass(3 * time.Second)
		wantScripts(3, "three seconds")
		r.want("room", "bob")
		wantScripts(1, "a question")

		many := testkit.Numbers(0, 50)
		for _, id := range many {
			r.join("room", id)
		}
		r.pass(onePoll)
		m.want(append(many, "bob"), []string{"ann"})
		wantScripts(1, "more changes than a poll reads")
	})
}

func TestAfterAGapTheDifferenceComesAtOnce(t *testing.T) {
	withCopy(t, func(_ *testing.T, r *copyRig) {
		r.join("room:1", "ann", "bob")
		m := r.mirror("room:*", connection.Union)
		r.pass(0)
		r.leave("room:1", "bob")
		r.join("room:2", "cy")
		r.dropEntries()
		r.join("room:1", "dee")
		r.pass(onePoll)
		m.want([]string{"ann", "cy", "dee"}, []string{"bob"})
	})
}

func TestNoLossMakesAConnectedUserLeave(t *testing.T) {
	losses := map[string]func(r *copyRig, promote func()){
		"a failover": func(_ *copyRig, promote func()) { promote() },
		"a failover after which the stream has grown again": func(r *copyRig, promote func()) {
			promote()
			for _, id := range testkit.Numbers(0, 5) {
				r.join("lobby", id)
			}
		},
		"an emptied Redis": func(r *copyRig, _ func()) { testkit.Must(r.t, r.client.FlushAll(r.ctx).Err()) },
		"a failover in a long outage": func(r *copyRig, promote func()) {
			r.hook.CutAll()
			promote()
			r.pass(2 * copyLease)
			r.hook.Clear()
		},
		"an outage in the recovery": func(r *copyRig, promote func()) {
			promote()
			r.pass(copyLease / 2)
			r.hook.CutAll()
			r.pass(2 * copyLease)
			r.hook.Clear()
		},
	}
	for name, lose := range losses {
		t.Run(name, func(t *testing.T) {
			withCopy(t, func(t *testing.T, r *copyRig) {
				m := r.mirror("room:*", connection.Union)
				r.join("room:1", "ann", "bob")
				promote := r.replicate()
				r.join("room:1", "cy")
				r.join("room:2", "dee", "gone")
				r.pass(onePoll)

				lose(r, promote)
				r.pass(copyLease - time.Second)
				m.want([]string{"ann", "bob", "cy", "dee", "gone"}, nil)
				if !r.want("room:2", "dee", "gone").IsRecovering {
					t.Error("an answer in the recovery does not say so")
				}

				r.join("room:1", "ann", "bob", "cy")
				r.join("room:2", "dee")
				// One holder lets two users go before a second has sent one of them again.
				r.leave("room:1", "ann", "bob")
				r.pass(onePoll)
				r.change("second", usersIn("room:1", "ann"), nil)
				r.pass(onePoll)
				m.want([]string{"ann", "bob", "cy", "dee", "gone"}, nil)

				r.pass(2 * time.Second)
				m.want([]string{"ann", "cy", "dee"}, []string{"bob", "gone"})
				if r.want("room:2", "dee").IsRecovering {
					t.Error("the recovery has not ended")
				}
			})
		})
	}
}

func TestALossIsDatedByTheHolderThatFoundIt(t *testing.T) {
	withCopy(t, func(t *testing.T, r *copyRig) {
		foundLoss := func(ago time.Duration) {
			now := testkit.Get(r.client.Time(r.ctx).Result())(t)
			testkit.Must(t, r.client.HSet(r.ctx, r.other.Keys.ConnectionState(), "lost_at", now.Add(-ago).UnixMilli()).Err())
		}
		r.join("room", "ann", "bob")
		r.want("room", "ann", "bob")

		// The copy was idle, and the holders have long since sent all that they have.
		testkit.Must(t, r.client.FlushAll(r.ctx).Err())
		r.join("room", "ann")
		foundLoss(10 * copyLease)
		r.want("room", "ann")

		// A copy that has nothing to compare with can at least say that users may be missing.
		r.pass(2 * time.Minute)
		foundLoss(-time.Minute) // ahead, however slow the machine is
		if !r.want("room", "ann").IsRecovering {
			t.Error("the first answer after a loss does not tell of it")
		}
		r.pass(copyLease + time.Second)
		if r.want("room", "ann").IsRecovering {
			t.Error("a clock that has been set back lengthens the recovery")
		}
	})
}

func TestAnOutageFailsQuestionsAndIsToldToFollowersOnce(t *testing.T) {
	withCopy(t, func(t *testing.T, r *copyRig) {
		r.join("room", "ann", "bob")
		early, quiet := r.mirror("room", connection.Union), r.mirror("lobby", connection.Union)
		r.pass(0)
		r.hook.CutAll()
		r.leave("room", "bob")
		r.pass(time.Second)
		late := r.mirror("room", connection.Union)
		r.pass(time.Second)
		for _, maxAge := range []time.Duration{0, time.Second} {
			_, _, err := r.Count(r.ctx, "room", maxAge)
			testkit.WantError(t, err, fault.ErrUnavailable)
		}
		early.want([]string{"ann", "bob"}, nil)

		r.hook.Clear()
		r.pass(time.Second)
		early.want([]string{"ann"}, []string{"bob"})
		late.want([]string{"ann"}, nil)
		for _, m := range []*mirror{early, quiet, late} {
			if len(m.failures) != 1 {
				t.Fatalf("a follower of %s was told of %v, want one failure", m.selector, m.failures)
			}
			testkit.WantError(t, m.failures[0], fault.ErrUnavailable)
		}
		if quiet.updates != 2 {
			t.Errorf("a quiet event had %d updates, want the first and one that ends the failure", quiet.updates)
		}
	})
}

func TestTheCopySendsOnlyWhatItsQuestionsNeed(t *testing.T) {
	withCopy(t, func(t *testing.T, r *copyRig) {
		wantTrips := func(want int, what string) {
			t.Helper()
			r.pass(0)
			if trips := r.sent.RoundTrips(); trips != want {
				t.Errorf("%s took %d round trips, want %d", what, trips, want)
			}
			r.sent.Reset()
		}
		r.pass(time.Minute)
		wantTrips(0, "an unused copy")

		r.want("room")
		r.sent.Reset()
		r.join("room", "ann")
		r.want("room", "ann")
		wantTrips(1, "an exact answer")

		r.own.set(connection.Pair{Event: "room", User: "bob"}, true)
		var askers sync.WaitGroup
		askCached := func() {
			for range 20 {
				askers.Go(func() {
					if count, at, err := r.Count(r.ctx, "room", time.Second); count != 2 || time.Since(at.AsOf) > time.Second {
						t.Errorf("a cached count is %d as of %v ago, want 2: %v", count, time.Since(at.AsOf), err)
					}
				})
			}
			askers.Wait()
		}
		askCached()
		wantTrips(0, "fresh answers")
		r.pass(600 * time.Millisecond)
		askCached()
		wantTrips(1, "answers past half their age")

		m := r.mirror("room", connection.Union)
		r.pass(10 * onePoll)
		m.stop()
		wantTrips(11, "a follower")

		r.pass(80 * time.Second)
		wantTrips(0, "an idle copy")
		if size, _ := r.Size(); size != 0 {
			t.Errorf("an idle copy has a size of %d", size)
		}
		r.want("room", "ann", "bob")
	})
}

func TestPastItsLimitTheCopyRefusesNewcomersFirst(t *testing.T) {
	withCopy(t, func(t *testing.T, r *copyRig) {
		r.SetMaxSize(100)
		for event, users := range map[string]int{"followed": 60, "first": 20, "second": 20, "large": 50, "huge": 101} {
			r.join(event, testkit.Numbers(0, users)...)
		}
		m := r.mirror("followed", connection.CountOnly)
		r.pass(0)
		r.want("first", testkit.Numbers(0, 20)...)
		r.want("second", testkit.Numbers(0, 20)...) // in the place of the first
		for _, selector := range []string{"large", "huge", "*"} {
			_, _, err := r.Count(r.ctx, selector, 0)
			testkit.WantError(t, err, fault.ErrLimitExceeded, selector, "100")
		}
		if m.failures != nil || m.users != 60 {
			t.Fatalf("the follower has %d users and the failures %v", m.users, m.failures)
		}

		r.join("followed", testkit.Numbers(60, 40)...)
		r.pass(onePoll)
		if size, _ := r.Size(); len(m.failures) != 1 || size != 0 {
			t.Fatalf("the follower has the failures %v, and the copy a size of %d", m.failures, size)
		}
		testkit.WantError(t, m.failures[0], fault.ErrLimitExceeded)
		m.stop()
		r.want("first", testkit.Numbers(0, 20)...)
	})
}

func TestClosingTheCopyEndsQuestionsAndFollowers(t *testing.T) {
	withCopy(t, func(t *testing.T, r *copyRig) {
		m := r.mirror("room", connection.Union)
		r.pass(0)
		answer := make(chan struct{})
		defer close(answer)
		r.hook.Set(func(commands []redis.Cmder, _ func() error) error {
			<-answer
			return redistest.Cut(commands)
		})
		failed := make(chan error)
		go func() {
			_, _, err := r.Count(r.ctx, "lobby", 0)
			failed <- err
		}()
		r.pass(0)
		r.Close()
		testkit.WantError(t, <-failed, fault.ErrClosed)
		testkit.WantError(t, m.failures[0], fault.ErrClosed)
		testkit.WantError(t, r.mirror("room", connection.Union).failures[0], fault.ErrClosed)
	})
}
