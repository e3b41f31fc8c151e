package aggregator_test

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"net"
	"os"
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

const secretName = "ann@example.org"

// eachKindOfID runs a test for a small ID and for a name, each with a neighbour in its page.
func eachKindOfID(t *testing.T, test func(t *testing.T, id, neighbour string)) {
	t.Run("small", func(t *testing.T) { test(t, "41234", "41235") })
	t.Run("name", func(t *testing.T) {
		for i := 0; ; i++ {
			if neighbour := fmt.Sprint("bob", i); bitpage.LaneOf(neighbour) == bitpage.LaneOf(secretName) {
				test(t, secretName, neighbour)
				return
			}
		}
	})
}

func TestForgetReachesEveryEventTierAndForm(t *testing.T) {
	t.Parallel()
	redistest.Slow(t)
	eachKindOfID(t, func(t *testing.T, id, neighbour string) {
		redistest.Each(t, func(t *testing.T, s *redistest.Server) {
			rdb := s.Client()
			manual, clock := clockAt(t, "2026-03-20T10:30:10Z")
			agg, reader, both := rig.Start(t, rdb, clock), rig.Start(t, s.Client(), clock), []string{id, neighbour}
			var windows []aggregator.Window
			for _, age := range []time.Duration{0, time.Hour, 3 * day, 399 * day} {
				when := manual.Now().Add(-age)
				testkit.Must(t, agg.MarkBatchSync(ctx, aggregator.Marks{At: when, IDs: both}, aggregator.Marks{Event: "review", At: when, IDs: both}))
				if age <= 3*day { // the oldest stay in the journal
					foldNow(t, rdb, manual.Now)
				}
				windows = append(windows, aggregator.Between(when, when.Add(time.Second)).Widen(), aggregator.Period(when.Format(time.DateOnly)),
					aggregator.Between(when.Truncate(time.Hour), when.Truncate(time.Hour).Add(time.Hour)).Widen())
			}
			testkit.Must(t, agg.MarkStringAt(id, manual.Now().Add(-time.Minute)))
			check := func(want ...string) {
				t.Helper()
				for _, window := range windows {
					rig.WantUsers(t, reader, window, want...)
					rig.WantUsers(t, reader.In("review"), window, want...)
				}
			}
			check(both...) // which also fills the reader's cache
			ttls := map[string]time.Duration{}
			for _, key := range bucketKeys(t, rdb) {
				ttls[key] = rdb.TTL(ctx, key).Val()
			}

			testkit.Must(t, agg.Forget(ctx, id))
			testkit.Must(t, agg.Flush(ctx))
			check(neighbour)
			rig.WantUsers(t, agg, allKept, neighbour)
			for key, before := range ttls {
				if after := rdb.TTL(ctx, key).Val(); after > before || after < before-time.Minute {
					t.Errorf("the TTL of %s went from %v to %v", key, before, after)
				}
			}
			wantNoTrace(t, rdb)
			testkit.Must(t, agg.MarkString(id))
			testkit.Must(t, agg.Flush(ctx))
			rig.WantUsers(t, reader, aggregator.Last(time.Second), both...)
			rig.WantUsers(t, reader, aggregator.Period("2026-03-17"), neighbour)
		})
	})
}

