package upkeep_test

import (
	"errors"
	"strconv"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/buffer"
	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/fault"
	"github.com/rollcall/rollcall/internal/redisrun"
	"github.com/rollcall/rollcall/internal/store"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
	"github.com/rollcall/rollcall/internal/testkit/storetest"
)

const aDay = 24 * time.Hour

var (
	// then is so far behind Redis's clock that a change goes by it alone, at any time of day.
	then            = noon.Add(-3 * aDay)
	longer, shorter = calendar.Keep{3 * time.Hour, 3 * aDay, 30 * aDay}, calendar.Keep{time.Hour, 12 * time.Hour, 2 * aDay}
)

func actorThen(t *testing.T, server *redistest.Server) *actor {
	a := newActor(t, server)
	a.clock.Advance(then.Sub(noon))
	return a
}

func pairThen(t *testing.T) (a, b *actor) {
	server := redistest.Real(t)
	return actorThen(t, server), actorThen(t, server)
}

func (a *actor) changer(keep calendar.Keep) func() error {
	return func() error { return a.SetKeep(a.t.Context(), keep, true) }
}

func (a *actor) setKeep(keep calendar.Keep) {
	a.t.Helper()
	must(a.t, a.changer(keep)())
}

func (a *actor) write(entries ...buffer.Entry) {
	a.t.Helper()
	storetest.Write(a.t, a.Store, entries...)
}

func (a *actor) recorded() store.Metadata {
	a.t.Helper()
	found, err := a.ReadMetadata(a.t.Context())
	must(a.t, err)
	return found
}

// wantKeep checks the record and every TTL, and that there are keys of the given kinds.
func (a *actor) wantKeep(keep calendar.Keep, kinds ...string) {
	a.t.Helper()
	if found := a.recorded(); found.Policy.Calendar.Keep != keep || found.Policy.Calendar.IsChanging() {
		a.t.Errorf("the record is %+v, want %v and no change under way", found.Policy.Calendar, keep)
	}
	have := storetest.WantTTLs(a.t, a.server.Client(), keep, a.Now())
	for _, kind := range kinds {
		if have[kind] == 0 {
			a.t.Errorf("there is no key of the kind %q, only %v", kind, have)
		}
	}
}

func crowd() (ids []string) {
	for id := range 1000 {
		ids = append(ids, strconv.Itoa(id))
	}
	return ids
}

var everyKind = []string{
	"plain:m", "plain:h", "plain:d", "packed:m", "packed:h", "packed:d", "sheet:m", "sheet:h", "sheet:d", "journal", "erased", "unpacked",
}

// fill makes keys of every kind, new and old. Names are in further lanes, whose scripts run at the same time.
func (a *actor) fill(names ...string) {
	a.t.Helper()
	must(a.t, a.eraser("5000")())
	for _, age := range []time.Duration{0, 30 * time.Minute, 100 * time.Minute, 30 * time.Hour, 6 * aDay} {
		a.write(marks("busy", then.Add(-age), crowd()...), marks("login", then.Add(-age), append(names, "1")...))
	}
	a.fold()
}

func TestAChangeOfRetentionReachesEveryKindOfKey(t *testing.T) {
	for name, keep := range map[string]calendar.Keep{"raise": longer, "lower": shorter, "both": {time.Hour, 3 * aDay, 4 * aDay}} {
		t.Run(name, func(t *testing.T) {
			redistest.Each(t, func(t *testing.T, server *redistest.Server) {
				a := actorThen(t, server)
				a.fill("ann")
				a.setKeep(keep)
				a.wantKeep(keep, everyKind...)
				storetest.WantAnswer(t, a.pages, "login", then.Add(-30*time.Minute), "1", "ann")
			})
		})
	}
}

func TestAChangeReachesTheBucketsOfAWriterWhoseClockIsFast(t *testing.T) {
	for _, keep := range []calendar.Keep{{3 * time.Hour, week.Keep[1], week.Keep[2]}, shorter} {
		a, _ := pairThen(t)
		a.write(marks("login", then.Add(5*time.Hour+30*time.Minute), "1"))
		a.fold()
		a.setKeep(keep)
		a.wantKeep(keep, "sheet:m", "sheet:h")
	}
}

func TestAMachineWithAWrongDateDiscardsNothingThatIsKept(t *testing.T) {
	a, b := realPair(t)
	b.mark("login", "1")
	b.fold()
	a.clock.Advance(30 * aDay)
	a.setKeep(calendar.Keep{calendar.Day: 3 * aDay})
	b.wantInSheet("login", calendar.Day, 1)
}

