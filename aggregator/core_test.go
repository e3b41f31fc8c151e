package aggregator_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
	"github.com/rollcall/rollcall/internal/testkit/rig"
)

func TestLastTwoHoursBeforeAndAfterAFlush(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		agg, now := rig.Start(t, s.Client()), time.Now()
		testkit.Must(t, agg.MarkAt(7, now.Add(-30*time.Minute)))
		testkit.Must(t, agg.Mark(1000))
		testkit.Must(t, agg.Mark(5))
		testkit.Must(t, agg.MarkAt(5, now.Add(-time.Hour)))
		check := func(agg *rig.Process) {
			t.Helper()
			if ids := testkit.Get(rig.IDs(testkit.Get(agg.Active(ctx, twoHours))(t)))(t); !slices.Equal(ids, []string{"5", "7", "1000"}) {
				t.Fatalf("users = %v, want [5 7 1000]", ids)
			}
			rig.WantUsers(t, agg, aggregator.Window{}, "5", "1000")
		}
		check(agg)
		testkit.Must(t, agg.Flush(ctx))
		check(agg)
		check(rig.Start(t, s.Client()))
	})
}

func TestZeroIsAUser(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		agg := rig.Start(t, s.Client())
		testkit.Must(t, agg.Mark(0))
		testkit.Must(t, agg.MarkString("0"))
		testkit.Must(t, agg.Flush(ctx))
		rig.WantUsers(t, agg, twoHours, "0")
		if !testkit.Get(agg.IsActive(ctx, twoHours, "0"))(t) || testkit.Get(agg.IsActive(ctx, twoHours, "1"))(t) {
			t.Error("0 should be active and 1 not")
		}
	})
}

func TestAWeekCountsEachUserOnce(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		_, clock := clockAt(t, "2026-03-20T10:00:00Z")
		agg := rig.Start(t, s.Client(), clock)
		for d := range 7 {
			testkit.Must(t, agg.MarkBatch(aggregator.Marks{At: at(t, "2026-03-02T08:00:00Z").AddDate(0, 0, d), IDs: []string{"1", "2"}}))
		}
		testkit.Must(t, agg.Flush(ctx))
		rig.WantUsers(t, agg, aggregator.Period("2026-W10"), "1", "2")
		rig.WantUsers(t, agg, aggregator.Period("2026-03"), "1", "2")
		rig.WantUsers(t, agg, aggregator.Period("2026-W11"))
	})
}

func TestARecreatedKeyHasATTLInEveryEncoding(t *testing.T) {
	t.Parallel()
	for name, ids := range map[string][]string{"bits": {"2"}, "dense": testkit.Spaced(2, 3, 5000), "packed or in a sheet": {"900000"}} {
		t.Run(name, func(t *testing.T) {
			rdb := redistest.Real(t).Client()
			manual, clock := clockAt(t, "2026-03-20T10:00:10Z")
			agg := rig.Start(t, rdb, clock)
			testkit.Must(t, agg.Mark(1))
			testkit.Must(t, agg.Flush(ctx))
			testkit.Must(t, rdb.Del(ctx, "rollcall:{i0}:plain:m20260320T1000:0:active").Err())
			agg.MarkAll(aggregator.DefaultEvent, ids...)
			testkit.Must(t, agg.Flush(ctx))
			foldNow(t, rdb, manual.Now)

			minutes := redistest.Keys(t, rdb, "*:m20260320T1000:*")
			if len(minutes) != 1 {
				t.Fatalf("minute keys = %v, want one", minutes)
			}
			if ttl, want := rdb.TTL(ctx, minutes[0]).Val(), 50*time.Second+2*time.Hour+10*time.Minute; (ttl - want).Abs() > 3*time.Second {
				t.Errorf("TTL = %v, want %v", ttl, want)
			}

			rig.WantUsers(t, agg, aggregator.Period("today"), append(ids, "1")...)
		})
	}
}