func TestNoOtherProcessBringsAnErasedUserBack(t *testing.T) {
	t.Parallel()
	redistest.Slow(t)
	eachKindOfID(t, func(t *testing.T, id, neighbour string) {
		s, dir := redistest.Real(t), t.TempDir()
		manual, clock := clockAt(t, "2026-03-20T10:30:10Z")
		eraser, pending, replaying := rig.Start(t, s.Client(), clock), rig.Start(t, s.Client(), clock), rig.Start(t, s.Client(), clock)
		testkit.Must(t, replaying.MarkBatchSync(ctx, aggregator.Marks{IDs: []string{id, neighbour}}))
		testkit.Must(t, pending.MarkBatchSync(ctx, aggregator.Marks{IDs: []string{id}})) // so that it has the ordinal cached
		manual.Advance(time.Minute)
		pending.MarkAll(aggregator.DefaultEvent, id, neighbour)
		rdb, _ := cutOff(s)
		stopped := rig.Start(t, rdb, clock, aggregator.WithSpool(dir))
		stopped.MarkAll(aggregator.DefaultEvent, id, "9")
		testkit.Must(t, stopped.Close(ctx))

		testkit.Must(t, eraser.Forget(ctx, id))
		rig.WantUsers(t, pending, twoHours, neighbour)
		testkit.Must(t, pending.Flush(ctx))
		restarted := rig.Start(t, s.Client(), clock, aggregator.WithSpool(dir))
		rig.WantUsers(t, restarted, twoHours, neighbour, "9")
		testkit.Must(t, restarted.Flush(ctx))
		admin := s.Client()
		for _, receipt := range redistest.Keys(t, admin, "*:receipt:*") {
			testkit.Must(t, admin.Del(ctx, receipt).Err())
		}
		redistest.Eventually(t, time.Minute, func() error { return atLeast(replaying.Stats().Repairs, 1) })
		testkit.Must(t, replaying.Flush(ctx))
		rig.WantUsers(t, eraser, twoHours, neighbour, "9")
	})
}

func TestAMarkAFlushIntervalAfterTheEraseCountsAgain(t *testing.T) {
	t.Parallel()
	eachKindOfID(t, func(t *testing.T, id, _ string) {
		const interval = 600 * time.Millisecond
		rdb := redistest.Real(t).Client()
		redistest.UnderFakeTime(t, rdb).Run(func(t *testing.T) {
			_, clock := clockAt(t, "2026-03-20T10:30:10Z")
			eraser, other := rig.Start(t, rdb, clock), rig.Start(t, rdb, clock, aggregator.WithFlushInterval(interval))
			testkit.Must(t, other.MarkString(id))
			testkit.Must(t, other.Flush(ctx))
			testkit.Must(t, eraser.Forget(ctx, id))
			rig.WantUsers(t, eraser, twoHours)
			time.Sleep(interval)
			// The same minute, so only a filter that was reset lets this through.
			testkit.Must(t, other.MarkString(id))
			testkit.Must(t, other.Flush(ctx))
			rig.WantUsers(t, eraser, twoHours, id)
		})
	})
}

func TestAWriterOrPackerThatReadBeforeTheEraseCannotUndoIt(t *testing.T) {
	redistest.Slow(t)
	t.Parallel()
	eachKindOfID(t, func(t *testing.T, id, neighbour string) {
		for name, moment := range map[string]func([]redis.Cmder) bool{"flush": writesPages, "packer": foldsPages} {
			t.Run(name, func(t *testing.T) {
				s := redistest.Real(t)
				manual, clock := clockAt(t, "2026-03-20T10:30:10Z")
				eraser, rdb := rig.Start(t, s.Client(), clock), s.Client()
				testkit.Must(t, eraser.MarkBatchSync(ctx, aggregator.Marks{IDs: []string{id, neighbour}}))
				var once sync.Once
				redistest.Intercept(rdb).Set(func(commands []redis.Cmder, send func() error) error {
					if moment(commands) {
						once.Do(func() {
							if err := eraser.Forget(ctx, id); err != nil {
								t.Error(err)
							}
						})
					}
					return send()
				})
				if name == "flush" {
					testkit.Must(t, rig.Start(t, rdb, clock).MarkBatchSync(ctx, aggregator.Marks{IDs: []string{id, neighbour}}))
				} else {
					testkit.Must(t, rig.Compactor(rdb, func() time.Time { return manual.Now().Add(2 * day) }).Pack(ctx))
				}
				rig.WantUsers(t, eraser, aggregator.Last(time.Minute), neighbour)
				rig.WantUsers(t, eraser, allKept, neighbour)
			})
		}
	})
}