func TestAWriterCannotShortenATTLAfterARaise(t *testing.T) {
	for name, raiseFirst := range map[string]bool{"between its reads of the meta and the lanes": true, "after both": false} {
		t.Run(name, func(t *testing.T) {
			a, b := pairThen(t)
			if raiseFirst {
				a.before(a.Keys.Busy(lowPage.Lane), func() { b.setKeep(longer) })
			}
			w, entries := storetest.NewWriter(t, a.Store), []buffer.Entry{marks("active", then, "1")}
			b.setKeep(longer)
			if err := w.Write(t.Context(), entries).Err; redisrun.CauseOf(err) == redisrun.Stale {
				_, err = w.Sync(t.Context(), false)
				must(t, errors.Join(err, w.Write(t.Context(), entries).Err))
			}
			b.wantKeep(longer, "plain:m", "journal", "unpacked")
		})
	}
}

func TestWhatIsWrittenDuringARaiseHasTheLongerTTL(t *testing.T) {
	a, b := pairThen(t)
	b.write(marks("login", then, "1"))
	a.before("lengthen", func() { // a lane and an event that the pass has not listed
		b.write(marks("late", then, "ann"))
		b.fold()
	})
	a.setKeep(longer)
	b.wantKeep(longer, "sheet:m")
}

func TestAFoldCannotShortenATTLAfterARaise(t *testing.T) {
	for _, moment := range []string{"claim", "sheets"} {
		t.Run("before its "+moment, func(t *testing.T) {
			a, b := pairThen(t)
			b.write(marks("login", then, "1"))
			a.before(map[string]string{"claim": a.Keys.Journal(lowPage.Lane), "sheets": "sheets"}[moment], func() { b.setKeep(longer) })
			a.fold()
			b.wantKeep(longer, "sheet:m", "sheet:h", "sheet:d")
		})
	}
}

func TestPackingAroundARaiseKeepsTheLongerTTL(t *testing.T) {
	for _, step := range []string{"fence", "lengthen"} {
		a, b := pairThen(t)
		b.write(marks("active", then, "1"))
		b.clock.Advance(2 * time.Minute)
		a.before(step, func() { must(t, b.Pack(t.Context())) })
		a.setKeep(longer)
		a.wantKeep(longer, "packed:m")
	}
}

func TestARaiseIsPublishedOnlyOnceItsTTLsAre(t *testing.T) {
	a, b := pairThen(t)
	a.fill()
	a.cutAt("lengthen", a.changer(longer))
	if keep := b.recorded().Policy.Calendar.Keep; keep != week.Keep {
		t.Fatalf("queries go by %v while keys still expire by %v", keep, week.Keep)
	}
	must(t, b.FinishKeep(t.Context()))
	if !b.recorded().Policy.Calendar.IsChanging() {
		t.Fatal("a chore took over a change whose lease is running")
	}
	must(t, b.server.Do("HSET", b.Keys.Meta(), "keep_lease", time.Now().Add(-time.Minute).Unix()).Err())
	must(t, b.FinishKeep(t.Context()))
	b.wantKeep(longer, everyKind...)
}

func TestARaiseStartsOverWhenAFailoverUndoesItsTTLs(t *testing.T) {
	a, b := pairThen(t)
	b.write(marks("login", then, "1"))
	b.fold()
	a.at("lengthen", func(script redis.Cmder, send func()) {
		failOver := b.lagReplica() // whose keys have no TTL
		if send(); script.Err() != nil {
			t.Errorf("the script that was to be undone failed: %v", script.Err())
		}
		failOver()
		b.server.Do("EXPIRE", b.Keys.Journal(lowPage.Lane), b.recorded().Policy.JournalTTL())
	})
	a.setKeep(longer)
	b.wantKeep(longer, "sheet:d")
}

func TestAnEraseGoesToTheOldHorizonUntilDiscardingHasEnded(t *testing.T) {
	a, b := pairThen(t)
	old := []time.Time{then.Add(-100 * time.Minute), then.Add(-40 * time.Hour), then.Add(-6 * aDay)}
	for _, at := range old {
		b.write(marks("login", at, "1", "2"))
	}
	b.fold()
	a.cutAt("shorten", a.changer(shorter))
	must(t, b.eraser("1")())
	for tier, at := range old {
		key := b.Keys.Packed(store.Ref{Event: "login", Page: lowPage, Bucket: week.Buckets(at.Unix())[tier], Sheet: true}.Location())
		value, _ := b.server.Do("GET", key).Text()
		sheet, err := bitpage.DecodeSheet(value)
		must(t, err)
		if users := sheet.Users("login").Bitmap().ToArray(); len(users) != 1 || users[0] != 2 {
			t.Errorf("%s holds %v, want only user 2", key, users)
		}
	}
}

func TestALateDiscardCannotUndoARaise(t *testing.T) {
	a, b := pairThen(t)
	b.write(marks("login", then, "1"))
	b.fold()
	a.before("shorten", func() { b.setKeep(longer) }) // which first finishes the other
	a.setKeep(shorter)
	b.wantKeep(longer, "sheet:m")
}

