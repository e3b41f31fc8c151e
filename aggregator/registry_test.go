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
	"github.com/rollcall/rollcall/internal/testkit/redistest"
)

const registryKey = "rollcall:{meta}:pages:"

func warningsOf(t *testing.T, q querier, window aggregator.Window) (codes []string) {
	t.Helper()
	for _, warning := range got(q.Count(ctx, window))(t).Warnings {
		codes = append(codes, warning.Code)
	}
	return codes
}

func TestALostRegistryIsRebuilt(t *testing.T) {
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
					open := func() *aggregator.Aggregator {
						return start(t, s.Client(), clock, aggregator.WithKeep(aggregator.Keep{Days: 20 * day}))
					}
					agg, old := open(), manual.Now().Add(-10*day)
					must(t, agg.MarkBatchSync(ctx, aggregator.Marks{Event: event, At: old, IDs: []string{"1", "2", "2000000", "ann"}},
						aggregator.Marks{Event: event, IDs: []string{"3"}}))
					foldNow(t, s.Client(), manual.Now)
					if s.Do(slices.Insert(slices.Clone(test.damage), 1, any(registryKey+event))...); test.restart {
						kill(agg)
						agg = open()
					}

					must(t, agg.MarkBatchSync(ctx, aggregator.Marks{Event: event, IDs: []string{"4"}}))
					wantUsers(t, got(agg.Event(event))(t), allKept, "1", "2", "3", "4", "2000000", "ann")
					must(t, agg.Forget(ctx, "1"))
					must(t, agg.MarkBatchSync(ctx, aggregator.Marks{Event: event, At: old, IDs: []string{"5"}}))
					later := got(open().Event(event))(t)
					wantUsers(t, later, allKept, "2", "3", "4", "5", "2000000", "ann")
					if codes := warningsOf(t, later, allKept); len(codes) > 0 {
						t.Errorf("warnings = %q, though nothing is missing", codes)
					}
				})
			})
		}
	}
}

func TestAnEraseHoldsWhateverTheRegistryHasLost(t *testing.T) {
	for _, key := range []string{registryKey + "active", registryKey + "review", "rollcall:{meta}:events"} {
		t.Run(key, func(t *testing.T) {
			redistest.Each(t, func(t *testing.T, s *redistest.Server) {
				old, keep := time.Now().Add(-10*day), aggregator.WithKeep(aggregator.Keep{Days: 20 * day})
				marks := func(ids ...string) []aggregator.Marks {
					return []aggregator.Marks{{At: old, IDs: ids}, {Event: "review", At: old, IDs: ids}}
				}
				first := start(t, s.Client(), keep)
				must(t, first.MarkBatchSync(ctx, marks("1", "ann")...))
				kill(first)
				s.Do("DEL", key)

				agg := start(t, s.Client())
				must(t, errors.Join(agg.Forget(ctx, "1"), agg.Forget(ctx, "ann"), agg.MarkBatchSync(ctx, marks("2")...)))
				wantUsers(t, agg, allKept, "2")
				wantUsers(t, got(agg.Event("review"))(t), allKept, "2")
				if events := got(agg.Events(ctx))(t); !slices.Equal(events, []string{"active", "review"}) {
					t.Errorf("events = %q", events)
				}
			})
		})
	}
}

func TestPruningKeepsTheSignsOfALoss(t *testing.T) {
	rdb := redistest.Real(t).Client()
	first := start(t, rdb)
	must(t, first.MarkBatchSync(ctx, aggregator.Marks{Event: "review", IDs: []string{"1"}}))
	kill(first)
	must(t, rdb.Del(ctx, registryKey+"review").Err())
	keeper := packer(rdb, time.Now)
	must(t, errors.Join(keeper.Prune(ctx), keeper.Mend(ctx)))
	if entries := rdb.HKeys(ctx, registryKey+"review").Val(); !slices.Equal(entries, []string{"sheets"}) {
		t.Errorf("without any query, the registry has %q", entries)
	}
}

