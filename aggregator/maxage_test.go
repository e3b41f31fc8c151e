package aggregator_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
	"github.com/rollcall/rollcall/internal/testkit/rig"
)

// agedMark is one mark, and when other processes could first see it come and go.
type agedMark struct {
	event, id          string
	minute, dayEnd     time.Time // as in [testkit.Mark]
	by, removedBy      *rig.Process
	delivered, removed time.Time
}

// agedWorld takes random steps, each at an instant of its own, so that an answer's time says which it must have.
type agedWorld struct {
	t         *testing.T
	random    *rand.Rand
	ns        *rig.Namespace
	processes []*rig.Process
	marks     []*agedMark
	// What is removed is never marked again. The keys are an event and an ID, either of which may be "" for all.
	removed map[[2]string]bool
	// earlier counts the answers that were as of an earlier step.
	earlier int
}

func TestAnswersWithAMaximumAgeMatchAPlainMap(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		seeds, steps := 2, 250
		if s.Mini != nil || testing.Short() {
			seeds, steps = 1, 60
		}
		eachSeed(t, 0, seeds, func(t *testing.T, seed int) {
			ns := rig.New(t, s, rig.Config{Prefix: fmt.Sprint("seed", seed), Keep: aggregator.Keep{Minutes: 20 * time.Minute}})
			w := &agedWorld{t: t, random: rand.New(rand.NewPCG(uint64(seed), 24)), ns: ns, removed: map[[2]string]bool{}}
			w.processes = []*rig.Process{ns.Start(), ns.Start(), ns.Start(aggregator.WithCacheSize(64 << 10))}
			for range steps {
				w.step()
				ns.Clock.Advance(time.Millisecond)
				for range 4 {
					w.ask(pick(w.random, w.processes...))
				}
				ns.Clock.Advance(time.Millisecond)
			}
			if w.earlier < steps/4 {
				t.Errorf("only %d answers of %d steps came from memory", w.earlier, steps)
			}
		})
	})
}

func (w *agedWorld) id() string {
	n := w.random.IntN(60)
	return pick(w.random, fmt.Sprint(n), fmt.Sprint(n*bitpage.Bits/20), fmt.Sprint("user", n))
}

func (w *agedWorld) event() string {
	return pick(w.random, aggregator.DefaultEvent, aggregator.DefaultEvent, "t:1", "t:1", fmt.Sprint("t:", w.random.IntN(30)))
}

func (w *agedWorld) group() string { return pick(w.random, "group:1", "group:1", "group:2") }

func (w *agedWorld) isRemoved(event, id string) bool {
	return w.removed[[2]string{event, id}] || w.removed[[2]string{"", id}] || w.removed[[2]string{event, ""}]
}

func (w *agedWorld) step() {
	switch p, roll := pick(w.random, w.processes...), w.random.IntN(100); {
	case roll < 55:
		w.mark(p, pick(w.random, 1, 3, 40), pick(w.random, 0, 0, 0, 3*time.Minute, 2*day))
	case roll < 80:
		w.flush(p)
	case roll < 82:
		id := w.id()
		w.remove(p, "", id, func() error { return p.Forget(ctx, id) })
	case roll < 84 && len(w.marks) > 0:
		mark := pick(w.random, w.marks...)
		w.remove(p, mark.event, mark.id, func() error { return p.In(mark.event).Forget(ctx, mark.id) })
	case roll < 86:
		event := pick(w.random, fmt.Sprint("t:", 1+w.random.IntN(6)), fmt.Sprint("t:", 1+w.random.IntN(6)), "group:2")
		w.remove(p, event, "", func() error { return p.DropEvent(ctx, event) })
	case roll < 92:
		compactor := w.ns.CompactorOn(w.ns.Client)
		testkit.Must(w.t, compactor.Fold(ctx, bitpage.AllLanes))
		testkit.Must(w.t, compactor.Pack(ctx))
	default:
		w.ns.Advance(pick(w.random, 10*time.Second, time.Minute, 4*time.Minute))
	}
}

func (w *agedWorld) mark(p *rig.Process, users int, ago time.Duration) {
	marks := aggregator.Marks{Event: pick(w.random, w.event(), w.event(), w.event(), w.group())}
	minute := w.ns.Now().Add(-ago).Truncate(time.Minute)
	var dayEnd time.Time
	if w.random.IntN(4) == 0 {
		marks.On = minute.Add(pick(w.random, -day, 0, 14*time.Hour)).Truncate(day)
		minute, dayEnd = marks.On, marks.On.Add(day)
	} else if ago > 0 {
		marks.At = w.ns.Now().Add(-ago)
	}
	for range users {
		if id := w.id(); !w.isRemoved(marks.Event, id) {
			marks.IDs = append(marks.IDs, id)
			w.marks = append(w.marks, &agedMark{event: marks.Event, id: id, minute: minute, dayEnd: dayEnd, by: p})
		}
	}
	testkit.Must(w.t, p.MarkBatch(marks))
}

