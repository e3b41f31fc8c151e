package aggregator_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/config"
	"github.com/rollcall/rollcall/internal/redistest"
)

// world runs random steps on several aggregators and on a plain map.
type world struct {
	t      *testing.T
	random *rand.Rand
	server *redistest.Server
	clock  *config.ManualClock
	aggs   []*aggregator.Aggregator
	hooks  []*interceptor
	// marks holds, for each mark, the processes that are bound to see it.
	marks map[modelMark]processSet
}

type modelMark struct {
	event, id string
	minute    int64
}

type processSet uint8

const (
	everyProcess = ^processSet(0)
	modelKeep    = 20 * day
)

var modelEvents = []string{aggregator.DefaultEvent, "review"}

func TestRandomHistoriesMatchAPlainMap(t *testing.T) {
	zones := []string{"UTC", "America/New_York", "Asia/Kathmandu", "Australia/Lord_Howe"}
	starts := []string{"2025-12-31T22:50:00Z", "2025-11-02T04:40:00Z", "2026-03-07T17:59:30Z", "2026-04-04T13:55:00Z"}
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		seeds, steps := 8, 200
		if s.Mini != nil {
			seeds, steps = 4, 70
		}
		for seed := range seeds {
			t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
				manual, clock := clockAt(t, starts[seed%len(starts)])
				w := &world{t: t, random: rand.New(rand.NewPCG(uint64(seed), 0)), server: s, clock: manual, marks: map[modelMark]processSet{}}
				for range 3 {
					rdb := s.Client()
					w.hooks = append(w.hooks, intercept(rdb))
					w.aggs = append(w.aggs, start(t, rdb, clock, zone(t, zones[seed%len(zones)]), aggregator.WithPrefix(fmt.Sprint("seed", seed)),
						aggregator.WithKeep(aggregator.Keep{Minutes: 90 * time.Minute, Hours: 30 * time.Hour, Days: modelKeep})))
				}
				for range steps {
					w.step(w.random.IntN(len(w.aggs)))
				}
				for p := range w.aggs {
					w.flush(p)
				}
				for range 10 {
					w.query(0)
				}
			})
		}
	})
}

func (w *world) step(p int) {
	switch roll := w.random.IntN(100); {
	case roll < 40:
		w.mark(p)
	case roll < 52:
		step := w.duration(time.Minute, time.Hour, 9*time.Hour)
		if w.clock.Advance(step); w.server.Mini != nil {
			w.server.Mini.FastForward(step)
		}
	case roll < 65:
		w.flush(p)
	case roll < 73:
		w.failingFlush(p)
	default:
		w.query(p)
	}
}

func (w *world) duration(scales ...time.Duration) time.Duration {
	return 1 + time.Duration(w.random.Int64N(int64(scales[w.random.IntN(len(scales))])))
}

func (w *world) id() string {
	switch n := w.random.IntN(12); w.random.IntN(5) {
	case 0:
		return strconv.Itoa(n)
	case 1:
		return strconv.Itoa(15<<16 - 6 + n) // around the end of a page
	case 2:
		return strconv.Itoa(1<<28 - 6 + n) // around the last small ID
	case 3:
		return strconv.Itoa(n * 16 * 15 << 16 / 2) // pages that share a lane
	default:
		return fmt.Sprint("user ", n)
	}
}

func (w *world) event(p int) (string, *aggregator.Event) {
	name := modelEvents[w.random.IntN(len(modelEvents))]
	return name, got(w.aggs[p].Event(name))(w.t)
}

func (w *world) mark(p int) {
	name, event := w.event(p)
	ids, when := []string{w.id()}, w.clock.Now()
	switch w.random.IntN(12) {
	case 0: // enough for the dense merge and the plain form
		ids = spaced(w.random.IntN(2_000_000), 1+w.random.IntN(40), 1100)
		must(w.t, w.aggs[p].MarkBatch(aggregator.Marks{Event: name, IDs: ids}))
	case 1, 2, 3, 4:
		when = when.Add(-w.duration(3*time.Hour, 2*day, 5*day))
		must(w.t, event.MarkStringAt(ids[0], when))
	default:
		must(w.t, event.MarkString(ids[0]))
	}
	for _, id := range ids {
		w.marks[modelMark{name, id, when.Unix() / 60 * 60}] |= 1 << p
	}
}

