package aggregator_test

import (
	"errors"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
	"github.com/rollcall/rollcall/internal/testkit/rig"
)

const registryKey = "rollcall:{meta}:pages:"

func TestALostRegistryIsRebuilt(t *testing.T) {
	t.Parallel()
	redistest.Slow(t)
	for name, test := range map[string]struct {
		damage  []any // a command, without its key
		restart bool
		events  []string
	}{
		"deleted":                     {[]any{"DEL"}, false, []string{"active", "review"}},
		"deleted, and a restart":      {[]any{"DEL"}, true, []string{"active", "review"}},
		"an entry spoilt":             {[]any{"HSET", "i0:0", "oops"}, true, []string{"active", "review"}},
		"the sheets' entry spoilt":    {[]any{"HSET", "sheets", "oops"}, true, []string{"active", "review"}},
		"a foreign entry":             {[]any{"HSET", "oops", "1 2"}, true, []string{"review"}},
		"an entry narrowed":           {[]any{"HSET", "i0:0", "20260320 20260320"}, false, []string{"active", "review"}},
		"an entry gone":               {[]any{"HDEL", "i2:2"}, false, []string{"review"}},
		"an entry gone and a restart": {[]any{"HDEL", "i2:2"}, true, []string{"active"}},
	} {
		for _, event := range test.events {
			t.Run(name+"/"+event, func(t *testing.T) {
				redistest.Each(t, func(t *testing.T, s *redistest.Server) {
					manual, clock := clockAt(t, "2026-03-20T10:30:10Z")
					open := func() *rig.Process {
						return rig.Start(t, s.Client(), clock, aggregator.WithKeep(aggregator.Keep{Days: 20 * day}))
					}
					agg, old := open(), manual.Now().Add(-10*day)
					testkit.Must(t, agg.MarkBatchSync(ctx, aggregator.Marks{Event: event, At: old, IDs: []string{"1", "2", "2000000", "ann"}},
						aggregator.Marks{Event: event, IDs: []string{"3"}}))
					foldNow(t, s.Client(), manual.Now)
					s.Do(slices.Insert(slices.Clone(test.damage), 1, any(registryKey+event))...)
					if test.restart {
						agg.Kill()
						agg = open()
					}

					testkit.Must(t, agg.MarkBatchSync(ctx, aggregator.Marks{Event: event, IDs: []string{"4"}}))
					rig.WantUsers(t, agg.In(event), allKept, "1", "2", "3", "4", "2000000", "ann")
					testkit.Must(t, agg.Forget(ctx, "1"))
					testkit.Must(t, agg.MarkBatchSync(ctx, aggregator.Marks{Event: event, At: old, IDs: []string{"5"}}))
					later := open().In(event)
					rig.WantUsers(t, later, allKept, "2", "3", "4", "5", "2000000", "ann")
					if codes := rig.Warnings(t, later, allKept); len(codes) > 0 {
						t.Errorf("warnings = %q, though nothing is missing", codes)
					}
				})
			})
		}
	}
}

func TestAnEraseHoldsWhateverTheRegistryHasLost(t *testing.T) {
	redistest.Slow(t)
	t.Parallel()
	for _, key := range []string{registryKey + "active", registryKey + "review", "rollcall:{meta}:events"} {
		t.Run(key, func(t *testing.T) {
			redistest.Each(t, func(t *testing.T, s *redistest.Server) {
				old, keep := time.Now().Add(-10*day), aggregator.WithKeep(aggregator.Keep{Days: 20 * day})
				marks := func(ids ...string) []aggregator.Marks {
					return []aggregator.Marks{{At: old, IDs: ids}, {Event: "review", At: old, IDs: ids}}
				}
				first := rig.Start(t, s.Client(), keep)
				testkit.Must(t, first.MarkBatchSync(ctx, marks("1", "ann")...))
				first.Kill()
				s.Do("DEL", key)

				agg := rig.Start(t, s.Client())
				testkit.Must(t, errors.Join(agg.Forget(ctx, "1"), agg.Forget(ctx, "ann"), agg.MarkBatchSync(ctx, marks("2")...)))
				rig.WantUsers(t, agg, allKept, "2")
				rig.WantUsers(t, agg.In("review"), allKept, "2")
				if events := testkit.Get(agg.Events(ctx))(t); !slices.Equal(events, []string{"active", "review"}) {
					t.Errorf("events = %q", events)
				}
			})
		})
	}
}

func TestPruningKeepsTheSignsOfALoss(t *testing.T) {
	t.Parallel()
	rdb := redistest.Real(t).Client()
	first := rig.Start(t, rdb)
	testkit.Must(t, first.MarkBatchSync(ctx, aggregator.Marks{Event: "review", IDs: []string{"1"}}))
	first.Kill()
	testkit.Must(t, rdb.Del(ctx, registryKey+"review").Err())
	testkit.Must(t, rig.Compactor(rdb, time.Now).Prune(ctx))
	testkit.Must(t, rig.Store(rdb, time.Now).RepairRegistry(ctx))
	if entries := rdb.HKeys(ctx, registryKey+"review").Val(); !slices.Equal(entries, []string{"sheets"}) {
		t.Errorf("without any query, the registry has %q", entries)
	}
}

