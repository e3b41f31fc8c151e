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
	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/config"
	"github.com/rollcall/rollcall/internal/store"
	"github.com/rollcall/rollcall/internal/store/upkeep"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
)

// This file makes random histories. property_model_test.go records them in a
// plain map, and property_questions_test.go compares answers with that map.

// modelKeep is short, so that every tier expires within one history.
var modelKeep = aggregator.Keep{Minutes: 90 * time.Minute, Hours: 30 * time.Hour, Days: 8 * day}

// smallEvents is how many events there are that never have more than a few users.
const smallEvents = 70

func TestRandomHistoriesMatchAPlainMap(t *testing.T) {
	// Each history begins shortly before a new year, a new day or a change of the clocks.
	zones := []string{"UTC", "America/New_York", "Asia/Kathmandu", "Australia/Lord_Howe"}
	starts := []string{"2025-12-31T22:50:00Z", "2025-11-02T04:40:00Z", "2026-03-07T17:59:30Z", "2026-04-04T13:55:00Z"}
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		seeds, steps, stepsIfShort := 6, 120, 48
		if s.Mini != nil {
			seeds, steps, stepsIfShort = 1, 80, 16
		}
		if testing.Short() {
			seeds, steps = 1, stepsIfShort
		}
		for seed := range seeds {
			t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
				w := newWorld(t, s, seed, zones[seed%len(zones)], starts[seed%len(starts)])
				for range steps {
					w.step()
					w.askAgain()
				}
				w.audit()
			})
		}
	})
}

// world runs random steps on the processes of one namespace and on a model.
// It logs each step, so a failure comes with its history.
type world struct {
	t        *testing.T
	random   *rand.Rand
	server   *redistest.Server
	prefix   string
	clock    *config.ManualClock
	calendar calendar.Calendar

	writers []*process
	readers []*process // which never mark, and live as long as the world
	model   model

	someMarked []string   // one ID of each batch
	erased     []string   // marked again only by comeBack
	standing   []question // asked again and again, so that caches are warm
}

// process is an aggregator with a connection of its own.
type process struct {
	*aggregator.Aggregator
	name string
	bit  processSet
	rdb  *redis.Client
	hook *interceptor
}

func newWorld(t *testing.T, s *redistest.Server, seed int, zoneName, began string) *world {
	w := &world{
		t: t, random: rand.New(rand.NewPCG(uint64(seed), 0)), server: s, prefix: fmt.Sprint("seed", seed),
		clock: config.NewManualClock(at(t, began)), model: model{},
		calendar: calendar.Calendar{
			Zone: got(time.LoadLocation(zoneName))(t),
			Keep: calendar.Keep{modelKeep.Minutes, modelKeep.Hours, modelKeep.Days},
		},
	}
	for i := range 3 {
		w.writers = append(w.writers, w.open(fmt.Sprint("writer ", i), 1<<i))
	}
	w.readers = []*process{
		w.open("the eager reader", anyReader),
		w.open("the occasional reader", anyReader),
		w.open("the reader with a small cache", anyReader, aggregator.WithCacheSize(32<<10)),
		w.open("the reader without a cache", anyReader, aggregator.WithCacheSize(1)),
	}
	for _, kind := range questionKinds {
		w.standing = append(w.standing, w.question(kind))
	}
	return w
}

// open starts every aggregator of the test.
func (w *world) open(name string, bit processSet, opts ...aggregator.Option) *process {
	p := &process{name: name, bit: bit, rdb: w.server.Client()}
	p.hook = intercept(p.rdb)
	p.Aggregator = start(w.t, p.rdb, append(opts,
		aggregator.WithPrefix(w.prefix), aggregator.WithZone(w.calendar.Zone), aggregator.WithKeep(modelKeep),
		func(c *config.Config) { c.Clock = w.clock })...)
	return p
}

func (p *process) stop() {
	kill(p.Aggregator)
	_ = p.rdb.Close()
}

// upkeep does now what processes do in the background. It must change no answer.
func (w *world) upkeep() {
	w.t.Log("upkeep")
	rdb := w.server.Client()
	defer rdb.Close()
	s := upkeep.New(store.New(rdb, store.Config{Prefix: w.prefix, Wanted: w.calendar, Now: w.clock.Now}))
	must(w.t, errors.Join(s.Fold(ctx, bitpage.AllLanes), s.Pack(ctx), s.Mend(ctx), s.Prune(ctx), s.FinishErasing(ctx)))
}

func (w *world) step() {
	switch p, roll := oneOf(w, w.writers...), w.random.IntN(100); {
	case roll < 28:
		w.markFew(p)
	case roll < 38:
		w.markCrowd(p)
	case roll < 42:
		w.markSmallEvents(p)
	case roll < 48:
		w.flush(p)
	case roll < 53:
		w.markFew(p)
		w.failingFlush(p)
	case roll < 57:
		w.erase(oneOf(w, p, p, w.readers[0]))
	case roll < 61:
		w.comeBack(p)
	case roll < 63:
		w.restart(p)
	case roll < 76:
		w.advance(w.duration(time.Minute, time.Minute, 3*time.Minute, time.Hour, 9*time.Hour, 5*day))
	case roll < 84:
		w.upkeep()
	case roll < 96:
		w.ask(oneOf(w, p, oneOf(w, w.readers...)), w.question(oneOf(w, questionKinds...)))
	default:
		fresh := w.open("a fresh reader", anyReader)
		defer fresh.stop()
		w.ask(fresh, oneOf(w, w.standing...))
	}
}

