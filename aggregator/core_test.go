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
	"github.com/rollcall/rollcall/internal/testkit/redistest"
)

func TestLastTwoHoursBeforeAndAfterAFlush(t *testing.T) {
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		agg, now := start(t, s.Client()), time.Now()
		must(t, agg.MarkAt(7, now.Add(-30*time.Minute)))
		must(t, agg.Mark(1000))
		must(t, agg.Mark(5))
		must(t, agg.MarkAt(5, now.Add(-time.Hour)))
		check := func(agg *aggregator.Aggregator) {
			t.Helper()
			if ids := got(idsOf(got(agg.Active(ctx, twoHours))(t)))(t); !slices.Equal(ids, []string{"5", "7", "1000"}) {
				t.Fatalf("users = %v, want [5 7 1000]", ids)
			}
			wantUsers(t, agg, aggregator.Window{}, "5", "1000")
		}
		check(agg)
		must(t, agg.Flush(ctx))
		check(agg)
		check(start(t, s.Client()))
	})
}

func TestZeroIsAUser(t *testing.T) {
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		agg := start(t, s.Client())
		must(t, agg.Mark(0))
		must(t, agg.MarkString("0"))
		must(t, agg.Flush(ctx))
		wantUsers(t, agg, twoHours, "0")
		if !got(agg.IsActive(ctx, twoHours, "0"))(t) || got(agg.IsActive(ctx, twoHours, "1"))(t) {
			t.Error("0 should be active and 1 not")
		}
	})
}

func TestAWeekCountsEachUserOnce(t *testing.T) {
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		_, clock := clockAt(t, "2026-03-20T10:00:00Z")
		agg := start(t, s.Client(), clock)
		for d := range 7 {
			must(t, agg.MarkBatch(aggregator.Marks{At: at(t, "2026-03-02T08:00:00Z").AddDate(0, 0, d), IDs: []string{"1", "2"}}))
		}
		must(t, agg.Flush(ctx))
		wantUsers(t, agg, aggregator.Period("2026-W10"), "1", "2")
		wantUsers(t, agg, aggregator.Period("2026-03"), "1", "2")
		wantUsers(t, agg, aggregator.Period("2026-W11"))
	})
}

func TestARecreatedKeyHasATTLInEveryEncoding(t *testing.T) {
	for name, ids := range map[string][]string{"bits": {"2"}, "dense": spaced(2, 3, 5000), "packed or in a sheet": {"900000"}} {
		t.Run(name, func(t *testing.T) {
			rdb := redistest.Real(t).Client()
			manual, clock := clockAt(t, "2026-03-20T10:00:10Z")
			agg := start(t, rdb, clock)
			must(t, agg.Mark(1))
			must(t, agg.Flush(ctx))
			must(t, rdb.Del(ctx, "rollcall:{i0}:plain:m20260320T1000:0:active").Err())
			markAll(t, agg, ids...)
			must(t, agg.Flush(ctx))
			foldNow(t, rdb, manual.Now)

			minutes := redisKeys(t, rdb, "*:m20260320T1000:*")
			if len(minutes) != 1 {
				t.Fatalf("minute keys = %v, want one", minutes)
			}
			if ttl, want := rdb.TTL(ctx, minutes[0]).Val(), 50*time.Second+2*time.Hour+10*time.Minute; (ttl - want).Abs() > 3*time.Second {
				t.Errorf("TTL = %v, want %v", ttl, want)
			}
			wantTTLsOnBuckets(t, rdb)
			wantUsers(t, agg, aggregator.Period("today"), append(ids, "1")...)
		})
	}
}