func TestTwoChangesAtOnceBothTakeEffect(t *testing.T) {
	for _, moment := range []string{"keep_revision", "fence", "lengthen"} {
		a, b := pairThen(t)
		b.write(marks("login", then, "1"))
		b.fold()
		a.before(moment, func() { b.setKeep(calendar.Keep{calendar.Minute: time.Hour}) })
		a.setKeep(calendar.Keep{calendar.Day: 30 * aDay})
		b.wantKeep(calendar.Keep{time.Hour, week.Keep[calendar.Hour], 30 * aDay}, "sheet:m")
	}
}

func TestARaiseThatAnotherHasOvertakenDiscardsNothing(t *testing.T) {
	a, b := pairThen(t)
	a.before("keep_revision", func() { b.setKeep(longer) })
	if err := a.SetKeep(t.Context(), calendar.Keep{calendar.Day: 10 * aDay}, false); !errors.Is(err, fault.ErrBadRequest) {
		t.Errorf("error = %v, want a refusal to lower", err)
	}
	b.wantKeep(longer)
}

func TestAChangeOutlivesAFailoverOfTheMeta(t *testing.T) {
	for name, restore := range map[string]func(changer, stranger *actor){
		"through a process that knew it": func(changer, _ *actor) { changer.recorded() },
		"through a writer's lanes":       func(_, stranger *actor) { stranger.write(marks("active", then, "2")) },
		"through the next change":        func(_, stranger *actor) { stranger.setKeep(calendar.Keep{}) },
	} {
		t.Run(name, func(t *testing.T) {
			a, b := pairThen(t)
			a.write(marks("active", then, "1"))
			meta, err := a.server.Do("DUMP", a.Keys.Meta()).Text()
			must(t, err)
			a.setKeep(longer)
			must(t, a.server.Do("RESTORE", a.Keys.Meta(), 0, meta, "REPLACE").Err())
			restore(a, b)
			actorThen(t, a.server).wantKeep(longer, "plain:d")
		})
	}
}

func TestAChangeOutlivesTheLossOfEverything(t *testing.T) {
	a, restarted := pairThen(t)
	a.setKeep(longer)
	must(t, a.server.Do("FLUSHALL").Err())
	restarted.recorded() // with the retention that it was started with
	a.recorded()
	restarted.wantKeep(longer)
}

func TestAWriterRegistersAgainWhatALoweringHasPruned(t *testing.T) {
	a, b := pairThen(t)
	w, old := storetest.NewWriter(t, a.Store), then.Add(-6*aDay)
	must(t, w.Write(t.Context(), []buffer.Entry{marks("login", old, "1")}).Err)
	b.setKeep(shorter)
	if events := b.recorded().NamedEvents; events != 0 {
		t.Fatalf("%d events are left, want none", events)
	}
	b.setKeep(longer)
	_, err := w.Sync(t.Context(), false)
	must(t, errors.Join(err, w.Write(t.Context(), []buffer.Entry{marks("login", old, "2")}).Err))
	b.wantRegistered("login", old)
}

func (a *actor) wantRegistered(event string, at time.Time) {
	a.t.Helper()
	found, err := a.ReadMetadata(a.t.Context(), event)
	must(a.t, err)
	if !found.Registry[event][store.InSheets].Holds(calendar.DateOf(at)) {
		a.t.Errorf("the registry of %s is %v, which lacks %v", event, found.Registry[event], at)
	}
}

func TestARaiseDoesNotLetInMarksWhoseErasesHaveExpired(t *testing.T) {
	a, _ := pairThen(t)
	a.recorded()
	must(t, a.server.Do("HSET", a.Keys.Meta(), "created", then.Add(-100*aDay).Unix()).Err())
	a.setKeep(longer)
	backfill := marks("login", then.Add(-20*aDay), "1")
	spooled := marks("login", then.Add(-20*aDay), "2")
	spooled.Begun = then.Add(-20 * aDay)
	outcome := storetest.NewWriter(t, a.Store).Write(t.Context(), []buffer.Entry{backfill, spooled})
	if len(outcome.Landed) != 1 || !outcome.Landed[0].Users.Has("1") || len(outcome.Refused) != 1 || !errors.Is(outcome.Refused[0].Err, fault.ErrTooOld) {
		t.Errorf("outcome = %+v, want the back-fill taken and the old marks refused", outcome)
	}
}

func TestAPruneFromBeforeARaiseRemovesNothingThatIsKept(t *testing.T) {
	a, b := pairThen(t)
	old := then.Add(-20 * aDay)
	a.before(a.Keys.Registry("active"), func() {
		b.setKeep(longer)
		b.write(marks("active", old, "1"))
	})
	must(t, a.Prune(t.Context()))
	b.wantRegistered("active", old)
}

func TestAnEraseFromBeforeARaiseDoesNotShortenItsLog(t *testing.T) {
	a, b := pairThen(t)
	a.before(a.Keys.EraseLog(lowPage.Lane), func() { b.setKeep(longer) })
	must(t, a.eraser("1")())
	b.wantKeep(longer, "erased")
}
