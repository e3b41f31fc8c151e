package aggregator_test

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
	"github.com/rollcall/rollcall/internal/testkit/rig"
)

func foldsPages(commands []redis.Cmder) bool {
	return redistest.Touches(commands, "}:unpacked") && redistest.Touches(commands, "}:packed:") && !writesPages(commands)
}

func TestPackingKeepsUsersAndTTLsAndLeavesOpenBuckets(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		rdb := s.Client()
		manual, clock := clockAt(t, "2026-03-20T10:00:10Z")
		agg, want := rig.Start(t, rdb, clock), append(testkit.Spaced(0, 701, 3000), "ann")
		testkit.Must(t, agg.MarkBatchSync(ctx, aggregator.Marks{IDs: want}))
		const minute = ":m20260320T1000:0:active"
		ttl := rdb.TTL(ctx, "rollcall:{i0}:plain"+minute).Val()

		manual.Advance(79 * time.Second)
		testkit.Must(t, rig.Compactor(rdb, manual.Now).Pack(ctx))
		if packed := redistest.Keys(t, rdb, "*:packed"+minute); len(packed) > 1 || rdb.Exists(ctx, "rollcall:{i0}:plain"+minute).Val() != 1 {
			t.Fatalf("packed before the bucket closed: %v", packed)
		}
		manual.Advance(time.Second)
		testkit.Must(t, rig.Compactor(rdb, manual.Now).Pack(ctx))
		if plain := redistest.Keys(t, rdb, "*:plain:m*"); len(plain) > 0 {
			t.Errorf("still plain: %v", plain)
		}
		if len(redistest.Keys(t, rdb, "*:plain:h*")) == 0 {
			t.Error("the open hour was packed")
		}
		if after := rdb.TTL(ctx, "rollcall:{i0}:packed"+minute).Val(); (after - ttl).Abs() > 10*time.Second {
			t.Errorf("TTL went from %v to %v", ttl, after)
		}
		rig.WantUsers(t, agg, aggregator.Last(5*time.Minute), want...)
	})
}

func TestAnotherProcessFinishesWhatAKilledPackerLeft(t *testing.T) {
	t.Parallel()
	redistest.Slow(t)
	s := redistest.Real(t)
	rdb := s.Client()
	manual, clock := clockAt(t, "2026-03-20T10:00:10Z")
	writer, want := rig.Start(t, rdb, clock), testkit.Spaced(0, 701, 3000)
	testkit.Must(t, writer.MarkBatchSync(ctx, aggregator.Marks{IDs: want}))
	writer.Kill()

	manual.Advance(80 * time.Second)
	doomed := s.Client()
	redistest.Intercept(doomed).Set(func(commands []redis.Cmder, send func() error) error {
		if foldsPages(commands) {
			return redistest.Cut(commands)
		}
		return send()
	})
	testkit.WantError(t, rig.Compactor(doomed, manual.Now).Pack(ctx), aggregator.ErrUnavailable)

	manual.Advance(30 * time.Second) // a minute after the bucket's end
	survivor := rig.Start(t, s.Client(), clock)
	rig.WantUsers(t, survivor, aggregator.Last(5*time.Minute), want...)
	redistest.Eventually(t, time.Minute, func() error {
		if plain := redistest.Keys(t, rdb, "*:plain:m*"); len(plain) > 0 {
			return fmt.Errorf("still plain: %v", plain)
		}
		return nil
	})
	rig.WantUsers(t, survivor, aggregator.Last(5*time.Minute), want...)
}

func TestAWriteBetweenAPackersReadAndFoldSurvives(t *testing.T) {
	t.Parallel()
	for name, lag := range map[string]time.Duration{"to the plain key": 0, "to the packed key": 2 * time.Minute} {
		t.Run(name, func(t *testing.T) {
			s := redistest.Real(t)
			manual, clock := clockAt(t, "2026-03-20T10:00:10Z")
			agg, marked := rig.Start(t, s.Client(), clock), manual.Now()
			testkit.Must(t, agg.MarkBatchSync(ctx, aggregator.Marks{IDs: []string{"1"}}))
			manual.Advance(lag)

			rdb := s.Client()
			var once sync.Once
			redistest.Intercept(rdb).Set(func(commands []redis.Cmder, send func() error) error {
				if foldsPages(commands) {
					once.Do(func() {
						if err := agg.MarkBatchSync(ctx, aggregator.Marks{At: marked, IDs: []string{"2"}}); err != nil {
							t.Error(err)
						}
					})
				}
				return send()
			})
			testkit.Must(t, rig.Compactor(rdb, func() time.Time { return marked.Add(2 * time.Minute) }).Pack(ctx))
			if plain := redistest.Keys(t, rdb, "*:plain:m*"); len(plain) > 0 {
				t.Errorf("still plain: %v", plain)
			}
			rig.WantUsers(t, agg, aggregator.Between(marked, marked.Add(time.Second)), "1", "2")
		})
	}
}

func TestPackingMarkingLateAndQueryingAllAtOnce(t *testing.T) {
	redistest.Slow(t)
	t.Parallel()
	s := redistest.Real(t)
	marked, window := at(t, "2026-03-20T10:00:10Z"), aggregator.Between(at(t, "2026-03-20T10:00:00Z"), at(t, "2026-03-20T10:01:00Z"))
	_, slow := clockAt(t, "2026-03-20T10:00:10Z") // still writes the minute plain
	_, late := clockAt(t, "2026-03-20T10:05:00Z")
	writers := []*rig.Process{rig.Start(t, s.Client(), slow), rig.Start(t, s.Client(), late)}

	const rounds = 120
	var delivered atomic.Int64
	var background, marking sync.WaitGroup
	running, stop := context.WithCancel(ctx)
	for range 2 {
		var ticks atomic.Int64 // each look at the clock outlasts a lease
		p := rig.Compactor(s.Client(), func() time.Time { return marked.Add(time.Duration(ticks.Add(1)) * time.Minute) })
		folder, reader := rig.Compactor(s.Client(), func() time.Time { return marked }), rig.Start(t, s.Client(), late)
		background.Go(func() {
			for running.Err() == nil {
				if err := errors.Join(p.Pack(ctx), folder.FoldAll(ctx)); err != nil {
					t.Error(err)
				}
			}
		})
		background.Go(func() {
			for running.Err() == nil {
				floor := int(delivered.Load())
				if count, err := reader.Count(ctx, window); err != nil || count.Users < floor {
					t.Errorf("count = %d, %v after %d were delivered", count.Users, err, floor)
				}
			}
		})
	}
	for w, writer := range writers {
		marking.Go(func() {
			for i := range rounds {
				if err := writer.MarkBatchSync(ctx, aggregator.Marks{At: marked, IDs: []string{strconv.Itoa(2*i + w)}}); err != nil {
					t.Error(err)
				}
				delivered.Add(1)
			}
		})
	}
	marking.Wait()
	stop()
	background.Wait()
	rig.WantUsers(t, rig.Start(t, s.Client(), late), window, testkit.Numbers(0, 2*rounds)...)
}