// askAgain has one reader follow every step, and the other processes fall behind by several.
func (w *world) askAgain() {
	for i, q := range w.standing {
		if !w.isKept(q) {
			w.standing[i] = w.question(q.kind)
		}
	}
	w.ask(w.readers[0], oneOf(w, w.standing...))
	if w.random.IntN(2) == 0 {
		w.ask(oneOf(w, slices.Concat(w.writers, w.readers[1:])...), oneOf(w, w.standing...))
	}
}

// audit delivers every mark, after which the model allows only one answer to each question.
func (w *world) audit() {
	for _, p := range w.writers {
		w.flush(p)
	}
	for _, p := range []*process{w.readers[0], w.open("a fresh reader", anyReader)} {
		for _, q := range w.standing {
			w.ask(p, q)
		}
		whole := term{event: w.bigEvent(), last: modelKeep.Days}
		w.ask(p, question{kind: lastSeenQuestion, term: whole, ids: w.someMarked})
		for _, onlyNew := range []bool{false, true} {
			for _, returnEvent := range []string{aggregator.DefaultEvent, "review"} {
				half := term{event: whole.event, last: modelKeep.Days / 2} // so that some users are from before
				w.ask(p, question{kind: retentionQuestion, term: half, step: aggregator.Day, onlyNew: onlyNew, returnEvent: returnEvent})
			}
		}
		for _, pattern := range []string{"*", "course:*"} {
			for _, kind := range questionKinds {
				q := w.question(kind)
				q.event, q.events = pattern, []string{pattern}
				w.ask(p, q)
			}
		}
		for _, event := range w.model.events() {
			w.ask(p, question{kind: listQuestion, term: term{event: event, last: modelKeep.Days}})
		}
		w.upkeep()
	}
}

func oneOf[T any](w *world, choices ...T) T { return pick(w.random, choices...) }

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

func (w *world) duration(scales ...time.Duration) time.Duration {
	return 1 + time.Duration(w.random.Int64N(int64(oneOf(w, scales...))))
}

func (w *world) id() string {
	switch n := w.random.IntN(12); w.random.IntN(7) {
	case 0, 1:
		return strconv.Itoa(n * 40) // among the crowds
	case 2:
		return strconv.Itoa(15<<16 - 6 + n) // around the end of a page
	case 3:
		return strconv.Itoa(1<<28 - 6 + n) // around the last small ID
	case 4:
		return strconv.Itoa(n * 16 * 15 << 16 / 2) // pages that share a lane
	case 5:
		return fmt.Sprintf("0190a6f0-7c3e-7000-8000-%012x", n)
	default:
		return fmt.Sprint("user ", n)
	}
}

func (w *world) bigEvent() string { return oneOf(w, aggregator.DefaultEvent, "review") }

func smallEvent(n int) string { return fmt.Sprint("course:", n) }

func (w *world) event() string {
	return oneOf(w, w.bigEvent(), w.bigEvent(), w.bigEvent(), smallEvent(w.random.IntN(3)))
}

// selector is an event or a pattern, which may match many events, one or none.
func (w *world) selector() string {
	return oneOf(w, w.event(), w.event(), oneOf(w, "*", "*", "course:*", "course:1*", "re*", "act*", "none*"))
}

// markTime is mostly the zero time, which means now, and otherwise that of a back-fill.
func (w *world) markTime() time.Time {
	if w.random.IntN(3) > 0 {
		return time.Time{}
	}
	return w.clock.Now().Add(-w.duration(2*time.Minute, 3*time.Hour, 2*day, modelKeep.Days))
}

func (w *world) markFew(p *process) {
	marks := aggregator.Marks{Event: w.event(), At: w.markTime()}
	for range 1 + w.random.IntN(4) {
		marks.IDs = append(marks.IDs, w.id())
	}
	w.mark(p, marks)
}

// markCrowd mostly fills the first page. A page is busy from 1,000 users a day,
// which the large crowds are at once and the others after a few batches.
func (w *world) markCrowd(p *process) {
	first := oneOf(w, 0, w.random.IntN(2000), w.random.IntN(2000), w.random.IntN(2_000_000))
	ids := spaced(first, oneOf(w, 1, 8, 40, 700), oneOf(w, 200, 600, 600, 1100))
	if w.random.IntN(6) == 0 {
		ids = ids[:200]
		for i := range ids {
			ids[i] = fmt.Sprint("user ", first%100+i)
		}
	}
	w.mark(p, aggregator.Marks{Event: w.bigEvent(), At: w.markTime(), IDs: ids})
}