func (w *world) flush(p int) {
	must(w.t, w.aggs[p].Flush(ctx))
	for mark, seenBy := range w.marks {
		if seenBy&(1<<p) != 0 {
			w.marks[mark] = everyProcess
		}
	}
}

// failingFlush cuts the connection from some round trip on, before or after Redis has run it.
func (w *world) failingFlush(p int) {
	var healthyTrips atomic.Int64
	healthyTrips.Store(w.random.Int64N(5))
	ran := w.random.IntN(2) == 0
	w.hooks[p].set(func(commands []redis.Cmder, send func() error) error {
		left := healthyTrips.Add(-1)
		if left >= 0 {
			return send()
		}
		if left == -1 && ran {
			_ = send()
		}
		return cut(commands)
	})
	defer w.hooks[p].clear()
	if err := w.aggs[p].Flush(ctx); err != nil && !errors.Is(err, aggregator.ErrUnavailable) {
		w.t.Fatal(err)
	}
}

func (w *world) query(p int) {
	name, event := w.event(p)
	now := w.clock.Now()
	from, to := now.Add(-w.duration(10*time.Minute, 3*time.Hour, 2*day, modelKeep)), now
	window := aggregator.Last(now.Sub(from))
	if w.random.IntN(2) == 0 {
		to = from.Add(w.duration(now.Sub(from)))
		window = aggregator.Between(from, to)
	}
	set := got(event.Active(ctx, window))(w.t)
	covered := set.Coverage()
	if covered.From.After(from) || covered.To.Before(to) {
		w.t.Fatalf("asked for %v to %v, but got %+v", from, to, covered)
	}
	bound, allowed := map[string]bool{}, map[string]bool{}
	for mark, seenBy := range w.marks {
		if mark.event == name && mark.minute >= covered.From.Unix() && mark.minute < covered.To.Unix() {
			allowed[mark.id] = true
			bound[mark.id] = bound[mark.id] || seenBy&(1<<p) != 0
		}
	}
	check := func(how string, ids []string) {
		ids = sorted(ids)
		for i, id := range ids {
			if !allowed[id] || i > 0 && ids[i-1] == id {
				w.t.Fatalf("%s of %s in %+v has %q, wrongly or twice", how, name, covered, id)
			}
		}
		for id, isBound := range bound {
			if _, found := slices.BinarySearch(ids, id); isBound && !found {
				w.t.Fatalf("%s of %s in %+v lacks %q", how, name, covered, id)
			}
		}
	}
	ids := got(idsOf(set))(w.t)
	if check("Active", ids); set.Count() != len(ids) {
		w.t.Fatalf("the set counts %d and lists %d", set.Count(), len(ids))
	}
	switch w.random.IntN(3) {
	case 0:
		check("List", listAll(w.t, event, window, 1+len(allowed)/3, func() {}))
	case 1:
		active := got(event.Check(ctx, window, append(keysOf(allowed), w.id(), w.id())))(w.t).Active
		check("Check", slices.DeleteFunc(keysOf(active), func(id string) bool { return !active[id] }))
	}
}

// listAll follows the cursors, calling between after each page.
func listAll(t testing.TB, event *aggregator.Event, window aggregator.Window, limit int, between func()) []string {
	t.Helper()
	var ids []string
	for paging := (aggregator.Paging{Limit: limit}); ; between() {
		page := got(event.List(ctx, window, paging))(t)
		if len(page.IDs) > limit || (page.NextCursor != "" && len(page.IDs) < limit) || (paging.Cursor != "" && len(page.IDs) == 0) {
			t.Fatalf("a page of %d IDs with cursor %q, at a limit of %d", len(page.IDs), page.NextCursor, limit)
		}
		if ids, paging.Cursor = append(ids, page.IDs...), page.NextCursor; paging.Cursor == "" {
			return ids
		}
	}
}
