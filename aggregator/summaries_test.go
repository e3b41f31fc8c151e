package aggregator_test

import (
	"bytes"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/config"
	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
	"github.com/rollcall/rollcall/internal/testkit/rig"
)

// eleventh has nine days before it in its month that have ended everywhere, and rig.MonthsKeep keeps ten of the month before.
var eleventh = time.Date(rig.Noon.Year(), rig.Noon.Month()-1, 11, 12, 0, 0, 0, time.UTC)

// firstNine is the closed days of the month of eleventh.
var firstNine = aggregator.Between(eleventh.AddDate(0, 0, -10).Truncate(day), eleventh.Add(-day).Truncate(day))

// summaryWalk changes a history at random, between the making and the use of its summaries.
type summaryWalk struct {
	t      *testing.T
	ns     *rig.Namespace
	writer *rig.Process
	random *rand.Rand
	// asked is the users whom the latest change was about.
	asked []string
	next  int
}

// start returns a process that adopts the retention, whatever that is by now.
func (w *summaryWalk) start() *rig.Process { return w.ns.Start(aggregator.WithKeep(aggregator.Keep{})) }

func (w *summaryWalk) event() string { return []string{"active", "course:1"}[w.random.IntN(2)] }

func (w *summaryWalk) backFill(with []string) {
	w.next++
	w.asked = []string{fmt.Sprint(100 + w.next), fmt.Sprint("late-", w.next)}
	stranger := w.start() // who does not know that the page is busy
	defer stranger.Kill()
	w.ns.Deliver(stranger, w.event(), time.Duration(1+w.random.IntN(15))*day, slices.Concat(w.asked, with)...)
}

func (w *summaryWalk) erase(event string) {
	w.next++
	// One is in the sheets of a single day, and the others are in the packed keys of all.
	w.asked = []string{fmt.Sprint(1 + w.random.IntN(20)), rig.Regulars[w.next], rig.NamedRegulars[w.next]}
	testkit.Get(w.writer.Erase(w.t.Context(), event, w.asked))(w.t)
	w.ns.Model.Erase(event, w.asked...)
	if left := testkit.Without(w.asked, w.ns.Summarized(event+"*")); len(left) < len(w.asked) {
		w.t.Fatalf("after the erase of %q, only %q are in no summary", w.asked, left)
	}
}

func (w *summaryWalk) drop(event string) {
	testkit.Must(w.t, w.writer.DropEvent(w.t.Context(), event))
	w.ns.Model.Drop(event)
	if keys := w.ns.Keys("*:summary:*:" + event); len(keys) > 0 {
		w.t.Fatalf("the drop has left %q", keys)
	}
}

func (w *summaryWalk) keepDays(keep time.Duration) {
	testkit.Get(w.writer.SetKeep(w.t.Context(), aggregator.Keep{Days: keep}, true))(w.t)
}

func (w *summaryWalk) changes() map[string]func() {
	return map[string]func(){
		"a back-fill that stays in the journal": func() { w.backFill(nil) },
		"a back-fill of a sheet":                func() { w.backFill(nil); w.ns.Fold() },
		"a back-fill of a packed key":           func() { w.backFill(testkit.Spaced(1000, 1, 1000)) },
		"an erase":                              func() { w.erase("") },
		"an erase from one event":               func() { w.erase(w.event()) },
		"a drop and a new mark": func() {
			w.drop("course:1")
			for age := 1; age <= 10; age++ {
				w.ns.Mark(w.writer, "course:1", time.Duration(age)*day, testkit.Spaced(5000, 3, 1000)...)
			}
			testkit.Must(w.t, w.writer.Flush(w.t.Context()))
		},
		"a reclaim": func() {
			w.drop("signup")
			testkit.Get(w.writer.Reclaim(w.t.Context()))(w.t)
		},
		"the next day": func() {
			w.ns.Deliver(w.writer, "active", 0, append(testkit.Spaced(5000, 3, 1000), "99")...)
			w.asked = []string{"99", "20"}
			w.ns.Pass(day)
		},
		"a shorter retention": func() { w.keepDays(18 * day) },
		"a lost summary":      func() { w.ns.Client.Del(w.t.Context(), w.ns.Keys("*:summary:*")[0]) },
		"a lost list":         func() { w.ns.Client.Del(w.t.Context(), w.ns.Keys("{i0}:summaries")...) },
	}
}