func (w *agedWorld) flush(p *rig.Process) {
	testkit.Must(w.t, p.Flush(ctx))
	for _, mark := range w.marks {
		if mark.by == p && mark.delivered.IsZero() {
			mark.delivered = w.ns.Now()
		}
	}
}

// remove erases a user or drops an event, whose marks may still be pending anywhere.
func (w *agedWorld) remove(p *rig.Process, event, id string, remove func() error) {
	testkit.Must(w.t, remove())
	w.removed[[2]string{event, id}] = true
	for _, mark := range w.marks {
		if w.isRemoved(mark.event, mark.id) && mark.removed.IsZero() {
			mark.removed = w.ns.Now()
			mark.removedBy = p
		}
	}
}

// bounds returns the users that an answer must have, and those that it may have.
func (w *agedWorld) bounds(p *rig.Process, selector string, asOf time.Time, coverage aggregator.Coverage) (least, most []string) {
	must, may := map[string]bool{}, map[string]bool{}
	for _, mark := range w.marks {
		isOutside := mark.minute.Before(coverage.From) || !mark.minute.Before(coverage.To) || mark.dayEnd.After(coverage.To)
		if isOutside || !testkit.Selects(selector, mark.event) {
			continue
		}
		isDelivered, isRemoved := !mark.delivered.IsZero(), !mark.removed.IsZero()
		if !isRemoved && (mark.by == p || (isDelivered && mark.delivered.Before(asOf))) {
			must[mark.id] = true
		}
		isGone := isRemoved && (mark.removedBy == p || mark.removed.Before(asOf))
		if !isGone && (mark.by == p || isDelivered) {
			may[mark.id] = true
		}
	}
	return keysOf(must), keysOf(may)
}

// filteredBounds is bounds for the users who pass a filter.
func (w *agedWorld) filteredBounds(
	p *rig.Process, selector string, f filter, asOf time.Time, coverage aggregator.Coverage,
) (least, most []string) {
	least, most = w.bounds(p, selector, asOf, coverage)
	always := aggregator.Coverage{To: testkit.Forever}
	for _, group := range f.only {
		surelyIn, maybeIn := w.bounds(p, group, asOf, always)
		least = testkit.Without(least, testkit.Without(least, surelyIn))
		most = testkit.Without(most, testkit.Without(most, maybeIn))
	}
	for _, group := range f.except {
		surelyIn, maybeIn := w.bounds(p, group, asOf, always)
		least, most = testkit.Without(least, maybeIn), testkit.Without(most, surelyIn)
	}
	return least, most
}

func (w *agedWorld) ask(p *rig.Process) {
	t := w.t
	maxAge := pick(w.random, 5*time.Millisecond, time.Minute, time.Minute, time.Hour)
	window := pick(w.random, aggregator.Last(5*time.Minute), aggregator.Last(5*time.Minute), aggregator.Last(3*day),
		aggregator.Period("today"), aggregator.Period("all"))
	selector := pick(w.random, w.event(), w.event(), "t:*")
	f := pick(w.random, filter{}, filter{}, filter{},
		filter{except: []string{"group:1"}}, filter{only: []string{"group:*"}}, filter{only: []string{"t:*"}, except: []string{"group:2"}})
	// between checks an answer's age, and returns its bounds.
	between := func(selector string, asOf time.Time, coverage aggregator.Coverage) (least, most []string) {
		if age := w.ns.Now().Sub(asOf); age < 0 || age > maxAge {
			t.Fatalf("an answer that may be %v old is as of %v ago", maxAge, age)
		} else if age > 0 {
			w.earlier++
		}
		if window == aggregator.Period("all") {
			coverage.To = testkit.Forever
		}
		return w.filteredBounds(p, selector, f, asOf, coverage)
	}
	wantSize := func(selector string, size int, asOf time.Time, coverage aggregator.Coverage) {
		if least, most := between(selector, asOf, coverage); size < len(least) || size > len(most) {
			t.Fatalf("%s with %+v in %+v has %d users, want %d to %d", selector, f, coverage, size, len(least), len(most))
		}
	}
	wantUsers := func(users, asked []string, asOf time.Time, coverage aggregator.Coverage) {
		least, most := between(selector, asOf, coverage)
		if asked != nil {
			least = testkit.Without(least, testkit.Without(least, asked))
		}
		if missing, extra := testkit.Without(least, users), testkit.Without(users, most); len(missing)+len(extra) > 0 {
			t.Fatalf("%s with %+v in %+v lacks %q, and wrongly has %q", selector, f, coverage, missing, extra)
		}
	}

	ids := []string{w.id(), w.id(), w.id(), w.id(), w.id(), "nobody"}
	switch event := f.on(t, p, selector); w.random.IntN(5) {
	case 0:
		count := testkit.Get(event.CountCached(ctx, window, maxAge))(t)
		wantSize(selector, count.Users, count.AsOf, count.Coverage)
	case 1:
		counts := testkit.Get(event.CountEachCached(ctx, window, maxAge, "t:*", aggregator.DefaultEvent))(t)
		for _, name := range []string{aggregator.DefaultEvent, "t:1", w.event()} {
			wantSize(name, counts.Users[name], counts.AsOf, counts.Coverage)
		}
	case 2:
		list := testkit.Get(event.ListCached(ctx, window, aggregator.Paging{}, maxAge))(t)
		wantUsers(list.IDs, nil, list.AsOf, list.Coverage)
		wantSize(selector, list.Count, list.AsOf, list.Coverage)
	case 3:
		presence := testkit.Get(event.CheckCached(ctx, window, ids, maxAge))(t)
		active := slices.DeleteFunc(slices.Clone(ids), func(id string) bool { return !presence.Active[id] })
		wantUsers(active, ids, presence.AsOf, presence.Coverage)
	default:
		sightings := testkit.Get(event.LastSeenCached(ctx, window, ids, maxAge))(t)
		wantUsers(keysOf(sightings.Seen), ids, sightings.AsOf, sightings.Coverage)
	}
}

