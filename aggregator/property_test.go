package aggregator_test

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
	"github.com/rollcall/rollcall/internal/testkit/rig"
)

// This file makes random histories. property_model_test.go says what each process may then
// answer, and property_questions_test.go compares the answers with that.

// modelKeep is short, so that every tier expires within one history.
var modelKeep = aggregator.Keep{Minutes: 90 * time.Minute, Hours: 30 * time.Hour, Days: 8 * day}

// smallEvents is how many events there are that never have more than a few users.
const smallEvents = 70

func TestRandomHistoriesMatchAPlainMap(t *testing.T) {
	t.Parallel()
	// Each history begins shortly before a new year or a change of the clocks.
	zones := []string{"America/New_York", "Asia/Kathmandu", "Australia/Lord_Howe", "UTC"}
	starts := []string{"2025-11-02T04:40:00Z", "2025-12-31T17:59:30Z", "2026-04-04T13:55:00Z", "2025-12-31T22:50:00Z"}
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		// The two servers have different histories, so that few seeds reach all zones but UTC.
		first, seeds, steps, stepsIfShort := 1, 2, 120, 48
		if s.Mini != nil {
			first, seeds, steps, stepsIfShort = 0, 1, 60, 16
		} else {
			// Its keys do not expire by the test's clock, so they outlive erases and their entries in the registry.
			s.Breaks(redistest.NamedUsers, redistest.Registered)
		}
		if testing.Short() {
			steps = stepsIfShort
		}
		eachSeed(t, first, seeds, func(t *testing.T, seed int) {
			w := newWorld(t, s, seed, zones[seed%len(zones)], starts[seed%len(starts)])
			for range steps {
				w.step()
				w.askAgain()
			}
			w.audit()
		})
	})
}

// world runs random steps on the processes of one namespace and on a model.
// It logs each step, so a failure comes with its history.
type world struct {
	t        *testing.T
	random   *rand.Rand
	ns       *rig.Namespace // whose model has the delivered marks
	calendar calendar.Calendar

	writers []*member
	readers []*member // which never mark, and live as long as the world

	someMarked []string   // one ID of each batch
	erased     []string   // marked again only by comeBack
	repeated   []question // asked again and again, so that caches are warm

	left        map[[2]string]bool // has a group and a user who was taken out of it
	droppedBots int
}

// member is one of the world's processes.
type member struct {
	*rig.Process
	name string
	// pending is its marks since its last flush that succeeded.
	pending *testkit.Model
}

func newWorld(t *testing.T, s *redistest.Server, seed int, zoneName, began string) *world {
	zone := testkit.Get(time.LoadLocation(zoneName))(t)
	w := &world{
		t:        t,
		random:   rand.New(rand.NewPCG(uint64(seed), 0)),
		ns:       rig.New(t, s, rig.Config{Now: at(t, began), Prefix: fmt.Sprint("seed", seed), Zone: zone, Keep: modelKeep}),
		calendar: calendar.Calendar{Zone: zone, Keep: tiersOf(modelKeep)},
		left:     map[[2]string]bool{},
	}
	for i := range 3 {
		w.writers = append(w.writers, w.open(fmt.Sprint("writer ", i)))
	}
	w.readers = []*member{
		w.open("the eager reader"),
		w.open("the occasional reader"),
		w.open("the reader with a small cache", aggregator.WithCacheSize(32<<10)),
		w.open("the reader without a cache", aggregator.WithCacheSize(1)),
	}
	for _, kind := range questionKinds {
		// Two questions that differ only in their filter must share no result.
		plain := w.question(kind)
		filtered := plain
		plain.filter, filtered.filter = filter{}, w.filter()
		w.repeated = append(w.repeated, plain, filtered)
	}
	for _, group := range []string{"staff", "plan:pro", w.bots()} {
		w.join(w.writers[0], group, time.Time{})
	}
	return w
}

func (w *world) open(name string, opts ...aggregator.Option) *member {
	return &member{Process: w.ns.Start(opts...), name: name, pending: &testkit.Model{}}
}

// compact does now what processes do in the background. It must change no answer.
func (w *world) compact() {
	w.t.Log("compact")
	compactor := w.ns.CompactorOn(w.ns.Client)
	testkit.Must(w.t, compactor.Fold(ctx, bitpage.AllLanes))
	testkit.Must(w.t, compactor.Pack(ctx))
	testkit.Must(w.t, w.ns.StoreOn(w.ns.Client).RepairRegistry(ctx))
	testkit.Must(w.t, compactor.Prune(ctx))
	testkit.Must(w.t, w.ns.AdminOn(w.ns.Client).FinishErasing(ctx))
}