func TestQueriesLeaveNoKeyAndNeverScan(t *testing.T) {
	t.Parallel()
	redistest.Slow(t)
	s := redistest.Real(t)
	rdb, admin := s.Client(), s.Client()
	hook, agg := redistest.Intercept(rdb), rig.Start(t, rdb)
	agg.MarkAll(aggregator.DefaultEvent, testkit.Spaced(0, 7919, 2000)...)
	testkit.Must(t, agg.Flush(ctx))
	foldNow(t, admin, time.Now) // or else a background task would make keys meanwhile
	before := redistest.Keys(t, admin, "*")
	testkit.Must(t, admin.ConfigResetStat(ctx).Err())

	for i := range 100 {
		queryCtx, cancel := context.WithCancel(ctx)
		if i == 50 {
			hook.Set(func(commands []redis.Cmder, send func() error) error {
				if !readsUsers(commands) {
					return send()
				}
				cancel()
				return send()
			})
		}
		count, err := agg.Count(queryCtx, twoHours)
		hook.Clear()
		if i == 50 {
			testkit.WantError(t, err, context.Canceled)
		} else if err != nil || count.Users != 2000 {
			t.Fatalf("query %d = %d, %v", i, count.Users, err)
		}
		cancel()
	}
	if stats := admin.Info(ctx, "commandstats").Val(); strings.Contains(stats, "cmdstat_keys") || strings.Contains(stats, "scan:") {
		t.Errorf("a query scanned: %s", stats)
	}
	if after := redistest.Keys(t, admin, "*"); !slices.Equal(before, after) {
		t.Errorf("keys went from %v to %v", before, after)
	}
}

func TestCloseDeliversAndThenRefuses(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		rdb := s.Client()
		agg := rig.Start(t, rdb)
		testkit.Must(t, agg.Mark(1))
		testkit.Must(t, agg.Close(ctx))
		testkit.Must(t, agg.Close(ctx))
		testkit.WantError(t, agg.Mark(1), aggregator.ErrClosed)
		_, err := agg.Count(ctx, twoHours)
		testkit.WantError(t, err, aggregator.ErrClosed)
		rig.WantUsers(t, rig.Start(t, rdb), twoHours, "1")
	})
}

func TestMarksOutsideWhatIsKeptAreRefused(t *testing.T) {
	t.Parallel()
	manual, clock := clockAt(t, "2026-03-20T10:00:00Z")
	agg, now := rig.Start(t, redistest.Mini(t).Client(), clock), manual.Now()
	testkit.Get(agg.Settings(ctx))(t)
	testkit.WantError(t, agg.MarkAt(1, now.AddDate(1, 0, 0)), aggregator.ErrInFuture, "2027-03-20")
	testkit.WantError(t, agg.MarkAt(1, now.Add(5*time.Minute+time.Second)), aggregator.ErrInFuture)
	testkit.WantError(t, agg.MarkAt(1, at(t, "2025-02-12T23:59:59Z")), aggregator.ErrTooOld, "--keep-days", "2025-02-13")
	testkit.WantError(t, agg.MarkAt(1, time.Time{}), aggregator.ErrTooOld)
	testkit.WantError(t, agg.MarkBatch(aggregator.Marks{IDs: []string{"1"}}, aggregator.Marks{IDs: []string{"2", ""}}), aggregator.ErrBadID)
	testkit.Must(t, agg.MarkAt(3, now.Add(5*time.Minute)))
	testkit.Must(t, agg.MarkAt(4, at(t, "2025-02-13T00:00:00Z")))
	testkit.Must(t, agg.Flush(ctx))

	rig.WantUsers(t, agg, aggregator.Last(time.Second), "3")
	rig.WantUsers(t, agg, allKept, "3", "4")
	if refused, want := agg.Stats().Refused, (aggregator.Refused{InFuture: 2, TooOld: 2, BadID: 3}); refused != want {
		t.Errorf("refused = %+v, want %+v", refused, want)
	}
}