// wantAgedUsers asks several questions with a maximum age about the event "tenant", whose users are among the IDs.
func wantAgedUsers(t *testing.T, p *rig.Process, ids []string, want int) {
	const name = "tenant"
	t.Helper()
	event, window := p.In(name), aggregator.Last(5*time.Minute)
	presence := testkit.Get(event.CheckCached(ctx, window, ids, time.Minute))(t)
	got := []int{
		testkit.Get(event.CountCached(ctx, window, time.Minute))(t).Users,
		testkit.Get(p.CountEachCached(ctx, window, time.Minute, name, "other:*"))(t).Users[name],
		len(testkit.Get(event.ListCached(ctx, window, aggregator.Paging{}, time.Minute))(t).IDs),
		len(slices.DeleteFunc(slices.Clone(ids), func(id string) bool { return !presence.Active[id] })),
	}
	if slices.Min(got) != want || slices.Max(got) != want {
		t.Errorf("the count, the counts, the list and the check have %v users, want %d", got, want)
	}
}

func TestAnswersWithAMaximumAgeHaveTheProcesssOwnMarksWithoutRedis(t *testing.T) {
	t.Parallel()
	for kind, ids := range map[string][]string{"integers": testkit.Spaced(0, 50_000, 200), "names": testkit.UUIDs(0, 200)} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			redistest.Each(t, func(t *testing.T, s *redistest.Server) {
				ns := rig.New(t, s, rig.Config{})
				p := ns.Start()
				ns.Deliver(ns.Start(), "tenant", time.Minute, ids[:100]...)
				for range 3 {
					wantAgedUsers(t, p, ids, 100)
				}

				p.Hook.CutAll()
				p.MarkAll("tenant", ids[99:101]...)
				wantAgedUsers(t, p, ids, 101)
				// So many make the counts running ones.
				p.MarkAll("tenant", ids[50:150]...)
				wantAgedUsers(t, p, ids, 150)
				wantAgedUsers(t, p, ids, 150)
				p.MarkAll("other:1", ids[199])
				p.MarkAll("tenant", ids[0], ids[149], ids[150])
				ns.Mark(p, "tenant", time.Hour, ids[198])
				ns.Mark(p, "tenant", time.Minute, ids[150], ids[151])
				wantAgedUsers(t, p, ids, 152)

				p.Hook.Clear()
				testkit.Must(t, p.Flush(ctx))
				p.Hook.CutAll()
				wantAgedUsers(t, p, ids, 152)
				p.Hook.Clear()
			})
		})
	}
}

func TestAnAnswerWithAMaximumAgeLacksAUserWhomItsProcessErasesDuringALook(t *testing.T) {
	t.Parallel()
	ns := rig.New(t, redistest.Mini(t), rig.Config{})
	p := ns.Start()
	ns.Deliver(p, "tenant", 0, "1", "2")
	wantAgedUsers(t, p, []string{"1", "2"}, 2)
	wantAgedUsers(t, p, []string{"1", "2"}, 2)

	ns.Advance(2 * time.Minute)
	var once sync.Once
	p.Hook.Set(func(_ []redis.Cmder, send func() error) error {
		err := send()
		once.Do(func() {
			p.Hook.Clear()
			testkit.Must(t, p.Forget(ctx, "1"))
		})
		return err
	})
	testkit.Get(p.In("tenant").CountCached(ctx, aggregator.Last(5*time.Minute), time.Minute))(t)
	wantAgedUsers(t, p, []string{"1", "2"}, 1)
}

