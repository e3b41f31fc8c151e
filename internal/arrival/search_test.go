package arrival_test

import (
	"slices"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/arrival"
	"github.com/rollcall/rollcall/internal/config"
	"github.com/rollcall/rollcall/internal/fault"
	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
	"github.com/rollcall/rollcall/internal/testkit/rig"
)

func TestAnArrivalNeedsAWholeGapOfEmptyMinutes(t *testing.T) {
	eachWorld(t, func(_ *testing.T, w *world) {
		c := w.start(arrival.Settings{})
		w.mark("1", "2", "ann", "bob")
		c.wantAt("1 12:00", "2 12:00", "ann 12:00", "bob 12:00")
		w.Pass(30*time.Minute + 59*time.Second)
		w.mark("1", "ann")
		c.wantAt()
		w.Pass(time.Second)
		w.mark("1", "2", "ann", "bob")
		c.wantAt("2 12:31", "bob 12:31")
	})
}

func TestAPatternIsTheUnionOfItsEvents(t *testing.T) {
	eachWorld(t, func(_ *testing.T, w *world) {
		c := w.start(arrival.Settings{Event: "course:*"})
		w.markIn("course:1", 0, "1", "ann")
		w.markIn("course:2", 0, "1", "2")
		w.markIn("other", 0, "3")
		c.want("1", "2", "ann")
		w.Pass(20 * time.Minute)
		w.markIn("course:3", 0, "ann", "3")
		c.want("3")
	})
}

func TestArrivalsCountFromTheGroupsCreation(t *testing.T) {
	eachWorld(t, func(_ *testing.T, w *world) {
		w.markIn("active", 3*time.Minute, "1", "earlier")
		w.mark("2", "stored")
		w.marker.MarkAll("active", "3", "pending")
		c := w.start(arrival.Settings{})
		w.mark("1", "2", "3", "4", "earlier", "stored", "pending", "after")
		c.want("4", "after")
	})
}

func TestACreationThatWasCutShortAnnouncesNobodyFromBefore(t *testing.T) {
	w := newWorld(t, redistest.Real(t))
	w.mark("1", "ann")
	other := w.consumer()
	for trips := 0; ; trips++ {
		c := w.consumer()
		c.hook.CutAfter(trips, true)
		_, err := c.tryTake(1)
		other.want()
		testkit.Must(t, other.Delete(t.Context(), group))
		if err == nil {
			return
		}
	}
}

func TestALateMarkIsAnArrivalOnceForTenMinutesAfterItsMinute(t *testing.T) {
	eachWorld(t, func(_ *testing.T, w *world) {
		c := w.start(arrival.Settings{})
		w.Pass(20*time.Minute + 59*time.Second)
		w.mark("present")
		c.want("present")
		w.markIn("active", 11*time.Minute, "1", "tooLate")
		w.markIn("active", 10*time.Minute, "2", "late", "present")
		// The next minute has begun by the time that anybody looks.
		w.Pass(time.Second)
		c.wantAt("2 12:10", "late 12:10")

		w.markIn("active", 5*time.Minute, "2", "late")
		w.consumer().wantAt()
	})
}

func TestMarksOfSlowAndFastClocksAreArrivals(t *testing.T) {
	eachWorld(t, func(_ *testing.T, w *world) {
		c := w.start(arrival.Settings{})
		for id, skew := range map[string]time.Duration{"slow": -4 * time.Minute, "fast": 4 * time.Minute} {
			w.Start(rig.WithClock(config.NewManualClock(w.Now().Add(skew)))).Deliver("active", id)
		}
		c.wantAt("slow 11:56", "fast 12:04")
		w.mark("fast")
		c.wantAt()
	})
}

func TestAConsumerWithAWrongClockLosesNobody(t *testing.T) {
	server := redistest.Mini(t)
	server.Mini.SetTime(rig.Noon)
	w := newWorld(t, server)
	offBy := func(skew time.Duration) func(*arrival.Config) {
		return func(c *arrival.Config) {
			c.IsMachineClock = true
			c.Reader.Store.Now = func() time.Time { return w.Now().Add(skew) }
		}
	}
	fast := w.start(arrival.Settings{}, offBy(25*time.Minute))
	w.mark("1")
	fast.want("1")
	w.mark("2")
	w.consumer(offBy(-25 * time.Minute)).want("2")

	w.mark("3")
	_, err := w.consumer(offBy(3 * time.Hour)).tryTake(1)
	testkit.WantError(t, err, fault.ErrUnavailable, "clock", "3h")
	fast.want("3")
}