func (w *world) markSmallEvents(p *process) {
	batch, when := make([]aggregator.Marks, 1+w.random.IntN(smallEvents)), w.markTime()
	ids := []string{w.id(), w.id()}
	for i := range batch {
		batch[i] = aggregator.Marks{Event: smallEvent(i), At: when, IDs: []string{oneOf(w, ids...), strconv.Itoa(w.random.IntN(500))}}
	}
	w.mark(p, batch...)
}

// mark leaves out erased users, since a mark soon after an erase may or may not count.
func (w *world) mark(p *process, batch ...aggregator.Marks) {
	for i := range batch {
		batch[i].IDs = slices.DeleteFunc(batch[i].IDs, func(id string) bool { return slices.Contains(w.erased, id) })
		w.model.add(batch[i], w.clock.Now(), p.bit)
	}
	first := batch[0]
	if len(first.IDs) == 0 && len(batch) == 1 {
		return
	}
	w.t.Logf("%s marks %d events, first %s at %v with %d users %q", p.name, len(batch), first.Event, first.At, len(first.IDs), first.IDs[:min(4, len(first.IDs))])
	if len(batch) == 1 && len(first.IDs) < 3 && first.At.IsZero() {
		for _, id := range first.IDs {
			must(w.t, got(p.Event(first.Event))(w.t).MarkString(id))
		}
	} else {
		must(w.t, p.MarkBatch(batch...))
	}
	if len(first.IDs) > 0 {
		w.someMarked = append(w.someMarked, oneOf(w, first.IDs...))
	}
	if w.random.IntN(3) > 0 {
		w.flush(p)
	}
}

func (w *world) flush(p *process) {
	w.t.Logf("%s flushes", p.name)
	// A back-fill can expire while it is pending.
	if err := p.Flush(ctx); !errors.Is(err, aggregator.ErrTooOld) {
		must(w.t, err)
	}
	w.model.deliver(p.bit)
}

// failingFlush cuts the connection from some round trip on, before or after Redis has run it.
func (w *world) failingFlush(p *process) {
	var healthyTrips atomic.Int64
	healthyTrips.Store(w.random.Int64N(5))
	ran := w.random.IntN(2) == 0
	w.t.Logf("%s flushes, and is cut off after %d round trips", p.name, healthyTrips.Load())
	p.hook.set(func(commands []redis.Cmder, send func() error) error {
		left := healthyTrips.Add(-1)
		if left >= 0 {
			return send()
		}
		if left == -1 && ran {
			_ = send()
		}
		return cut(commands)
	})
	defer p.hook.clear()
	if err := p.Flush(ctx); !errors.Is(err, aggregator.ErrUnavailable) && !errors.Is(err, aggregator.ErrTooOld) {
		must(w.t, err)
	}
}

// restart replaces a writer by one that knows nothing of the namespace.
func (w *world) restart(p *process) {
	w.flush(p)
	w.t.Logf("%s restarts", p.name)
	p.stop()
	*p = *w.open(p.name, p.bit)
}

// erase prefers a user who was marked lately, and so may be pending somewhere.
func (w *world) erase(p *process) {
	id := w.id()
	if n := len(w.someMarked); n > 0 {
		id = oneOf(w, w.someMarked[n-1], oneOf(w, w.someMarked...))
	}
	// The same question before and after shows a user who lingers in a cache or a buffer.
	witness := oneOf(w, slices.Concat(w.writers, w.readers[:2])...)
	everywhere := question{kind: segmentQuestion, term: term{event: aggregator.DefaultEvent, last: modelKeep.Days}}
	everywhere.any = []term{everywhere.term, {event: "review", last: modelKeep.Days}, {event: "course:*", last: modelKeep.Days}}
	w.ask(witness, everywhere)
	w.t.Logf("%s erases %q", p.name, id)
	must(w.t, p.Forget(ctx, id))
	w.model.erase(id)
	w.erased = append(w.erased, id)
	w.ask(witness, everywhere)
}

// comeBack marks an erased user twice. The first mark may be dropped, as the
// process learns of the erase only by delivering it; the second must count.
func (w *world) comeBack(p *process) {
	if len(w.erased) == 0 {
		return
	}
	marks := aggregator.Marks{Event: w.bigEvent(), At: w.markTime(), IDs: []string{oneOf(w, w.erased...)}}
	w.t.Logf("%s marks the erased %q in %s at %v", p.name, marks.IDs[0], marks.Event, marks.At)
	for range 2 {
		must(w.t, p.MarkBatchSync(ctx, marks))
	}
	w.model.add(marks, w.clock.Now(), everyProcess)
}

// advance expires keys only on miniredis. A real server keeps them, and they must not be read.
func (w *world) advance(d time.Duration) {
	if w.clock.Advance(d); w.server.Mini != nil {
		w.server.Mini.FastForward(d)
	}
	w.t.Logf("it is now %v", w.clock.Now())
}