func TestAdviceNamesOnlyTheBadKeyAndFollowingItIsSafe(t *testing.T) {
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
				manual, clock := clockAt(t, "2026-03-20T10:30:10Z")
				first, key := start(t, s.Client(), clock), "rollcall:"+key
				must(t, first.MarkBatchSync(ctx, aggregator.Marks{At: manual.Now().Add(-10 * day), IDs: []string{"1", "ann"}}))
				kill(first)
				foldNow(t, s.Client(), manual.Now)
				s.Do("DEL", key)
				s.Do("RPUSH", key, "oops")

				second := start(t, s.Client(), clock)
				_, err := second.List(ctx, allKept, aggregator.Paging{})
				kill(second)
				wantError(t, err, aggregator.ErrUnavailable, strconv.Quote(key), "delete it")
				if named := strings.Count(err.Error(), "rollcall:{"); named != 1 {
					t.Errorf("%q names %d keys", err, named)
				}
				doomed := []string{key}
				if strings.Contains(err.Error(), "together with all keys") {
					doomed = redisKeys(t, s.Client(), "rollcall:"+lane+"*")
				}
				must(t, s.Client().Del(ctx, doomed...).Err())

				third := start(t, s.Client(), clock)
				if stillRight {
					wantUsers(t, third, allKept, "1", "ann")
				} else if codes := warningsOf(t, third, allKept); !slices.Contains(codes, "data_lost") {
					t.Errorf("a user is missing, and the warnings are %q", codes)
				}
			})
		})
	}
}

func TestTheDefaultEventPointsToThoseWithMarks(t *testing.T) {
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		agg := start(t, s.Client())
		wantNamed := func(q *aggregator.Aggregator, names string) {
			t.Helper()
			for _, warnings := range [][]aggregator.Warning{got(q.Count(ctx, twoHours))(t).Warnings, got(q.LastSeen(ctx, allKept, []string{"1"}))(t).Warnings} {
				if (names == "") != (len(warnings) == 0) || (names != "" && (warnings[0].Code != "unknown_event" || !strings.Contains(warnings[0].Message, ": "+names+";"))) {
					t.Errorf("warnings = %q, want the events %q", warnings, names)
				}
			}
		}
		wantNamed(agg, "")
		must(t, agg.MarkBatch(aggregator.Marks{Event: "review", IDs: []string{"1"}}))
		wantNamed(agg, "review")
		for _, event := range strings.Fields("a b c d e") {
			must(t, agg.MarkBatchSync(ctx, aggregator.Marks{Event: event, IDs: []string{"1"}}))
		}
		wantNamed(start(t, s.Client()), "a, b, c, d, e, and others")
		must(t, agg.MarkAt(2, time.Now().Add(-day)))
		wantNamed(agg, "")
		must(t, agg.Flush(ctx))
		wantNamed(agg, "")
	})
}

func TestALostListOfEventsIsFoundWhoeverWroteIt(t *testing.T) {
	const meta, list = "rollcall:{meta}:state", "rollcall:{meta}:events"
	for name, damage := range map[string][][]any{
		"this release":                     {{"DEL", list}},
		"made by fd3c02a":                  {{"HSET", meta, "epoch", "old"}, {"DEL", list}},
		"with the event's key, but marked": {{"DEL", list, registryKey + "review"}},
	} {
		t.Run(name, func(t *testing.T) {
			s, old := redistest.Real(t), time.Now().Add(-10*day)
			first := start(t, s.Client())
			must(t, first.MarkBatchSync(ctx, aggregator.Marks{Event: "review", At: old, IDs: []string{"1"}}))
			s.Do("HSET", meta, "unused:events", 1) // as fd3c02a leaves it, when it adds the first event
			got(first.Events(ctx))(t)
			kill(first)
			for _, command := range damage {
				s.Do(command...)
			}
			agg := start(t, s.Client())
			if strings.HasSuffix(name, "marked") {
				must(t, agg.MarkBatchSync(ctx, aggregator.Marks{Event: "review", IDs: []string{"1"}}))
			}
			if events := got(agg.Events(ctx))(t); !slices.Equal(events, []string{"active", "review"}) {
				t.Errorf("events = %q", events)
			}
			wantUsers(t, got(agg.Event("review"))(t), aggregator.Period(old.UTC().Format(time.DateOnly)), "1")
		})
	}
}

func TestAnEraseOutlivesItsLanesState(t *testing.T) {
	s := redistest.Real(t)
	rdb, restore := cutOff(s)
	paused := start(t, rdb)
	markAll(t, paused, "42", "43")
	must(t, start(t, s.Client()).Forget(ctx, "42"))
	s.Do("DEL", "rollcall:{i0}:state")
	restore.clear()
	must(t, paused.Flush(ctx))
	wantUsers(t, start(t, s.Client()), twoHours, "43")
}