func TestQueriesLeaveNoKeyAndNeverScan(t *testing.T) {
	redistest.Slow(t)
	s := redistest.Real(t)
	rdb, admin := s.Client(), s.Client()
	hook, agg := intercept(rdb), start(t, rdb)
	markAll(t, agg, spaced(0, 7919, 2000)...)
	must(t, agg.Flush(ctx))
	foldNow(t, admin, time.Now) // or else the upkeep would make keys meanwhile
	before := redisKeys(t, admin, "*")
	must(t, admin.ConfigResetStat(ctx).Err())

	for i := range 100 {
		queryCtx, cancel := context.WithCancel(ctx)
		if i == 50 {
			hook.set(func(commands []redis.Cmder, send func() error) error {
				if !readsUsers(commands) {
					return send()
				}
				cancel()
				return send()
			})
		}
		count, err := agg.Count(queryCtx, twoHours)
		if hook.clear(); i == 50 {
			wantError(t, err, context.Canceled)
		} else if err != nil || count.Users != 2000 {
			t.Fatalf("query %d = %d, %v", i, count.Users, err)
		}
		cancel()
	}
	if stats := admin.Info(ctx, "commandstats").Val(); strings.Contains(stats, "cmdstat_keys") || strings.Contains(stats, "scan:") {
		t.Errorf("a query scanned: %s", stats)
	}
	if after := redisKeys(t, admin, "*"); !slices.Equal(before, after) {
		t.Errorf("keys went from %v to %v", before, after)
	}
}

func TestCloseDeliversAndThenRefuses(t *testing.T) {
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		rdb := s.Client()
		agg := start(t, rdb)
		must(t, agg.Mark(1))
		must(t, agg.Close(ctx))
		must(t, agg.Close(ctx))
		wantError(t, agg.Mark(1), aggregator.ErrClosed)
		_, err := agg.Count(ctx, twoHours)
		wantError(t, err, aggregator.ErrClosed)
		wantUsers(t, start(t, rdb), twoHours, "1")
	})
}

func TestMarksOutsideWhatIsKeptAreRefused(t *testing.T) {
	manual, clock := clockAt(t, "2026-03-20T10:00:00Z")
	agg, now := start(t, redistest.Mini(t).Client(), clock), manual.Now()
	got(agg.Settings(ctx))(t)
	wantError(t, agg.MarkAt(1, now.AddDate(1, 0, 0)), aggregator.ErrInFuture, "2027-03-20")
	wantError(t, agg.MarkAt(1, now.Add(5*time.Minute+time.Second)), aggregator.ErrInFuture)
	wantError(t, agg.MarkAt(1, at(t, "2025-02-12T23:59:59Z")), aggregator.ErrTooOld, "--keep-days", "2025-02-13")
	wantError(t, agg.MarkAt(1, time.Time{}), aggregator.ErrTooOld)
	wantError(t, agg.MarkBatch(aggregator.Marks{IDs: []string{"1"}}, aggregator.Marks{IDs: []string{"2", ""}}), aggregator.ErrBadID)
	must(t, agg.MarkAt(3, now.Add(5*time.Minute)))
	must(t, agg.MarkAt(4, at(t, "2025-02-13T00:00:00Z")))
	must(t, agg.Flush(ctx))

	wantUsers(t, agg, aggregator.Last(time.Second), "3")
	wantUsers(t, agg, allKept, "3", "4")
	if refused, want := agg.Stats().Refused, (aggregator.Refused{InFuture: 2, TooOld: 2, BadID: 3}); refused != want {
		t.Errorf("refused = %+v, want %+v", refused, want)
	}
}

func TestAMarkFoundTooOldOnlyAtTheFlushIsReported(t *testing.T) {
	late := redistest.Mini(t).Client()
	gate := intercept(late)
	gate.set(func(commands []redis.Cmder, _ func() error) error { return cut(commands) })
	agg := start(t, late)
	must(t, agg.MarkAt(1, time.Now().AddDate(-3, 0, 0)))
	must(t, agg.Mark(2))
	gate.clear()

	wantError(t, agg.Flush(ctx), aggregator.ErrTooOld, "--keep-days")
	if stats := agg.Stats(); stats.Refused.TooOld != 1 || stats.PendingMarks != 0 {
		t.Errorf("stats = %+v, want one mark too old and none pending", stats)
	}
	wantUsers(t, agg, allKept, "2")
}

func TestAKilledProcessIsOfflineButCountsToday(t *testing.T) {
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		manual, clock := clockAt(t, "2026-03-20T10:00:00Z")
		a := start(t, s.Client(), clock)
		must(t, a.Mark(1))
		must(t, a.Flush(ctx))
		kill(a)
		manual.Advance(6 * time.Minute)
		b := start(t, s.Client(), clock)
		wantUsers(t, b, aggregator.Last(5*time.Minute))
		wantUsers(t, b, aggregator.Period("today"), "1")
	})
}