func (w *world) step() {
	switch p, roll := oneOf(w, w.writers...), w.random.IntN(115); {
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
		w.compact()
	case roll < 96:
		w.ask(oneOf(w, p, oneOf(w, w.readers...)), w.question(oneOf(w, questionKinds...)))
	case roll < 111:
		w.changeGroups(p)
	default:
		fresh := w.open("a fresh reader")
		defer fresh.Kill()
		w.ask(fresh, oneOf(w, w.repeated...))
	}
}

// askAgain has one reader follow every step, and the other processes fall behind by several.
func (w *world) askAgain() {
	for i, q := range w.repeated {
		if !w.isKept(q) {
			w.repeated[i] = w.question(q.kind)
			w.repeated[i].filter = q.filter
		}
	}
	w.ask(w.readers[0], oneOf(w, w.repeated...))
	if w.random.IntN(2) == 0 {
		w.ask(oneOf(w, slices.Concat(w.writers, w.readers[1:])...), oneOf(w, w.repeated...))
	}
}

// audit delivers every mark, after which the model allows only one answer to each question.
func (w *world) audit() {
	for _, p := range w.writers {
		w.flush(p)
	}
	for _, p := range []*member{w.readers[0], w.open("a fresh reader")} {
		for _, q := range w.repeated {
			w.ask(p, q)
		}
		whole := term{event: w.bigEvent(), last: modelKeep.Days, isAll: true}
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
		for _, event := range w.events() {
			w.ask(p, question{kind: listQuestion, term: term{event: event, last: modelKeep.Days}})
		}
		w.compact()
	}
}

func oneOf[T any](w *world, choices ...T) T { return pick(w.random, choices...) }

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

func (w *world) duration(scales ...time.Duration) time.Duration {
	return 1 + time.Duration(w.random.Int64N(int64(oneOf(w, scales...))))
}