func TestAnIdleGroupGetsEachArrivalOfTheKeptMinutes(t *testing.T) {
	eachWorld(t, func(t *testing.T, w *world) {
		c := w.start(arrival.Settings{})
		for _, wait := range []time.Duration{5 * time.Minute, 10 * time.Minute, 40 * time.Minute} {
			w.Pass(wait)
			w.mark("1", "ann")
		}
		w.Pass(20 * time.Minute)
		if waiting := w.inStream(); len(waiting) > 0 {
			t.Errorf("a group that nobody consumes has produced %q", waiting)
		}
		c.wantAt("1 12:05", "ann 12:05", "1 12:55", "ann 12:55")
	})
}

func TestTheUsersOfAMissedTimeComeOnceEach(t *testing.T) {
	eachWorld(t, func(_ *testing.T, w *world) {
		w.Pass(10 * time.Minute)
		c := w.start(arrival.Settings{})
		w.mark("handled", "back")
		c.want("handled", "back")
		w.Pass(20 * time.Minute)
		w.mark("1", "often")
		w.Pass(2 * time.Hour)
		w.mark("2", "often", "back", "lately")
		w.Pass(3 * time.Hour)
		w.mark("lately")
		w.Pass(10 * time.Minute)
		// The first hour does not say whether those who arrived in it came back.
		c.wantAt("1 12:11", "often 12:11", "handled 12:11", "back 12:11", "2 14:00", "lately 17:30")

		// Once the hours have expired too, whole days count.
		w.Pass(10 * time.Hour)
		c.want()
		w.mark("1", "ann")
		w.Pass(24 * time.Hour)
		w.mark("1", "bob")
		w.Pass(20 * 24 * time.Hour)
		c.wantAt("1 03:40", "ann 03:40", "bob 00:00")
		w.mark("1")
		c.want("1")
	})
}

func TestAReturnInTheHourOrDayOfTheStopIsAnArrival(t *testing.T) {
	for _, idle := range []time.Duration{5 * time.Hour, 20 * 24 * time.Hour} {
		t.Run(idle.String(), func(t *testing.T) {
			w := newWorld(t, redistest.Real(t))
			c := w.start(arrival.Settings{})
			w.mark("1", "ann")
			c.wantAt("1 12:00", "ann 12:00")
			w.Pass(40 * time.Minute)
			w.mark("1", "ann")
			w.Pass(idle)
			c.wantAt("1 12:01", "ann 12:01")
		})
	}
}

func TestAnArrivalWhoseGapOutlastsTheHourOfTheStopIsNotRepeated(t *testing.T) {
	w := newWorld(t, redistest.Mini(t))
	w.Pass(29 * time.Minute)
	c := w.start(arrival.Settings{})
	w.mark("1", "ann")
	c.want("1", "ann")
	w.Pass(5 * time.Hour)
	c.want()
}

func TestALateMarkForTheHourBeforeTheStopIsAnArrival(t *testing.T) {
	w := newWorld(t, redistest.Mini(t))
	c := w.start(arrival.Settings{})
	w.Pass(time.Hour)
	c.want()
	w.markIn("active", time.Minute, "1", "ann")
	w.Pass(5 * time.Hour)
	c.wantAt("1 12:50", "ann 12:50")
}

func TestAReturnAfterAStopAmidAMissedTimeIsAnArrival(t *testing.T) {
	w := newWorld(t, redistest.Mini(t))
	c := w.start(arrival.Settings{}, func(c *arrival.Config) { c.MaxBacklog = 1 })
	w.mark("1", "2")
	w.Pass(5 * time.Hour)
	first := c.take(1)
	c.ack(first...)
	w.Pass(time.Hour)
	w.mark(first[0].ID)
	w.Pass(20 * 24 * time.Hour)
	w.consumer().wantAt("1 12:01", "2 12:01")
}