func TestAnEraseThatWasCutShortIsFinishedByTheNext(t *testing.T) {
	t.Parallel()
	redistest.Slow(t)
	for trips := 1; ; trips++ {
		s := redistest.Mini(t)
		rdb := s.Client()
		hook, agg := redistest.Intercept(rdb), rig.Start(t, rdb)
		testkit.Must(t, agg.MarkBatchSync(ctx, aggregator.Marks{IDs: []string{secretName, "bob"}}))
		hook.CutAfter(trips, false)
		err := agg.Forget(ctx, secretName)
		hook.Clear()
		testkit.Must(t, agg.Forget(ctx, secretName))
		rig.WantUsers(t, agg, allKept, "bob")
		if err == nil {
			return
		}
	}
}

func TestForgetClearsItsOwnSpool(t *testing.T) {
	t.Parallel()
	s, dir := redistest.Real(t), t.TempDir()
	agg := rig.Start(t, s.Client(), aggregator.WithSpool(dir))
	testkit.Must(t, agg.MarkBatchSync(ctx, aggregator.Marks{IDs: []string{secretName}}))
	testkit.Must(t, s.Client().ConfigSet(ctx, "maxmemory", "1").Err()) // an erase works even so
	testkit.Must(t, agg.MarkBatch(aggregator.Marks{At: time.Now().Add(-time.Hour), IDs: []string{secretName, "bob"}}))
	testkit.WantError(t, agg.Flush(ctx), aggregator.ErrUnavailable, "maxmemory")
	spooled := func(id string) bool {
		return slices.ContainsFunc(spoolFiles(t, dir), func(path string) bool { return strings.Contains(string(testkit.Get(os.ReadFile(path))(t)), id) })
	}
	if !spooled(secretName) {
		t.Fatal("nothing was spooled")
	}
	testkit.Must(t, agg.Forget(ctx, secretName))
	if spooled(secretName) || !spooled("bob") {
		t.Error("the spool should hold bob alone")
	}
	rig.WantUsers(t, agg, twoHours, "bob")
}

func TestForgetClearsTheBridgesKeys(t *testing.T) {
	t.Parallel()
	redistest.Slow(t)
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		rdb := s.Client()
		setByHand(t, rdb, "01:04", 5, 6)
		setByHand(t, rdb, "03:04", 5)
		agg := bridged(t, rdb)
		rig.WantUsers(t, agg, twoHours, "5", "6")
		testkit.Must(t, agg.Forget(ctx, "5"))
		testkit.Must(t, agg.Forget(ctx, "4000000000"))
		keys := redistest.Keys(t, rdb, "active_users:*")
		if values := rdb.MGet(ctx, keys...).Val(); !slices.Equal(values, []any{"\x02", "\x00"}) || rdb.TTL(ctx, keys[0]).Val() <= 0 {
			t.Errorf("%v hold %q", keys, values)
		}
		rig.WantUsers(t, bridged(t, s.Client()), twoHours, "6")
	})
}

func TestForgetWaitsForAReplica(t *testing.T) {
	t.Parallel()
	redistest.Slow(t)
	primary := redistest.Real(t, "--repl-diskless-sync-delay", "0")
	host, port, _ := net.SplitHostPort(primary.Addr)
	replica := redistest.Real(t, "--replicaof", host, port).Client()
	rdb := primary.Client()
	agg := rig.Start(t, rdb)
	testkit.Must(t, agg.MarkBatchSync(ctx, aggregator.Marks{IDs: []string{secretName}}))
	redistest.Eventually(t, time.Minute, func() error { return atLeast(len(replica.Keys(ctx, "*:ordinals").Val()), 1) })
	redistest.Eventually(t, time.Minute, func() error { return agg.Forget(ctx, secretName) })
	if left := redistest.Keys(t, replica, "*:ordinals"); len(left) > 0 {
		t.Errorf("the replica still has %v", left)
	}
	testkit.Must(t, replica.Do(ctx, "CLIENT", "PAUSE", 3500, "WRITE").Err())
	testkit.WantError(t, agg.Forget(ctx, "1"), aggregator.ErrUnavailable, "replica")
}