func TestEachEncodingIsUsedAndGivesTheSameAnswers(t *testing.T) {
	for _, test := range []struct {
		name, command string
		serverArgs    []string
		ids           []string
	}{
		{"few users", "bitfield", nil, spaced(0, 9, 100)},
		{"a server without BITFIELD", "setbit", []string{"--rename-command", "BITFIELD", ""}, spaced(0, 9, 100)},
		{"many users", "bitop", nil, spaced(0, 197, 10_000)},
	} {
		t.Run(test.name, func(t *testing.T) {
			s := redistest.Real(t, test.serverArgs...)
			rdb := s.Client()
			a, b := start(t, rdb), start(t, s.Client())
			markAll(t, a, test.ids...)
			markAll(t, b, "1", "2")
			must(t, b.Flush(ctx))
			must(t, a.Flush(ctx))
			wantUsers(t, start(t, s.Client()), twoHours, append(test.ids, "1", "2")...)
			if stats := rdb.Info(ctx, "commandstats").Val(); !strings.Contains(stats, "cmdstat_"+test.command+":") {
				t.Errorf("%s was not used: %s", test.command, stats)
			}
			if scratch := redisKeys(t, rdb, "*scratch*"); len(scratch) > 0 {
				t.Errorf("left behind: %v", scratch)
			}
		})
	}
}

func TestSettingsAreAdoptedOrRefused(t *testing.T) {
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		rdb := s.Client()
		got(start(t, rdb, zone(t, "Asia/Kathmandu"), aggregator.WithKeep(aggregator.Keep{Days: 3 * day})).Settings(ctx))(t)

		adopted := got(start(t, rdb).Settings(ctx))(t)
		if want := (aggregator.Keep{Minutes: 2 * time.Hour, Hours: 3 * day, Days: 3 * day}); adopted.Zone.String() != "Asia/Kathmandu" || adopted.Keep != want {
			t.Errorf("adopted %v", adopted)
		}
		other := start(t, rdb, zone(t, "UTC"), aggregator.WithKeep(aggregator.Keep{Days: 30 * day}))
		must(t, other.Mark(1))
		wantError(t, other.Flush(ctx), aggregator.ErrConflict, "UTC", "Asia/Kathmandu", "30d", "3d")
		wantError(t, other.Close(ctx), aggregator.ErrConflict, "1 marks")

		must(t, rdb.HSet(ctx, "rollcall:{meta}:state", "format", "9").Err())
		_, err := start(t, rdb).Count(ctx, twoHours)
		wantError(t, err, aggregator.ErrConflict, `"9"`, `"1"`)
	})
}

func TestBadOptionsAreRefusedByName(t *testing.T) {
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
		wantError(t, err, aggregator.ErrBadRequest, word)
	}
}

func TestPrefixesAreSeparateNamespaces(t *testing.T) {
	rdb := redistest.Mini(t).Client()
	a, b := start(t, rdb, aggregator.WithPrefix("app")), start(t, rdb, aggregator.WithPrefix("app:b"))
	must(t, a.MarkBatchSync(ctx, aggregator.Marks{IDs: []string{"1"}}))
	must(t, b.MarkBatchSync(ctx, aggregator.Marks{IDs: []string{"2"}}))
	wantUsers(t, a, twoHours, "1")
	wantUsers(t, b, twoHours, "2")
}

type accountID uint16

type label struct{ text string }

func (l *label) String() string { return l.text }

type panicky struct{}

func (panicky) String() string { panic("no text") }

func TestMarkValueTakesIntegersAndTextOnly(t *testing.T) {
	agg := start(t, redistest.Mini(t).Client())
	for _, id := range []any{1, int8(-2), uint64(1<<64 - 1), accountID(4), "five", &label{"six"}} {
		must(t, agg.MarkValue(id))
	}
	for _, id := range []any{7.0, nil, true, (*label)(nil), panicky{}, []byte("8")} {
		wantError(t, agg.MarkValue(id), aggregator.ErrBadID, fmt.Sprintf("%T", id))
	}
	wantUsers(t, agg, twoHours, "1", "-2", "18446744073709551615", "4", "five", "six")
}