func TestAnswersMatchThePlainMapWhateverHappensToSummarizedDays(t *testing.T) {
	redistest.Slow(t)
	t.Parallel()
	seed := uint64(0)
	redistest.Each(t, func(t *testing.T, server *redistest.Server) {
		seed++
		ns, writer := rig.NewMonths(t, server, eleventh)
		w := &summaryWalk{t: t, ns: ns, writer: writer, random: rand.New(rand.NewPCG(seed, 24))}
		changes := w.changes()
		names := slices.Sorted(maps.Keys(changes))
		w.random.Shuffle(len(names), func(i, j int) { names[i], names[j] = names[j], names[i] })
		for _, name := range names {
			t.Log(name)
			// This one caches the summaries, but no union of the windows that are compared.
			warm := w.start()
			keep := testkit.Get(warm.Settings(t.Context()))(t).Keep.Days
			for _, event := range []string{"active", "course:1"} {
				testkit.Get(warm.In(event).Count(t.Context(), aggregator.Last(keep)))(t)
			}
			changes[name]()
			cold := w.start()
			ns.WantMonths(append(w.asked, "1", "77"), cold, warm, ns.Reader())
			cold.Kill()
			warm.Kill()
			ns.Summarize()
		}
		ns.WantMonths(w.asked, w.start())
	})
}

func TestSummariesAreReadInPlaceOfTheirDays(t *testing.T) {
	t.Parallel()
	const dayBytes = 2000 // of one page
	server := redistest.Real(t)
	ns, _ := rig.NewMonths(t, server, eleventh)
	writer := ns.Start()                        // who does not know that the page is busy
	ns.Deliver(writer, "course:1", 3*day, "50") // which stays unfolded
	count := func(p *rig.Process, window aggregator.Window, want int) func() {
		return func() {
			t.Helper()
			if count := testkit.Get(p.In("course:1").Count(t.Context(), window))(t); count.Users != want {
				t.Errorf("the count is %d, want %d", count.Users, want)
			}
		}
	}
	p := ns.Start()
	count(p, aggregator.Period("today"), 0)() // which follows the journal

	if bytes := bytesRead(t, server.Client(), count(p, aggregator.Last(20*day), 1021)); bytes > 5*dayBytes {
		t.Errorf("twenty days took %d bytes, want about those of two summaries", bytes)
	}
	ns.Deliver(writer, "course:1", 4*day, "51")
	ns.Fold() // so Redis's summary is stale, and only the cached one can serve
	if bytes := bytesRead(t, server.Client(), count(p, firstNine, 1011)); bytes > 2*dayBytes {
		t.Errorf("another window with a cached summary took %d bytes", bytes)
	}

	ns.Summarize()
	p = ns.Start()
	testkit.Get(p.In("course:1").IsActive(t.Context(), aggregator.Period("today"), "1"))(t)
	server.Do("CONFIG", "RESETSTAT")
	if !testkit.Get(p.In("course:1").IsActive(t.Context(), firstNine, "51"))(t) {
		t.Error("a user of the summary is not active")
	}
	if gets := server.Do("INFO", "commandstats").String(); strings.Contains(gets, "cmdstat_get:") {
		t.Errorf("one user was not looked up inside the summary alone:\n%s", gets)
	}
}