func TestAMarkFoundTooOldOnlyAtTheFlushIsReported(t *testing.T) {
	t.Parallel()
	late := redistest.Mini(t).Client()
	gate := redistest.Intercept(late)
	gate.CutAll()
	agg := rig.Start(t, late)
	testkit.Must(t, agg.MarkAt(1, time.Now().AddDate(-3, 0, 0)))
	testkit.Must(t, agg.Mark(2))
	gate.Clear()

	testkit.WantError(t, agg.Flush(ctx), aggregator.ErrTooOld, "--keep-days")
	if stats := agg.Stats(); stats.Refused.TooOld != 1 || stats.PendingMarks != 0 {
		t.Errorf("stats = %+v, want one mark too old and none pending", stats)
	}
	rig.WantUsers(t, agg, allKept, "2")
}

func TestAKilledProcessIsOfflineButCountsToday(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		manual, clock := clockAt(t, "2026-03-20T10:00:00Z")
		a := rig.Start(t, s.Client(), clock)
		testkit.Must(t, a.Mark(1))
		testkit.Must(t, a.Flush(ctx))
		a.Kill()
		manual.Advance(6 * time.Minute)
		b := rig.Start(t, s.Client(), clock)
		rig.WantUsers(t, b, aggregator.Last(5*time.Minute))
		rig.WantUsers(t, b, aggregator.Period("today"), "1")
	})
}

func TestEachEncodingIsUsedAndGivesTheSameAnswers(t *testing.T) {
	t.Parallel()
	for _, test := range []struct {
		name, command string
		serverArgs    []string
		ids           []string
	}{
		{"few users", "bitfield", nil, testkit.Spaced(0, 9, 10)},
		{"a server without BITFIELD", "setbit", []string{"--rename-command", "BITFIELD", ""}, testkit.Spaced(0, 9, 10)},
		{"many users", "bitop", nil, testkit.Spaced(0, 197, 10_000)},
	} {
		t.Run(test.name, func(t *testing.T) {
			s := redistest.Real(t, test.serverArgs...)
			rdb := s.Client()
			a, b := rig.Start(t, rdb), rig.Start(t, s.Client())
			a.MarkAll(aggregator.DefaultEvent, test.ids...)
			b.MarkAll(aggregator.DefaultEvent, "1", "2")
			testkit.Must(t, b.Flush(ctx))
			testkit.Must(t, a.Flush(ctx))
			rig.WantUsers(t, rig.Start(t, s.Client()), twoHours, append(test.ids, "1", "2")...)
			if stats := rdb.Info(ctx, "commandstats").Val(); !strings.Contains(stats, "cmdstat_"+test.command+":") {
				t.Errorf("%s was not used: %s", test.command, stats)
			}
			if scratch := redistest.Keys(t, rdb, "*scratch*"); len(scratch) > 0 {
				t.Errorf("left behind: %v", scratch)
			}
		})
	}
}

func TestSettingsAreAdoptedOrRefused(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		rdb := s.Client()
		testkit.Get(rig.Start(t, rdb, zone(t, "Asia/Kathmandu"), aggregator.WithKeep(aggregator.Keep{Days: 3 * day})).Settings(ctx))(t)

		adopted := testkit.Get(rig.Start(t, rdb).Settings(ctx))(t)
		if want := (aggregator.Keep{Minutes: 2 * time.Hour, Hours: 3 * day, Days: 3 * day}); adopted.Zone.String() != "Asia/Kathmandu" || adopted.Keep != want {
			t.Errorf("adopted %v", adopted)
		}
		other := rig.Start(t, rdb, zone(t, "UTC"), aggregator.WithKeep(aggregator.Keep{Days: 30 * day}))
		testkit.Must(t, other.Mark(1))
		testkit.WantError(t, other.Flush(ctx), aggregator.ErrConflict, "UTC", "Asia/Kathmandu", "30d", "3d")
		testkit.WantError(t, other.Close(ctx), aggregator.ErrConflict, "1 marks")

		testkit.Must(t, rdb.HSet(ctx, "rollcall:{meta}:state", "format", "9").Err())
		_, err := rig.Start(t, rdb).Count(ctx, twoHours)
		testkit.WantError(t, err, aggregator.ErrConflict, `"9"`, `"1"`)
	})
}

