package arrival_test

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rollcall/rollcall/internal/arrival"
	"github.com/rollcall/rollcall/internal/fault"
	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
)

// meetOutage has one call of the consumer fail to reach Redis.
func (c *consumer) meetOutage() {
	c.t.Helper()
	c.hook.CutAfter(0, false)
	_, err := c.tryTake(1)
	c.hook.Clear()
	testkit.WantError(c.t, err, fault.ErrUnavailable)
}

func TestTheMarksThatALongOutageHasHeldUpAreArrivals(t *testing.T) {
	w := newWorld(t, redistest.Real(t))
	c := w.start(arrival.Settings{})
	w.Pass(25 * time.Minute)
	c.meetOutage()

	// The consumers are back before the process that has the marks.
	c.want()
	w.consumer().want()
	w.markIn("active", 20*time.Minute, "1", "ann")
	w.mark("1", "2")
	c.wantAt("1 12:05", "ann 12:05", "2 12:25")

	// A further failure does not prolong the hold.
	w.Pass(2 * time.Minute)
	c.meetOutage()
	c.want()
	w.markIn("active", 20*time.Minute, "tooLate")
	c.want()
}

func TestAGroupThatAFailoverHasLostGoesOnFromWhereItWas(t *testing.T) {
	w := newWorld(t, redistest.Real(t))
	w.markIn("review", 3*time.Minute, "1", "before")
	c := w.start(arrival.Settings{Event: "review"})
	w.markIn("review", 0, "2", "held")
	c.take(10)

	testkit.Must(t, w.Client.Del(t.Context(), w.groupKeys()...).Err())
	c.meetOutage()
	w.Pass(time.Minute)
	w.markIn("review", 0, "1", "3", "meanwhile")
	c.want("2", "held", "3", "meanwhile")

	// A group that was deleted starts anew.
	testkit.Must(t, w.consumer().Delete(t.Context(), group))
	w.mark("4")
	w.markIn("review", 0, "4")
	c.want()
}

func TestWhoeverReturnsInALaterHourOfAMissedTimeArrivesAgain(t *testing.T) {
	w := newWorld(t, redistest.Real(t))
	w.Pass(50 * time.Minute)
	c := w.start(arrival.Settings{})
	w.mark("1", "back", "gone")
	c.want("1", "back", "gone")
	w.Pass(time.Hour)
	w.mark("1", "back")
	w.Pass(5 * time.Hour)
	c.wantAt("1 13:00", "back 13:00")
}

func TestWhoeverReturnsInASecondMissedTimeArrivesAgain(t *testing.T) {
	w := newWorld(t, redistest.Real(t))
	c := w.start(arrival.Settings{}, func(c *arrival.Config) { c.MaxBacklog = 1 })
	w.mark("1", "2")
	w.Pass(5 * time.Hour)
	first := c.take(1)
	testkit.Must(t, testkit.SameUsers(idsOf(first), []string{"1"}))
	c.ack(first...)

	w.Pass(time.Hour)
	w.mark("1")
	w.Pass(5 * time.Hour)
	c.wantAt("2 12:00", "1 18:00")
}

func TestACallerWhoLeavesDuringTheDeliveryHoldsNoArrival(t *testing.T) {
	w := newWorld(t, redistest.Real(t))
	c := w.start(arrival.Settings{})
	w.mark("1")
	ctx, leave := context.WithCancel(t.Context())
	defer leave()
	const limit = 777 // which only the script that delivers is given
	c.hook.Set(func(commands []redis.Cmder, send func() error) error {
		if slices.ContainsFunc(commands, func(command redis.Cmder) bool { return slices.Contains(command.Args(), any(limit)) }) {
			leave()
		}
		return send()
	})
	_, err := c.Take(ctx, group, arrival.Settings{}, nil, limit, 0)
	c.hook.Clear()
	w.consumer().want("1")
	testkit.WantError(t, err, context.Canceled)
}
