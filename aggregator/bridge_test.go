package aggregator_test

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
	"github.com/rollcall/rollcall/internal/testkit/rig"
)

// 19:04 UTC is 03:04 of the next day in Shanghai.
const bridgeNow = "2026-01-01T19:04:20Z"

func setByHand(t *testing.T, rdb redis.UniversalClient, minute string, ids ...int64) {
	t.Helper()
	for _, id := range ids {
		testkit.Must(t, rdb.SetBit(ctx, "active_users:2026-01-02T"+minute+":00", id, 1).Err())
	}
	testkit.Must(t, rdb.Expire(ctx, "active_users:2026-01-02T"+minute+":00", 2*time.Hour).Err())
}

func bridged(t *testing.T, rdb redis.UniversalClient, opts ...aggregator.Option) *rig.Process {
	t.Helper()
	_, clock := clockAt(t, bridgeNow)
	return rig.Start(t, rdb, append([]aggregator.Option{clock, zone(t, "Asia/Shanghai"), aggregator.WithBridge("active_users", "")}, opts...)...)
}

func waitForUser(t *testing.T, agg *rig.Process, id string) {
	t.Helper()
	redistest.Eventually(t, time.Minute, func() error {
		active, err := agg.IsActive(ctx, twoHours, id)
		if err == nil && !active {
			return errors.New(id + " is not active")
		}
		return err
	})
}

func TestTheBridgeTakesInKeysThatWereThereFirst(t *testing.T) {
	t.Parallel()
	redistest.Slow(t)
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		rdb := s.Client()
		setByHand(t, rdb, "02:34", 7)
		setByHand(t, rdb, "03:04", 1000, 5)
		setByHand(t, rdb, "02:04", 5)
		agg := bridged(t, rdb)
		if ids := testkit.Get(rig.IDs(testkit.Get(agg.Active(ctx, twoHours))(t)))(t); !slices.Equal(ids, []string{"5", "7", "1000"}) {
			t.Fatalf("users = %v, want [5 7 1000]", ids)
		}
		_, clock := clockAt(t, bridgeNow)
		unbridged := rig.Start(t, s.Client(), clock)
		rig.WantUsers(t, unbridged, aggregator.Period("today"), "5", "7", "1000")
		rig.WantUsers(t, unbridged, aggregator.Last(5*time.Minute), "5", "1000")

		setByHand(t, rdb, "03:04", 2_000_001)
		waitForUser(t, unbridged, "2000001")
	})
}

func TestTheBridgeTakesInIDsPastTheSmallOnes(t *testing.T) {
	t.Parallel()
	rdb := redistest.Real(t).Client()
	setByHand(t, rdb, "01:04", 1<<28-1, 1<<28, 300_000_000)
	rig.WantUsers(t, bridged(t, rdb), twoHours, "268435455", "268435456", "300000000")
}

func TestTheBridgeMirrorsOnlyRecentSmallMarksOfTheDefaultEvent(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		rdb, now := s.Client(), at(t, bridgeNow)
		setByHand(t, rdb, "03:04", 9)
		testkit.Must(t, bridged(t, rdb).MarkBatchSync(ctx,
			aggregator.Marks{IDs: append(testkit.Numbers(10, 1500), "ann")},
			aggregator.Marks{At: now.Add(-time.Hour), IDs: []string{"2"}},
			aggregator.Marks{At: now.Add(-3 * time.Hour), IDs: []string{"3"}},
			aggregator.Marks{Event: "review", IDs: []string{"4"}}))

		keys := redistest.Keys(t, rdb, "active_users:*")
		if want := []string{"active_users:2026-01-02T02:04:00", "active_users:2026-01-02T03:04:00"}; !slices.Equal(keys, want) {
			t.Fatalf("keys = %v, want %v", keys, want)
		}
		if earlier, current := rdb.Get(ctx, keys[0]).Val(), rdb.BitCount(ctx, keys[1], nil).Val(); earlier != "\x20" || current != 1501 {
			t.Errorf("the keys hold %q and %d users", earlier, current)
		}
		if ttl := rdb.TTL(ctx, keys[0]).Val(); ttl < time.Hour || ttl > 61*time.Minute {
			t.Errorf("TTL of the earlier key = %v, want what is left of its 2 hours", ttl)
		}
	})
}

func TestTheBridgeReadsEverythingAgainAfterAnOutage(t *testing.T) {
	t.Parallel()
	s := redistest.Real(t)
	rdb := s.Client()
	hook, agg := redistest.Intercept(rdb), bridged(t, rdb, aggregator.WithFlushInterval(50*time.Millisecond))
	rig.WantUsers(t, agg, twoHours)
	hook.CutAll()
	redistest.Eventually(t, time.Minute, func() error {
		if agg.Stats().Trouble == nil {
			return errors.New("the outage has not been noticed")
		}
		return nil
	})
	setByHand(t, s.Client(), "01:30", 8)
	hook.Clear()
	rig.WantUsers(t, agg, twoHours, "8")
}

func TestABridgeFormatMustTellMinutesApart(t *testing.T) {
	t.Parallel()
	_, err := aggregator.New(redistest.Mini(t).Client(), zone(t, "UTC"), aggregator.WithBridge("users", "yyyy-MM-dd'T'HH:mm"))
	testkit.WantError(t, err, aggregator.ErrBadRequest, "strftime")
}