func TestBadOptionsAreRefusedByName(t *testing.T) {
	t.Parallel()
	rdb := redistest.Mini(t).Client()
	for word, option := range map[string]aggregator.Option{
		"a{b}":             aggregator.WithPrefix("a{b}"),
		"--prefix":         aggregator.WithPrefix(""),
		"Local":            aggregator.WithZone(time.Local),
		"Nowhere":          aggregator.WithZone(time.FixedZone("Nowhere", 3600)),
		"UTC+08:00":        aggregator.WithZone(time.FixedZone("UTC", 8*3600)),
		"UTC+02:00":        aggregator.WithZone(time.FixedZone("CET", 3600)),
		"--flush-interval": aggregator.WithFlushInterval(0),
		"--max-buffer":     aggregator.WithMaxBuffer(-1),
		"--keep-hours":     aggregator.WithKeep(aggregator.Keep{Minutes: day, Hours: time.Hour}),
		"--keep-minutes":   aggregator.WithKeep(aggregator.Keep{Minutes: -time.Hour}),
		"--zone":           aggregator.WithBridge("active_users", ""),
	} {
		_, err := aggregator.New(rdb, option)
		testkit.WantError(t, err, aggregator.ErrBadRequest, word)
	}
}

func TestPrefixesAreSeparateNamespaces(t *testing.T) {
	t.Parallel()
	rdb := redistest.Mini(t).Client()
	a, b := rig.Start(t, rdb, aggregator.WithPrefix("app")), rig.Start(t, rdb, aggregator.WithPrefix("app:b"))
	testkit.Must(t, a.MarkBatchSync(ctx, aggregator.Marks{IDs: []string{"1"}}))
	testkit.Must(t, b.MarkBatchSync(ctx, aggregator.Marks{IDs: []string{"2"}}))
	rig.WantUsers(t, a, twoHours, "1")
	rig.WantUsers(t, b, twoHours, "2")
}

type accountID uint16

type label struct{ text string }

func (l *label) String() string { return l.text }

type panicky struct{}

func (panicky) String() string { panic("no text") }

func TestMarkValueTakesIntegersAndTextOnly(t *testing.T) {
	t.Parallel()
	agg := rig.Start(t, redistest.Mini(t).Client())
	for _, id := range []any{1, int8(-2), uint64(1<<64 - 1), accountID(4), "five", &label{"six"}} {
		testkit.Must(t, agg.MarkValue(id))
	}
	for _, id := range []any{7.0, nil, true, (*label)(nil), panicky{}, []byte("8")} {
		testkit.WantError(t, agg.MarkValue(id), aggregator.ErrBadID, fmt.Sprintf("%T", id))
	}
	rig.WantUsers(t, agg, twoHours, "1", "-2", "18446744073709551615", "4", "five", "six")
}

func TestMarksAreVisibleAtEveryStageOfAFlush(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		rdb := s.Client()
		hook, agg, other := redistest.Intercept(rdb), rig.Start(t, rdb), rig.Start(t, s.Client())
		want := []string{"1", "5000000", "ann"}
		agg.MarkAll(aggregator.DefaultEvent, want...)

		// The flush stops before and after each round trip that writes.
		stops, resume, over := make(chan struct{}), make(chan struct{}), make(chan struct{})
		stop := func() {
			select {
			case stops <- struct{}{}:
				<-resume
			case <-over: // a background task's round trip can come as the flush ends
			}
		}
		hook.Set(func(commands []redis.Cmder, send func() error) error {
			if redistest.Touches(commands, "}:erased") || !redistest.Touches(commands, "}:receipt:") {
				return send()
			}
			stop()
			defer stop()
			return send()
		})
		flushed := make(chan error)
		go func() { flushed <- agg.Flush(ctx) }()
		for stage := 0; ; stage++ {
			select {
			case <-stops:
				want = append(want, fmt.Sprint(100+stage))
				agg.MarkAll(aggregator.DefaultEvent, want[len(want)-1])
				rig.WantUsers(t, agg, twoHours, want...)
				resume <- struct{}{}
				continue
			case err := <-flushed:
				close(over)
				testkit.Must(t, err)
			}
			if stage < 6 {
				t.Fatalf("the flush had %d stages, want those of the dictionary, the registry and the pages", stage)
			}
			break
		}
		hook.Clear()
		rig.WantUsers(t, agg, twoHours, want...)
		rig.WantUsers(t, other, twoHours, want[:3]...)
	})
}