func TestAdviceNamesOnlyTheBadKeyAndFollowingItIsSafe(t *testing.T) {
	t.Parallel()
	redistest.Slow(t)
	lane := "{" + bitpage.LaneOf("ann").String() + "}:"
	page := "sheet:d20260310:0:" + strconv.Itoa(int(bitpage.SlotOf("active")))
	for key, stillRight := range map[string]bool{
		"{meta}:pages:active": true,
		"{meta}:events":       true,
		"{meta}:state":        true,
		"{i0}:state":          true,
		"{i0}:" + page:        false,
		lane + page:           false,
		lane + "names":        false,
		lane + "ordinals":     true,
		lane + "state":        false,
	} {
		t.Run(key, func(t *testing.T) {
			redistest.Each(t, func(t *testing.T, s *redistest.Server) {
				if key == "{i0}:state" {
					s.Breaks(redistest.WholeJournal) // whose head goes with the state
				}
				manual, clock := clockAt(t, "2026-03-20T10:30:10Z")
				first, key := rig.Start(t, s.Client(), clock), "rollcall:"+key
				testkit.Must(t, first.MarkBatchSync(ctx, aggregator.Marks{At: manual.Now().Add(-10 * day), IDs: []string{"1", "ann"}}))
				first.Kill()
				foldNow(t, s.Client(), manual.Now)
				s.Do("DEL", key)
				s.Do("RPUSH", key, "oops")

				second := rig.Start(t, s.Client(), clock)
				_, err := second.List(ctx, allKept, aggregator.Paging{})
				if strings.HasSuffix(key, "ordinals") { // which only a question about a name needs
					_, err = second.IsActive(ctx, allKept, "ann")
				}
				second.Kill()
				testkit.WantError(t, err, aggregator.ErrUnavailable, strconv.Quote(key), "delete it")
				if named := strings.Count(err.Error(), "rollcall:{"); named != 1 {
					t.Errorf("%q names %d keys", err, named)
				}
				doomed := []string{key}
				if strings.Contains(err.Error(), "together with all keys") {
					doomed = redistest.Keys(t, s.Client(), "rollcall:"+lane+"*")
				}
				testkit.Must(t, s.Client().Del(ctx, doomed...).Err())

				third := rig.Start(t, s.Client(), clock)
				if stillRight {
					if !testkit.Get(third.IsActive(ctx, allKept, "ann"))(t) {
						t.Error("ann is not found by her name")
					}
					rig.WantUsers(t, third, allKept, "1", "ann")
				} else if codes := rig.Warnings(t, third, allKept); !slices.Contains(codes, "data_lost") {
					t.Errorf("a user is missing, and the warnings are %q", codes)
				}
			})
		})
	}
}

func TestTheDefaultEventPointsToThoseWithMarks(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		agg := rig.Start(t, s.Client())
		wantNamed := func(q *rig.Process, names string) {
			t.Helper()
			for _, warnings := range [][]aggregator.Warning{testkit.Get(q.Count(ctx, twoHours))(t).Warnings, testkit.Get(q.LastSeen(ctx, allKept, []string{"1"}))(t).Warnings} {
				if (names == "") != (len(warnings) == 0) || (names != "" && (warnings[0].Code != "unknown_event" || !strings.Contains(warnings[0].Message, ": "+names+";"))) {
					t.Errorf("warnings = %q, want the events %q", warnings, names)
				}
			}
		}
		wantNamed(agg, "")
		testkit.Must(t, agg.MarkBatch(aggregator.Marks{Event: "review", IDs: []string{"1"}}))
		wantNamed(agg, "review")
		for _, event := range strings.Fields("a b c d e") {
			testkit.Must(t, agg.MarkBatchSync(ctx, aggregator.Marks{Event: event, IDs: []string{"1"}}))
		}
		wantNamed(rig.Start(t, s.Client()), "a, b, c, d, e, and others")
		testkit.Must(t, agg.MarkAt(2, time.Now().Add(-day)))
		wantNamed(agg, "")
		testkit.Must(t, agg.Flush(ctx))
		wantNamed(agg, "")
	})
}

func TestALostListOfEventsIsFoundWhoeverWroteIt(t *testing.T) {
	t.Parallel()
	const meta, list = "rollcall:{meta}:state", "rollcall:{meta}:events"
	for name, damage := range map[string][][]any{
		"this release":                     {{"DEL", list}},
		"made by fd3c02a":                  {{"HSET", meta, "epoch", "old"}, {"DEL", list}},
		"with the event's key, but marked": {{"DEL", list, registryKey + "review"}},
	} {
		t.Run(name, func(t *testing.T) {
			s, old := redistest.Real(t), time.Now().Add(-10*day)
			first := rig.Start(t, s.Client())
			testkit.Must(t, first.MarkBatchSync(ctx, aggregator.Marks{Event: "review", At: old, IDs: []string{"1"}}))
			s.Do("HSET", meta, "unused:events", 1) // as fd3c02a leaves it, when it adds the first event
			testkit.Get(first.Events(ctx))(t)
			first.Kill()
			for _, command := range damage {
				s.Do(command...)
			}
			agg := rig.Start(t, s.Client())
			if strings.HasSuffix(name, "marked") {
				testkit.Must(t, agg.MarkBatchSync(ctx, aggregator.Marks{Event: "review", IDs: []string{"1"}}))
			}
			if events := testkit.Get(agg.Events(ctx))(t); !slices.Equal(events, []string{"active", "review"}) {
				t.Errorf("events = %q", events)
			}
			rig.WantUsers(t, agg.In("review"), aggregator.Period(old.UTC().Format(time.DateOnly)), "1")
		})
	}
}

func TestAnEraseOutlivesItsLanesState(t *testing.T) {
	t.Parallel()
	s := redistest.Real(t)
	rdb, restore := cutOff(s)
	paused := rig.Start(t, rdb)
	paused.MarkAll(aggregator.DefaultEvent, "42", "43")
	testkit.Must(t, rig.Start(t, s.Client()).Forget(ctx, "42"))
	s.Do("DEL", "rollcall:{i0}:state")
	restore.Clear()
	testkit.Must(t, paused.Flush(ctx))
	rig.WantUsers(t, rig.Start(t, s.Client()), twoHours, "43")
}