// id keeps to few pages, since a question takes time for each page in each bucket.
func (w *world) id() string {
	switch n := w.random.IntN(12); w.random.IntN(7) {
	case 0, 1:
		return strconv.Itoa(n * 40) // among the crowds
	case 2:
		return strconv.Itoa(15<<16 - 6 + n) // around the end of a page
	case 3:
		return strconv.Itoa(1<<28 - 6 + n) // around the last small ID
	case 4:
		return strconv.Itoa(n%3*bitpage.SmallLanes*bitpage.Bits + n/3) // pages that share a lane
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
	return w.ns.Clock.Now().Add(-w.duration(2*time.Minute, 3*time.Hour, 2*day, modelKeep.Days))
}

// dateFor is mostly the zero time, and otherwise the date that a mark's time has somewhere on earth.
func (w *world) dateFor(when time.Time) time.Time {
	now := w.ns.Clock.Now()
	when = cmp.Or(when, now)
	if w.random.IntN(4) > 0 || now.Sub(when) > modelKeep.Days-2*day {
		return time.Time{}
	}
	return when.In(zoneNamed(w.t, oneOf(w, eastmostZone, eastmostZone, westmostZone)))
}

func (w *world) markFew(p *member) {
	marks := aggregator.Marks{Event: w.event(), At: w.markTime()}
	for range 1 + w.random.IntN(4) {
		marks.IDs = append(marks.IDs, w.id())
	}
	w.mark(p, marks)
}

// markCrowd mostly fills the first page. A page is busy from 1,000 users a day,
// which the large crowds are at once and the others after a few batches.
func (w *world) markCrowd(p *member) {
	first := oneOf(w, 0, w.random.IntN(2000), w.random.IntN(2000), w.random.IntN(2_000_000))
	ids := testkit.Spaced(first, oneOf(w, 1, 8, 40, 700), oneOf(w, 200, 600, 600, 1100))
	if w.random.IntN(6) == 0 {
		ids = ids[:200]
		for i := range ids {
			ids[i] = fmt.Sprint("user ", first%100+i)
		}
	}
	w.mark(p, aggregator.Marks{Event: w.bigEvent(), At: w.markTime(), IDs: ids})
}

func (w *world) markSmallEvents(p *member) {
	batch, when := make([]aggregator.Marks, 1+w.random.IntN(smallEvents)), w.markTime()
	ids := []string{w.id(), w.id()}
	for i := range batch {
		batch[i] = aggregator.Marks{Event: smallEvent(i), At: when, IDs: []string{oneOf(w, ids...), strconv.Itoa(w.random.IntN(500))}}
	}
	w.mark(p, batch...)
}

// mark leaves out erased users, since a mark soon after an erase may or may not count.
func (w *world) mark(p *member, batch ...aggregator.Marks) {
	date := w.dateFor(batch[0].At)
	for i := range batch {
		batch[i].IDs = slices.DeleteFunc(batch[i].IDs, func(id string) bool { return slices.Contains(w.erased, id) })
		if date.IsZero() {
			p.pending.Add(batch[i].Event, cmp.Or(batch[i].At, w.ns.Clock.Now()), batch[i].IDs...)
			continue
		}
		batch[i].At, batch[i].On = time.Time{}, date
		p.pending.AddOn(batch[i].Event, date, w.calendar.Zone, batch[i].IDs...)
	}
	first := batch[0]
	if len(first.IDs) == 0 && len(batch) == 1 {
		return
	}
	w.t.Logf("%s marks %d events, first %s at %v or on %v with %d users %q", p.name, len(batch), first.Event, first.At, date, len(first.IDs), first.IDs[:min(4, len(first.IDs))])
	if len(batch) == 1 && len(first.IDs) < 3 && first.At.IsZero() {
		for _, id := range first.IDs {
			if date.IsZero() {
				testkit.Must(w.t, p.In(first.Event).MarkString(id))
			} else {
				testkit.Must(w.t, p.In(first.Event).MarkStringOn(id, date))
			}
		}
	} else {
		testkit.Must(w.t, p.MarkBatch(batch...))
	}
	if len(first.IDs) > 0 {
		w.someMarked = append(w.someMarked, oneOf(w, first.IDs...))
	}
	if w.random.IntN(3) > 0 {
		w.flush(p)
	}
}

func (w *world) flush(p *member) {
	w.t.Logf("%s flushes", p.name)
	// A back-fill can expire while it is pending.
	if err := p.Flush(ctx); !errors.Is(err, aggregator.ErrTooOld) {
		testkit.Must(w.t, err)
	}
	for _, mark := range p.pending.Marks("*", time.Time{}, testkit.Forever) {
		w.ns.Model.Put(mark)
	}
	p.pending = &testkit.Model{}
}

// failingFlush cuts the connection from some round trip on, before or after Redis has run it.
func (w *world) failingFlush(p *member) {
	trips, heard := int(w.random.Int64N(5)), w.random.IntN(2) == 0
	w.t.Logf("%s flushes, and is cut off after %d round trips", p.name, trips)
	p.Hook.CutAfter(trips, heard)
	defer p.Hook.Clear()
	if err := p.Flush(ctx); !errors.Is(err, aggregator.ErrUnavailable) && !errors.Is(err, aggregator.ErrTooOld) {
		testkit.Must(w.t, err)
	}
}

// restart replaces a writer by one that knows nothing of the namespace.
func (w *world) restart(p *member) {
	w.flush(p)
	w.t.Logf("%s restarts", p.name)
	p.Kill()
	*p = *w.open(p.name)
}

// erase prefers a user who was marked lately, and so may be pending somewhere.
func (w *world) erase(p *member) {
	id := w.id()
	if n := len(w.someMarked); n > 0 {
		id = oneOf(w, w.someMarked[n-1], oneOf(w, w.someMarked...))
	}
	// The same question before and after shows a user who lingers in a cache or a buffer.
	asker := oneOf(w, slices.Concat(w.writers, w.readers[:2])...)
	everywhere := question{kind: segmentQuestion, term: term{event: aggregator.DefaultEvent, last: modelKeep.Days}}
	everywhere.any = []term{everywhere.term, {event: "review", last: modelKeep.Days}, {event: "course:*", last: modelKeep.Days}}
	w.ask(asker, everywhere)
	w.t.Logf("%s erases %q", p.name, id)
	testkit.Must(w.t, p.Forget(ctx, id))
	w.ns.Model.Erase("", id)
	for _, writer := range w.writers {
		writer.pending.Erase("", id)
	}
	w.erased = append(w.erased, id)
	w.ask(asker, everywhere)
}

// comeBack marks an erased user twice. The first mark may be dropped, as the
// process learns of the erase only by delivering it; the second must count.
func (w *world) comeBack(p *member) {
	if len(w.erased) == 0 {
		return
	}
	marks := aggregator.Marks{Event: w.bigEvent(), At: w.markTime(), IDs: []string{oneOf(w, w.erased...)}}
	w.t.Logf("%s marks the erased %q in %s at %v", p.name, marks.IDs[0], marks.Event, marks.At)
	for range 2 {
		testkit.Must(w.t, p.MarkBatchSync(ctx, marks))
	}
	w.ns.Model.Add(marks.Event, cmp.Or(marks.At, w.ns.Clock.Now()), marks.IDs...)
}

// advance expires keys only on miniredis. A real server keeps them, and they must not be read.
func (w *world) advance(d time.Duration) {
	w.ns.Advance(d)
	w.t.Logf("it is now %v", w.ns.Clock.Now())
}