func TestAWindowThatLacksADayUsesNoSummary(t *testing.T) {
	t.Parallel()
	ns, p := rig.NewMonths(t, redistest.Real(t), eleventh)
	for _, from := range []time.Time{eleventh.AddDate(0, 0, -10), eleventh.AddDate(0, 0, -9)} {
		from, to := from.Truncate(day), from.AddDate(0, 0, 8).Truncate(day)
		rig.WantUsers(t, p.In("course:1"), aggregator.Between(from, to), ns.Model.Users("course:1", from, to)...)
	}
}

func TestAPlainKeyOfALateWriterIsNotHiddenByASummary(t *testing.T) {
	t.Parallel()
	ns, _ := rig.NewMonths(t, redistest.Real(t), eleventh)
	closedDay := eleventh.Add(-2 * day)
	late := ns.Start(rig.WithClock(config.NewManualClock(closedDay)))
	late.Deliver("active", append(rig.Crowd(7000), "60")...)
	ns.Model.Add("active", closedDay, append(rig.Crowd(7000), "60")...)
	if len(ns.Keys("{i0}:plain:d*")) == 0 {
		t.Fatal("the late writer has left no plain key")
	}
	ns.WantMonths([]string{"60"}, ns.Start())
}

func TestADamagedSummaryIsNoLoss(t *testing.T) {
	t.Parallel()
	server := redistest.Real(t)
	ns, p := rig.NewMonths(t, server, eleventh)
	keys := ns.Keys("{i0}:summary:*")
	server.Do("SETRANGE", keys[0], 100, "spoilt")
	server.Do("SET", keys[1], "something else")
	server.Do("DEL", keys[2])
	server.Do("SADD", keys[2], "something else")
	ns.WantMonths([]string{"1"}, ns.Start())

	testkit.Must(t, p.ForgetMany(t.Context(), rig.Regulars[:20]))
	if left := ns.Keys("{i0}:summary:*"); len(left) > 0 {
		t.Errorf("an erase has left %q", left)
	}
}

func TestABackupHasNoSummariesAndItsRestoreGetsThem(t *testing.T) {
	t.Parallel()
	ns, p := rig.NewMonths(t, redistest.Real(t), eleventh)
	summarized := ns.Summarized("*")
	var with, without bytes.Buffer
	testkit.Must(t, p.Backup(t.Context(), &with))
	ns.Client.Del(t.Context(), ns.Keys("*:summar*")...)
	testkit.Must(t, p.Backup(t.Context(), &without))
	if with.Len() > without.Len()+100 {
		t.Errorf("a backup has %d bytes with summaries, and %d without", with.Len(), without.Len())
	}

	restored := rig.New(t, ns.Redis, rig.Config{Prefix: "restored", Now: eleventh, Keep: rig.MonthsKeep})
	restored.Model = ns.Model
	testkit.Get(restored.Reader().Restore(t.Context(), &with))(t)
	restored.SummarizeInTurn()
	testkit.Must(t, testkit.SameUsers(restored.Summarized("*"), summarized))
	restored.WantMonths([]string{"1"}, restored.Start())
}

// Just after midnight in UTC-12 a summary is recent, and so is read whole. The days that take its place are not.
func TestACheckThatFindsNoSummaryLeavesTheCountsWhole(t *testing.T) {
	t.Parallel()
	ns := rig.New(t, redistest.Real(t), rig.Config{Now: eleventh.Add(time.Hour), Zone: testkit.Get(time.LoadLocation("Etc/GMT+12"))(t)})
	writer, p := ns.Start(), ns.Start()
	for ago := 1; ago <= 10; ago++ {
		ns.Deliver(writer, "review", time.Duration(ago)*day, testkit.Spaced(ago, 100, 5000)...)
	}
	event, window := p.In("review"), aggregator.Last(30*day)
	testkit.Get(event.Check(ctx, window, testkit.Numbers(1, 10)))(t)
	if count := testkit.Get(event.Count(ctx, window))(t); count.Users != 50_000 {
		t.Errorf("%d users, want 50000", count.Users)
	}
}
