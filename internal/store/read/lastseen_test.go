package read_test

import (
	"slices"
	"testing"
	"time"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/store"
	"github.com/rollcall/rollcall/internal/store/read"
	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
	"github.com/rollcall/rollcall/internal/testkit/rig"
)

// sighter asks an actor for last seen in the event "review".
type sighter struct {
	*rig.Actor
	t *testing.T
}

var atNoon = read.RecencyOf(rig.Noon.Unix(), calendar.Minute)

// begin returns a query that has caught up with every lane.
func (s sighter) begin() *read.Query {
	q, _ := rig.BeginQuery(s.t, s.Reader, "review")
	testkit.Get(q.Rollbacks(s.t.Context(), bitpage.AllLanes))(s.t)
	return q
}

func (s sighter) ask(q *read.Query, now time.Time, users ...bitpage.Bit) []read.Recency {
	cal := testkit.Get(s.Store.Calendar(s.t.Context()))(s.t)
	cover := testkit.Get(cal.Resolve(calendar.Period("all"), now))(s.t)
	return testkit.Get(q.LastSeen(s.t.Context(), store.Source{Event: "review", Cover: cover}, now, users))(s.t)
}

// earnCredit searches a page for so many users that the next query reads all its history into the cache.
func (s sighter) earnCredit(page bitpage.Page) {
	users := make([]bitpage.Bit, 4000)
	for i := range users {
		users[i] = bitpage.Bit{Page: page, Offset: uint32(10_000 + i)}
	}
	s.ask(s.begin(), rig.Noon, users...)
}

func (s sighter) want(now time.Time, user bitpage.Bit, want read.Recency) {
	s.t.Helper()
	if got := s.ask(s.begin(), now, user)[0]; got != want {
		s.t.Errorf("last seen in the %s of %d, want the %s of %d", got.Tier(), got.Start(), want.Tier(), want.Start())
	}
}

// eachSighter runs a test in which user 1 was seen three days ago and user 3 at noon, and the next query will fill the page's result.
func eachSighter(t *testing.T, test func(t *testing.T, s sighter)) {
	t.Parallel()
	rig.EachActor(t, func(t *testing.T, a *rig.Actor) {
		rig.Write(t, a.Store, rig.Marks("review", rig.Noon.AddDate(0, 0, -3), "1"), rig.Marks("review", rig.Noon, "3"))
		s := sighter{Actor: a, t: t}
		s.earnCredit(rig.LowPage)
		test(t, s)
	})
}

func TestSightingsThatAFailoverHasUndoneAreNotKept(t *testing.T) {
	eachSighter(t, func(_ *testing.T, s sighter) {
		s.Mark("review", rig.Crowd(5000)...) // so that the registry has the page's own keys already
		q := s.begin()
		failOver := s.LagReplica()
		s.Mark("review", rig.Crowd(100)...)
		s.ask(q, rig.Noon, bitpage.SmallBit(100))
		failOver()
		s.want(rig.Noon, bitpage.SmallBit(100), 0)
	})
}

func TestSightingsHaveADayThatWasRegisteredAfterTheQueryBegan(t *testing.T) {
	eachSighter(t, func(t *testing.T, s sighter) {
		q := s.begin()
		earlier := rig.Noon.AddDate(0, 0, -5)
		rig.Write(t, s.Store, rig.Marks("review", earlier, "2"))
		s.begin() // the cache passes the record
		s.ask(q, rig.Noon, bitpage.SmallBit(1))
		s.want(rig.Noon, bitpage.SmallBit(2), read.RecencyOf(earlier.Add(-12*time.Hour).Unix(), calendar.Day))
	})
}

func TestSightingsHaveANameThatTheQueryWhichReadThemDidNotKnow(t *testing.T) {
	eachSighter(t, func(_ *testing.T, s sighter) {
		names := slices.DeleteFunc(testkit.Names("user", 0, 50), func(name string) bool { return bitpage.NameLane(name) != bitpage.PartitionLane(0) })
		first, second := bitpage.BitIn(bitpage.PartitionLane(0), 0), bitpage.BitIn(bitpage.PartitionLane(0), 1)
		s.Mark("review", names[0])
		s.earnCredit(first.Page)
		q := s.begin()
		s.Mark("review", names[1])
		s.begin() // the cache passes the record
		s.ask(q, rig.Noon, first)
		s.want(rig.Noon, second, atNoon)
	})
}

func TestSightingsAreNotUsedForAnEarlierTimeThanTheyWereReadAt(t *testing.T) {
	eachSighter(t, func(_ *testing.T, s sighter) {
		s.want(rig.Noon.Add(121*time.Minute), bitpage.SmallBit(3), read.RecencyOf(rig.Noon.Unix(), calendar.Hour))
		s.want(rig.Noon.Add(120*time.Minute), bitpage.SmallBit(3), atNoon)
	})
}

func TestSightingsThatWereReadDuringARaiseOfTheRetentionAreNotUsedAfterIt(t *testing.T) {
	eachSighter(t, func(t *testing.T, s sighter) {
		raise := func() error { return s.Admin.SetKeep(t.Context(), calendar.Keep{4 * time.Hour}, false) }
		s.CutAt("lengthen", raise)
		s.earnCredit(rig.LowPage)
		later := rig.Noon.Add(121 * time.Minute)
		s.want(later, bitpage.SmallBit(3), read.RecencyOf(rig.Noon.Unix(), calendar.Hour))
		s.Before("lengthen", func() {
			// The new retention is published by then, and the lanes are yet to be told.
			s.Before("copyRevision", func() { s.want(later, bitpage.SmallBit(3), atNoon) })
		})
		testkit.Must(t, raise())
	})
}

func TestSightingsHideAUserWhoseEraseHasBegun(t *testing.T) {
	eachSighter(t, func(_ *testing.T, s sighter) {
		s.want(rig.Noon, bitpage.SmallBit(3), atNoon)
		s.CutAt("list", s.Eraser("3"))
		s.want(rig.Noon, bitpage.SmallBit(3), 0)
	})
}

func TestSightingsThatWaitToBeConfirmedAreNotReplaced(t *testing.T) {
	eachSighter(t, func(t *testing.T, s sighter) {
		rig.Write(t, s.Store, rig.Marks("review", rig.Noon.AddDate(0, 0, -6), "5")) // a day that a search would have to ask for
		first, second := s.begin(), s.begin()
		s.Mark("review", "4")
		nobody := bitpage.SmallBit(2)
		s.ask(first, rig.Noon, nobody) // it reads ahead of the follower
		s.ask(second, rig.Noon, nobody)

		q := s.begin()
		trips := redistest.Record(s.Client)
		s.ask(q, rig.Noon, nobody)
		if trips.RoundTrips() > 0 {
			t.Errorf("last seen took %d round trips, want none", trips.RoundTrips())
		}
	})
}