func TestAFlushBetweenAQuerysReadsHidesNobodyAndDoublesNobody(t *testing.T) {
	redistest.Slow(t)
	t.Parallel()
	for _, test := range []struct {
		name, read string
		options    []aggregator.Option
	}{
		{"warm", "}:journal", nil},
		{"uncached", "}:plain:", []aggregator.Option{aggregator.WithCacheSize(1)}},
	} {
		t.Run(test.name, func(t *testing.T) {
			redistest.Each(t, func(t *testing.T, s *redistest.Server) {
				rdb := s.Client()
				hook, agg := redistest.Intercept(rdb), rig.Start(t, rdb, test.options...)
				want := []string{"0", "seed"}
				testkit.Must(t, agg.MarkBatchSync(ctx, aggregator.Marks{IDs: want}))
				for _, part := range []string{"}:pages:", "}:ordinals", test.read} {
					for _, after := range []bool{false, true} {
						want = append(want, fmt.Sprint(len(want)), fmt.Sprint("name", len(want)))
						agg.MarkAll(aggregator.DefaultEvent, want...)
						var once sync.Once
						hook.Set(func(commands []redis.Cmder, send func() error) (err error) {
							if !redistest.Touches(commands, part) {
								return send()
							}
							if after {
								err = send()
							}
							once.Do(func() {
								hook.Clear()
								if err := agg.Flush(ctx); err != nil {
									t.Error(err)
								}
							})
							if !after {
								err = send()
							}
							return err
						})
						rig.WantUsers(t, agg, twoHours, want...)
						if agg.Stats().PendingMarks != 0 {
							t.Fatalf("no flush happened at %s", part)
						}
					}
				}
			})
		})
	}
}

func TestABackFillAfterAPruneIsFound(t *testing.T) {
	t.Parallel()
	rdb := redistest.Real(t).Client()
	manual, clock := clockAt(t, "2020-03-20T10:00:00Z")
	agg := rig.Start(t, rdb, clock, aggregator.WithKeep(aggregator.Keep{Days: 3 * day}))
	testkit.Must(t, agg.MarkBatchSync(ctx, aggregator.Marks{IDs: []string{"1"}}, aggregator.Marks{Event: "gone", IDs: []string{"1"}}))
	manual.Advance(4 * day)
	testkit.Must(t, rig.Compactor(rdb, manual.Now).Prune(ctx))
	if kept := redistest.Keys(t, rdb, "*:pages:*"); len(kept) != 2 {
		t.Fatalf("pruned too early: %v", kept)
	}
	manual.Advance(day)
	testkit.Must(t, rig.Compactor(rdb, manual.Now).Prune(ctx))
	if left := slices.Concat(redistest.Keys(t, rdb, "*:pages:*"), redistest.Keys(t, rdb, "*:events")); len(left) > 0 {
		t.Fatalf("not pruned: %v", left)
	}
	testkit.Must(t, agg.MarkBatchSync(ctx, aggregator.Marks{IDs: []string{"2"}}))
	testkit.Must(t, agg.MarkBatchSync(ctx, aggregator.Marks{At: manual.Now().Add(-day), IDs: []string{"3"}}))
	rig.WantUsers(t, agg, aggregator.Period("yesterday"), "3")
}

func TestMarkBatchSyncAsksRedisEvenForARepeat(t *testing.T) {
	t.Parallel()
	s := redistest.Real(t)
	agg := rig.Start(t, s.Client())
	testkit.Must(t, agg.Mark(1))
	testkit.Must(t, agg.Flush(ctx))
	testkit.Must(t, s.Client().FlushAll(ctx).Err())
	testkit.Must(t, agg.MarkBatchSync(ctx, aggregator.Marks{IDs: []string{"1"}}))
	rig.WantUsers(t, rig.Start(t, s.Client()), twoHours, "1")
}