func TestAnAnswerWithAMaximumAgeHasMoreOwnMarksThanALookCanFollow(t *testing.T) {
	t.Parallel()
	p := rig.New(t, redistest.Real(t), rig.Config{}).Start()
	for range 3 {
		testkit.Get(p.CountCached(ctx, aggregator.Last(time.Minute), time.Hour))(t)
	}
	const users = 140_000
	for id := range users {
		testkit.Must(t, p.Mark(int64(id)))
	}
	if count := testkit.Get(p.CountCached(ctx, aggregator.Last(time.Minute), time.Hour))(t); count.Users != users {
		t.Errorf("%d users, want %d", count.Users, users)
	}
}

func TestAWarmExactAnswerTakesOneScript(t *testing.T) {
	t.Parallel()
	ns := rig.New(t, redistest.Real(t), rig.Config{})
	writer, p := ns.Start(), ns.Start()
	ids := slices.Concat(testkit.Spaced(0, 100_000, 100), testkit.UUIDs(0, 100))
	ns.Deliver(writer, "tenant", time.Minute, ids...)
	event, window := p.In("tenant"), aggregator.Last(5*time.Minute)
	trips := redistest.Record(p.Client)
	for name, ask := range map[string]func() error{
		"count": func() error { return errorOf(event.Count(ctx, window)) },
		"list":  func() error { return errorOf(event.List(ctx, window, aggregator.Paging{})) },
		"check": func() error { return errorOf(event.Check(ctx, window, ids)) },
		"one":   func() error { return errorOf(event.IsActive(ctx, window, ids[150])) },
	} {
		testkit.Must(t, errors.Join(ask(), ask()))
		ns.Deliver(writer, "tenant", 0, ids...)
		trips.Reset()
		testkit.Must(t, ask())
		if commands := trips.Commands(); len(commands) != 1 {
			t.Errorf("a %s sent %v", name, commands)
		}
	}
}

func TestAnEarlierLookCachesNoUnionThatLacksAPagesFirstSheet(t *testing.T) {
	t.Parallel()
	ns := rig.New(t, redistest.Mini(t), rig.Config{})
	p, crowd := ns.Start(), rig.Crowd(0)
	ns.Deliver(ns.Start(), "t:1", 0, crowd...)
	event, earlier, later := p.In("t:1"), aggregator.Last(30*time.Minute), aggregator.Last(20*time.Minute)
	testkit.Get(event.CountCached(ctx, earlier, time.Hour))(t)
	ns.Advance(11 * time.Minute) // so that the pattern makes a new copy of the registry
	testkit.Get(event.Count(ctx, earlier))(t)
	ns.Deliver(ns.Start(), "t:1", 0, "900000")
	testkit.Get(p.In("t:*").Count(ctx, earlier))(t)

	testkit.Get(event.CountCached(ctx, later, time.Hour))(t)
	if count := testkit.Get(event.Count(ctx, later))(t); count.Users != len(crowd)+1 {
		t.Errorf("%d users, want %d", count.Users, len(crowd)+1)
	}
}

func TestACountWithAMaximumAgeKeepsItsDeadlineWhileAnotherWaitsForRedis(t *testing.T) {
	t.Parallel()
	ns := rig.New(t, redistest.Real(t), rig.Config{})
	p, ids := ns.Start(), testkit.UUIDs(0, 20_000)
	ns.Deliver(ns.Start(), "tenant", 0, ids...)
	count := func(ctx context.Context) error {
		return errorOf(p.In("tenant").CountCached(ctx, aggregator.Last(5*time.Minute), time.Hour))
	}
	p.MarkAll("tenant", ids[:20]...)
	testkit.Must(t, errors.Join(count(ctx), count(ctx), count(ctx)))

	p.MarkAll("tenant", ids[10_000:10_020]...) // whose ordinals the first caller has to ask for
	var whileWaiting error
	p.Hook.Set(func(_ []redis.Cmder, send func() error) error {
		p.Hook.Clear()
		hurried, cancel := context.WithTimeout(ctx, time.Millisecond)
		defer cancel()
		whileWaiting = count(hurried)
		return send()
	})
	testkit.Must(t, count(ctx))
	testkit.WantError(t, whileWaiting, aggregator.ErrUnavailable)
}