func TestAFullBacklogMakesThePositionWaitAndLosesNobody(t *testing.T) {
	// In the longer wait, the minutes expire while the backlog is full.
	for _, wait := range []time.Duration{40 * time.Minute, 5 * time.Hour} {
		t.Run(wait.String(), func(t *testing.T) {
			w := newWorld(t, redistest.Mini(t))
			c := w.start(arrival.Settings{}, func(c *arrival.Config) { c.MaxBacklog = 10 })
			first, second := testkit.Numbers(1, 15), testkit.Names("user", 1, 15)
			w.mark(first...)
			held := c.take(100)
			w.Pass(5 * time.Minute)
			w.mark(second...)
			w.Pass(wait)
			if more := c.take(100); len(held) != 10 || len(more) != 0 {
				t.Fatalf("took %d and then %d, want 10 and 0", len(held), len(more))
			}
			status := testkit.Get(c.List(t.Context()))(t)[0]
			if !status.Position.Equal(rig.Noon) || status.Unacknowledged != 10 || status.Waiting != 0 {
				t.Errorf("status = %+v", status)
			}
			c.ack(held...)
			want := slices.Concat(first, second)
			if wait < time.Hour { // or else they may have come back within their hour
				want = testkit.Without(want, idsOf(held))
			}
			c.want(want...)
		})
	}
}

func TestMoreArrivalsThanARoundTakes(t *testing.T) {
	redistest.Slow(t)
	w := newWorld(t, redistest.Real(t))
	w.mark(testkit.Numbers(5_000_000, 21_000)...)
	c := w.start(arrival.Settings{})
	ids := slices.Concat(testkit.Spaced(1, 97, 19_000), testkit.UUIDs(1, 2_500))
	w.mark(ids...)
	c.want(ids...)

	size := func() (bytes int) {
		for _, batch := range testkit.Get(w.Client.ZRange(t.Context(), w.key("announced"), 0, -1).Result())(t) {
			bytes += len(batch)
		}
		return bytes
	}
	if most := 21_000 + 2*19_000 + 9*2_500 + 2_000; size() == 0 || size() > most {
		t.Errorf("the record has %d bytes, want at most %d", size(), most)
	}
	w.Pass(11 * time.Minute)
	c.want()
	if size() != 0 {
		t.Errorf("the record has %d bytes once no late mark can come", size())
	}
}

func TestAnotherProcessNeitherNamesNorSendsWhoHasBeenAnnounced(t *testing.T) {
	w := newWorld(t, redistest.Real(t))
	first := w.start(arrival.Settings{})
	names := testkit.Names("user", 1, 200)
	w.mark(names...)
	first.want(names...)

	second := w.consumer()
	second.want()
	second.hook.Set(func(commands []redis.Cmder, send func() error) error {
		if announces(commands, "user") {
			t.Error("it has sent users who were announced before")
		}
		return send()
	})
	w.Pass(time.Minute)
	w.mark(append(names, "7")...)
	second.want("7")
}

func TestTheGapMustFitTheKeptMinutes(t *testing.T) {
	eachWorld(t, func(t *testing.T, w *world) {
		ctx := t.Context()
		_, err := w.consumer().Take(ctx, group, arrival.Settings{Gap: 111 * time.Minute}, nil, 1, 0)
		testkit.WantError(t, err, fault.ErrBadRequest, "1h51m", "--keep-minutes is 2h")

		c := w.start(arrival.Settings{Gap: 110 * time.Minute})
		w.mark("1", "2")
		c.want("1", "2")
		w.Pass(2 * time.Hour)
		c.want()
		w.Pass(time.Minute)
		w.markIn("active", 11*time.Minute, "1")
		w.markIn("active", 10*time.Minute, "2")
		c.want("2")

		_, err = w.marker.SetKeep(ctx, aggregator.Keep{Minutes: time.Hour}, true)
		testkit.WantError(t, err, fault.ErrBadRequest, group, "keep at least 2h")

		// A process that knows nothing of groups lowers it all the same.
		admin := w.AdminOn(w.Client)
		testkit.Must(t, admin.SetKeep(ctx, [3]time.Duration{time.Hour}, true))
		w.mark("3")
		_, err = c.tryTake(1)
		testkit.WantError(t, err, fault.ErrConflict, group, "keep at least 2h")
		testkit.Must(t, admin.SetKeep(ctx, [3]time.Duration{2 * time.Hour}, false))
		c.want("3")
	})
}