// cutForgetShort lets a Forget log the erase and no more.
func cutForgetShort(t *testing.T, s *redistest.Server, id string) {
	t.Helper()
	rdb := s.Client()
	var begun atomic.Bool
	redistest.Intercept(rdb).Set(func(commands []redis.Cmder, send func() error) error {
		if begun.Load() {
			return redistest.Cut(commands)
		}
		err := send()
		begun.Store(err == nil && redistest.Touches(commands, "begin"))
		return err
	})
	agg := rig.Start(t, rdb)
	testkit.WantError(t, agg.Forget(ctx, id), aggregator.ErrUnavailable)
	agg.Kill()
}

func TestAnEraseThatWasCutShortBlocksNoLane(t *testing.T) {
	t.Parallel()
	s := redistest.Real(t)
	agg := rig.Start(t, s.Client())
	testkit.Must(t, agg.MarkBatchSync(ctx, aggregator.Marks{IDs: []string{"1"}}))
	cutForgetShort(t, s, "2000000")
	testkit.Must(t, agg.MarkBatchSync(ctx, aggregator.Marks{IDs: []string{"2000001"}}))
	rig.WantUsers(t, agg, twoHours, "1", "2000001")
}

func TestANameWhoseEraseWasCutShortIsHiddenAndThenRemoved(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		rdb := s.Client()
		agg := rig.Start(t, rdb)
		testkit.Must(t, agg.MarkBatchSync(ctx, aggregator.Marks{IDs: []string{secretName, "bob"}}))
		cutForgetShort(t, s, secretName)
		rig.WantUsers(t, agg, twoHours, "bob")
		testkit.Must(t, rig.Admin(rig.Store(rdb, time.Now)).FinishErasing(ctx))
		wantNoTrace(t, rdb)
		rig.WantUsers(t, agg, twoHours, "bob")
	})
}

func TestABadKeyKeepsAUserInNoOtherEvent(t *testing.T) {
	t.Parallel()
	s := redistest.Real(t)
	s.Breaks(redistest.KnownKeys)
	rdb := s.Client()
	agg := rig.Start(t, rdb)
	testkit.Must(t, agg.MarkBatchSync(ctx, aggregator.Marks{IDs: []string{"7", "8"}}, aggregator.Marks{Event: "x", IDs: []string{"7"}}))
	testkit.Must(t, rdb.Set(ctx, "rollcall:{meta}:pages:x", "oops", 0).Err())
	testkit.WantError(t, agg.Forget(ctx, "7"), aggregator.ErrUnavailable, "pages:x")
	rig.WantUsers(t, agg, twoHours, "8")
}

func TestAnEraseIsNotAppliedAgainWhenALaterOneIsLost(t *testing.T) {
	t.Parallel()
	s := redistest.Real(t)
	_, clock := clockAt(t, "2026-03-20T10:30:10Z")
	agg := rig.Start(t, s.Client(), clock)
	testkit.Must(t, agg.MarkBatchSync(ctx, aggregator.Marks{IDs: []string{"7", "8"}}))
	testkit.Must(t, agg.Forget(ctx, "7"))
	testkit.Must(t, s.Client().Save(ctx).Err())
	testkit.Must(t, agg.MarkBatchSync(ctx, aggregator.Marks{IDs: []string{"7"}}))
	testkit.Must(t, agg.Forget(ctx, "9"))
	s.Kill()
	s.Start()
	testkit.Must(t, agg.Close(ctx)) // which looks for losses one last time
	rig.WantUsers(t, rig.Start(t, s.Client(), clock), twoHours, "7", "8")
}

func wantNoTrace(t *testing.T, rdb redis.UniversalClient) {
	t.Helper()
	for _, key := range redistest.Keys(t, rdb, "*") {
		if strings.Contains(key+describe(t, rdb, key), secretName) || strings.Contains(key, "erasing") {
			t.Errorf("%s still holds the user", key)
		}
	}
}