func TestMarksAreVisibleAtEveryStageOfAFlush(t *testing.T) {
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		rdb := s.Client()
		hook, agg, other := intercept(rdb), start(t, rdb), start(t, s.Client())
		want := []string{"1", "5000000", "ann"}
		markAll(t, agg, want...)

		// The flush stops before and after each round trip that writes.
		stops, resume, over := make(chan struct{}), make(chan struct{}), make(chan struct{})
		stop := func() {
			select {
			case stops <- struct{}{}:
				<-resume
			case <-over: // a chore's round trip can come as the flush ends
			}
		}
		hook.set(func(commands []redis.Cmder, send func() error) error {
			if touches(commands, "}:erased") || !touches(commands, "}:receipt:") {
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
				markAll(t, agg, want[len(want)-1])
				wantUsers(t, agg, twoHours, want...)
				resume <- struct{}{}
				continue
			case err := <-flushed:
				close(over)
				must(t, err)
			}
			if stage < 6 {
				t.Fatalf("the flush had %d stages, want those of the dictionary, the registry and the pages", stage)
			}
			break
		}
		hook.clear()
		wantUsers(t, agg, twoHours, want...)
		wantUsers(t, other, twoHours, want[:3]...)
	})
}

func TestAFlushBetweenAQuerysReadsHidesNobodyAndDoublesNobody(t *testing.T) {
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
				hook, agg := intercept(rdb), start(t, rdb, test.options...)
				want := []string{"0", "seed"}
				must(t, agg.MarkBatchSync(ctx, aggregator.Marks{IDs: want}))
				for _, part := range []string{"}:pages:", "}:ordinals", test.read} {
					for _, after := range []bool{false, true} {
						want = append(want, fmt.Sprint(len(want)), fmt.Sprint("name", len(want)))
						markAll(t, agg, want...)
						var once sync.Once
						hook.set(func(commands []redis.Cmder, send func() error) (err error) {
							if !touches(commands, part) {
								return send()
							}
							if after {
								err = send()
							}
							once.Do(func() {
								hook.clear()
								if err := agg.Flush(ctx); err != nil {
									t.Error(err)
								}
							})
							if !after {
								err = send()
							}
							return err
						})
						wantUsers(t, agg, twoHours, want...)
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
	rdb := redistest.Real(t).Client()
	manual, clock := clockAt(t, "2020-03-20T10:00:00Z")
	agg := start(t, rdb, clock, aggregator.WithKeep(aggregator.Keep{Days: 3 * day}))
	must(t, agg.MarkBatchSync(ctx, aggregator.Marks{IDs: []string{"1"}}, aggregator.Marks{Event: "gone", IDs: []string{"1"}}))
	manual.Advance(4 * day)
	must(t, packer(rdb, manual.Now).Prune(ctx))
	if kept := redisKeys(t, rdb, "*:pages:*"); len(kept) != 2 {
		t.Fatalf("pruned too early: %v", kept)
	}
	manual.Advance(day)
	must(t, packer(rdb, manual.Now).Prune(ctx))
	if left := slices.Concat(redisKeys(t, rdb, "*:pages:*"), redisKeys(t, rdb, "*:events")); len(left) > 0 {
		t.Fatalf("not pruned: %v", left)
	}
	must(t, agg.MarkBatchSync(ctx, aggregator.Marks{IDs: []string{"2"}}))
	must(t, agg.MarkBatchSync(ctx, aggregator.Marks{At: manual.Now().Add(-day), IDs: []string{"3"}}))
	wantUsers(t, agg, aggregator.Period("yesterday"), "3")
}

func TestMarkBatchSyncAsksRedisEvenForARepeat(t *testing.T) {
	s := redistest.Real(t)
	agg := start(t, s.Client())
	must(t, agg.Mark(1))
	must(t, agg.Flush(ctx))
	must(t, s.Client().FlushAll(ctx).Err())
	must(t, agg.MarkBatchSync(ctx, aggregator.Marks{IDs: []string{"1"}}))
	wantUsers(t, start(t, s.Client()), twoHours, "1")
}