func TestAnEraseDoesNotDependOnClocks(t *testing.T) {
	t.Parallel()
	redistest.Slow(t)
	eachKindOfID(t, func(t *testing.T, id, neighbour string) {
		for name, leads := range map[string]struct{ marker, eraser time.Duration }{
			"the marker is an hour fast":    {marker: time.Hour},
			"the marker is three days fast": {marker: 3 * day},
			"the marker is five hours slow": {marker: -5 * time.Hour},
			"the eraser is 15 minutes slow": {eraser: -15 * time.Minute},
			"the eraser is a month fast":    {eraser: 30 * day},
		} {
			t.Run(name, func(t *testing.T) {
				s := redistest.Real(t)
				open := func(lead time.Duration) *rig.Process {
					_, clock := clockAt(t, time.Now().Add(lead).Format(time.RFC3339))
					return rig.Start(t, s.Client(), clock, zone(t, "UTC"), aggregator.WithBridge("active_users", ""))
				}
				marker, both := open(leads.marker), []string{id, neighbour}
				testkit.Must(t, marker.MarkBatchSync(ctx, aggregator.Marks{IDs: both}, aggregator.Marks{Event: "review", IDs: both}))
				// By its own clock: any other folder would skip a slow marker's minute as expired.
				foldNow(t, s.Client(), func() time.Time { return time.Now().Add(leads.marker) })
				marker.Kill()
				testkit.Must(t, open(leads.eraser).Forget(ctx, id))

				reader, hour := open(leads.marker), time.Now().Add(leads.marker).Truncate(time.Hour)
				for _, window := range []aggregator.Window{aggregator.Last(5 * time.Minute), aggregator.Between(hour.Add(-time.Hour), hour.Add(time.Hour)), allKept} {
					rig.WantUsers(t, reader, window, neighbour)
					rig.WantUsers(t, reader.In("review"), window, neighbour)
				}
			})
		}
	})
}

func TestAnEraseIsFinishedWhateverElseIsBroken(t *testing.T) {
	t.Parallel()
	redistest.Slow(t)
	s := redistest.Real(t)
	s.Breaks(redistest.KnownKeys, redistest.ListedForPacking)
	rdb, first := s.Client(), rig.Start(t, s.Client())
	testkit.Must(t, first.MarkBatchSync(ctx, aggregator.Marks{IDs: []string{secretName, "1"}}, aggregator.Marks{Event: "x", IDs: []string{"1"}}))
	first.Kill()
	cutForgetShort(t, s, secretName)
	// By Redis's clock, nobody has worked on the erase for a minute.
	s.Do("HINCRBY", "rollcall:{"+bitpage.LaneOf(secretName).String()+"}:state", "erasing_at", -60)
	for lane := bitpage.Lanes - bitpage.Partitions; lane < bitpage.Lanes; lane++ {
		if lane != bitpage.LaneOf(secretName) {
			s.Do("SET", "rollcall:{"+lane.String()+"}:ordinals", "oops")
		}
	}
	s.Do("SET", "rollcall:{i0}:unpacked", "oops")

	rig.Start(t, s.Client())
	erasing := "rollcall:{" + bitpage.LaneOf(secretName).String() + "}:erasing"
	redistest.Eventually(t, time.Minute, func() error { return atLeast(0, rdb.Exists(ctx, erasing).Val()) })
	wantNoTrace(t, rdb)
}

func TestALongEraseLogIsReadToItsEnd(t *testing.T) {
	t.Parallel()
	s := redistest.Real(t)
	rdb := s.Client()
	agg := rig.Start(t, rdb)
	agg.MarkAll(aggregator.DefaultEvent, testkit.Numbers(0, 2501)...)
	// What erasing all but the last of them leaves in their lane.
	version := rdb.Time(ctx).Val().Add(time.Second).UnixMicro()
	for _, id := range testkit.Numbers(0, 2500) {
		version++
		digest := sha256.Sum256([]byte(id))
		testkit.Must(t, rdb.ZAdd(ctx, "rollcall:{i0}:erased", redis.Z{Score: float64(version), Member: hex.EncodeToString(digest[:16])}).Err())
	}
	s.Do("HSET", "rollcall:{i0}:state", "erased", version)
	s.Do("EXPIRE", "rollcall:{i0}:erased", 3600)
	testkit.Must(t, agg.Flush(ctx))
	rig.WantUsers(t, rig.Start(t, s.Client()), twoHours, "2500")
}
