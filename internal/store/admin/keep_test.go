package admin_test

import (
	"errors"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/buffer"
	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/fault"
	"github.com/rollcall/rollcall/internal/redisrun"
	"github.com/rollcall/rollcall/internal/store"
	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
	"github.com/rollcall/rollcall/internal/testkit/rig"
)

const aDay = 24 * time.Hour

var (
	// then is so far behind Redis's clock that a change goes by it alone, at any time of day.
	then            = rig.Noon.Add(-3 * aDay)
	longer, shorter = calendar.Keep{3 * time.Hour, 3 * aDay, 30 * aDay}, calendar.Keep{time.Hour, 12 * time.Hour, 2 * aDay}
)

func actorThen(t *testing.T, server *redistest.Server) *rig.Actor {
	a := rig.NewActor(t, server)
	a.Clock.Advance(then.Sub(rig.Noon))
	return a
}

func pairThen(t *testing.T) (a, b *rig.Actor) {
	server := redistest.Real(t)
	return actorThen(t, server), actorThen(t, server)
}

func changer(t *testing.T, a *rig.Actor, keep calendar.Keep) func() error {
	return func() error { return a.Admin.SetKeep(t.Context(), keep, true) }
}

func setKeep(t *testing.T, a *rig.Actor, keep calendar.Keep) {
	t.Helper()
	testkit.Must(t, changer(t, a, keep)())
}

func write(t *testing.T, a *rig.Actor, entries ...buffer.Entry) {
	t.Helper()
	rig.Write(t, a.Store, entries...)
}

func recorded(t *testing.T, a *rig.Actor) store.Metadata {
	t.Helper()
	found, err := a.Store.ReadMetadata(t.Context())
	testkit.Must(t, err)
	return found
}

// wantKeep checks the record and every TTL, and that there are keys of the given kinds.
func wantKeep(t *testing.T, a *rig.Actor, keep calendar.Keep, kinds ...string) {
	t.Helper()
	if found := recorded(t, a); found.Policy.Calendar.Keep != keep || found.Policy.Calendar.IsChanging() {
		t.Errorf("the record is %+v, want %v and no change under way", found.Policy.Calendar, keep)
	}
	have := rig.WantTTLs(t, a.Server.Client(), keep, a.Store.Now())
	for _, kind := range kinds {
		if have[kind] == 0 {
			t.Errorf("there is no key of the kind %q, only %v", kind, have)
		}
	}
}

var everyKind = []string{
	"plain:m", "plain:h", "plain:d", "packed:m", "packed:h", "packed:d", "sheet:m", "sheet:h", "sheet:d", "journal", "erased", "unpacked",
}

// fill makes keys of every kind, new and old. Names are in further lanes, whose scripts run at the same time.
func fill(t *testing.T, a *rig.Actor, names ...string) {
	t.Helper()
	testkit.Must(t, a.Eraser("5000")())
	for _, age := range []time.Duration{0, 30 * time.Minute, 100 * time.Minute, 30 * time.Hour, 6 * aDay} {
		write(t, a, rig.Marks("busy", then.Add(-age), rig.Crowd(0)...), rig.Marks("login", then.Add(-age), append(names, "1")...))
	}
	a.Fold()
}

func TestAChangeOfRetentionReachesEveryKindOfKey(t *testing.T) {
	redistest.Slow(t)
	for name, keep := range map[string]calendar.Keep{"raise": longer, "lower": shorter, "both": {time.Hour, 3 * aDay, 4 * aDay}} {
		t.Run(name, func(t *testing.T) {
			redistest.Each(t, func(t *testing.T, server *redistest.Server) {
				a := actorThen(t, server)
				fill(t, a, "ann")
				setKeep(t, a, keep)
				wantKeep(t, a, keep, everyKind...)
				rig.WantAnswer(t, a.Reader, "login", then.Add(-30*time.Minute), "1", "ann")
			})
		})
	}
}

func TestAChangeReachesTheBucketsOfAWriterWhoseClockIsFast(t *testing.T) {
	for _, keep := range []calendar.Keep{{3 * time.Hour, rig.Week.Keep[1], rig.Week.Keep[2]}, shorter} {
		a, _ := pairThen(t)
		write(t, a, rig.Marks("login", then.Add(5*time.Hour+30*time.Minute), "1"))
		a.Fold()
		setKeep(t, a, keep)
		wantKeep(t, a, keep, "sheet:m", "sheet:h")
	}
}

func TestAMachineWithAWrongDateDiscardsNothingThatIsKept(t *testing.T) {
	a, b := rig.RealPair(t)
	b.Mark("login", "1")
	b.Fold()
	a.Clock.Advance(30 * aDay)
	setKeep(t, a, calendar.Keep{calendar.Day: 3 * aDay})
	b.WantInSheet("login", calendar.Day, 1)
}

func TestAWriterCannotShortenATTLAfterARaise(t *testing.T) {
	for name, raiseFirst := range map[string]bool{"between its reads of the meta and the lanes": true, "after both": false} {
		t.Run(name, func(t *testing.T) {
			a, b := pairThen(t)
			if raiseFirst {
				a.Before(a.Store.Keys.Busy(rig.LowPage.Lane), func() { setKeep(t, b, longer) })
			}
			w, entries := rig.NewWriter(t, a.Store), []buffer.Entry{rig.Marks("active", then, "1")}
			setKeep(t, b, longer)
			if err := w.Write(t.Context(), entries).Err; redisrun.CauseOf(err) == redisrun.Stale {
				_, err = w.Sync(t.Context(), false)
				testkit.Must(t, errors.Join(err, w.Write(t.Context(), entries).Err))
			}
			wantKeep(t, b, longer, "plain:m", "journal", "unpacked")
		})
	}
}

func TestWhatIsWrittenDuringARaiseHasTheLongerTTL(t *testing.T) {
	a, b := pairThen(t)
	write(t, b, rig.Marks("login", then, "1"))
	a.Before("lengthen", func() { // a lane and an event that the pass has not listed
		write(t, b, rig.Marks("late", then, "ann"))
		b.Fold()
	})
	setKeep(t, a, longer)
	wantKeep(t, b, longer, "sheet:m")
}

func TestAFoldCannotShortenATTLAfterARaise(t *testing.T) {
	for _, moment := range []string{"claim", "sheets"} {
		t.Run("before its "+moment, func(t *testing.T) {
			a, b := pairThen(t)
			write(t, b, rig.Marks("login", then, "1"))
			a.Before(map[string]string{"claim": a.Store.Keys.Journal(rig.LowPage.Lane), "sheets": "sheets"}[moment], func() { setKeep(t, b, longer) })
			a.Fold()
			wantKeep(t, b, longer, "sheet:m", "sheet:h", "sheet:d")
		})
	}
}

func TestPackingAroundARaiseKeepsTheLongerTTL(t *testing.T) {
	for _, step := range []string{"copyRevision", "lengthen"} {
		a, b := pairThen(t)
		write(t, b, rig.Marks("active", then, "1"))
		b.Clock.Advance(2 * time.Minute)
		a.Before(step, func() { testkit.Must(t, b.Compactor.Pack(t.Context())) })
		setKeep(t, a, longer)
		wantKeep(t, a, longer, "packed:m")
	}
}

func TestARaiseIsPublishedOnlyOnceItsTTLsAre(t *testing.T) {
	a, b := pairThen(t)
	fill(t, a)
	a.CutAt("lengthen", changer(t, a, longer))
	if keep := recorded(t, b).Policy.Calendar.Keep; keep != rig.Week.Keep {
		t.Fatalf("queries go by %v while keys still expire by %v", keep, rig.Week.Keep)
	}
	testkit.Must(t, b.Admin.FinishKeep(t.Context()))
	if !recorded(t, b).Policy.Calendar.IsChanging() {
		t.Fatal("a background task took over a change whose lease is running")
	}
	testkit.Must(t, b.Server.Do("HSET", b.Store.Keys.Meta(), "keep_lease", time.Now().Add(-time.Minute).Unix()).Err())
	testkit.Must(t, b.Admin.FinishKeep(t.Context()))
	wantKeep(t, b, longer, everyKind...)
}

func TestARaiseStartsOverWhenAFailoverUndoesItsTTLs(t *testing.T) {
	a, b := pairThen(t)
	write(t, b, rig.Marks("login", then, "1"))
	b.Fold()
	a.At("lengthen", func(script redis.Cmder, send func()) {
		failOver := b.LagReplica() // whose keys have no TTL
		send()
		if script.Err() != nil {
			t.Errorf("the script that was to be undone failed: %v", script.Err())
		}
		failOver()
		b.Server.Do("EXPIRE", b.Store.Keys.Journal(rig.LowPage.Lane), recorded(t, b).Policy.JournalTTL())
	})
	setKeep(t, a, longer)
	wantKeep(t, b, longer, "sheet:d")
}

func TestAnEraseGoesByTheOldRetentionUntilDiscardingHasEnded(t *testing.T) {
	a, b := pairThen(t)
	old := []time.Time{then.Add(-100 * time.Minute), then.Add(-40 * time.Hour), then.Add(-6 * aDay)}
	for _, at := range old {
		write(t, b, rig.Marks("login", at, "1", "2"))
	}
	b.Fold()
	a.CutAt("shorten", changer(t, a, shorter))
	testkit.Must(t, b.Eraser("1")())
	for tier, at := range old {
		key := b.Store.Keys.Packed(store.Ref{Event: "login", Page: rig.LowPage, Bucket: rig.Week.Buckets(at.Unix())[tier], Sheet: true}.Location())
		value, _ := b.Server.Do("GET", key).Text()
		sheet, err := bitpage.DecodeSheet(value)
		testkit.Must(t, err)
		if users := sheet.Users("login").Bitmap().ToArray(); len(users) != 1 || users[0] != 2 {
			t.Errorf("%s holds %v, want only user 2", key, users)
		}
	}
}

func TestALateDiscardCannotUndoARaise(t *testing.T) {
	a, b := pairThen(t)
	write(t, b, rig.Marks("login", then, "1"))
	b.Fold()
	a.Before("shorten", func() { setKeep(t, b, longer) }) // which first finishes the other
	setKeep(t, a, shorter)
	wantKeep(t, b, longer, "sheet:m")
}

func TestTwoChangesAtOnceBothTakeEffect(t *testing.T) {
	for _, moment := range []string{"keep_revision", "copyRevision", "lengthen"} {
		a, b := pairThen(t)
		write(t, b, rig.Marks("login", then, "1"))
		b.Fold()
		a.Before(moment, func() { setKeep(t, b, calendar.Keep{calendar.Minute: time.Hour}) })
		setKeep(t, a, calendar.Keep{calendar.Day: 30 * aDay})
		wantKeep(t, b, calendar.Keep{time.Hour, rig.Week.Keep[calendar.Hour], 30 * aDay}, "sheet:m")
	}
}

func TestARaiseThatAnotherHasOvertakenDiscardsNothing(t *testing.T) {
	a, b := pairThen(t)
	a.Before("keep_revision", func() { setKeep(t, b, longer) })
	if err := a.Admin.SetKeep(t.Context(), calendar.Keep{calendar.Day: 10 * aDay}, false); !errors.Is(err, fault.ErrBadRequest) {
		t.Errorf("error = %v, want a refusal to lower", err)
	}
	wantKeep(t, b, longer)
}

func TestAChangeOutlivesAFailoverOfTheMeta(t *testing.T) {
	for name, restore := range map[string]func(t *testing.T, first, stranger *rig.Actor){
		"through a process that knew it": func(t *testing.T, first, _ *rig.Actor) { recorded(t, first) },
		"through a writer's lanes": func(t *testing.T, _, stranger *rig.Actor) {
			write(t, stranger, rig.Marks("active", then, "2"))
		},
		"through the next change": func(t *testing.T, _, stranger *rig.Actor) { setKeep(t, stranger, calendar.Keep{}) },
	} {
		t.Run(name, func(t *testing.T) {
			a, b := pairThen(t)
			write(t, a, rig.Marks("active", then, "1"))
			meta, err := a.Server.Do("DUMP", a.Store.Keys.Meta()).Text()
			testkit.Must(t, err)
			setKeep(t, a, longer)
			testkit.Must(t, a.Server.Do("RESTORE", a.Store.Keys.Meta(), 0, meta, "REPLACE").Err())
			restore(t, a, b)
			wantKeep(t, actorThen(t, a.Server), longer, "plain:d")
		})
	}
}

func TestAChangeOutlivesTheLossOfEverything(t *testing.T) {
	a, restarted := pairThen(t)
	setKeep(t, a, longer)
	testkit.Must(t, a.Server.Do("FLUSHALL").Err())
	recorded(t, restarted) // with the retention that it was started with
	recorded(t, a)
	wantKeep(t, restarted, longer)
}

func TestAWriterRegistersAgainWhatALoweringHasPruned(t *testing.T) {
	a, b := pairThen(t)
	w, old := rig.NewWriter(t, a.Store), then.Add(-6*aDay)
	testkit.Must(t, w.Write(t.Context(), []buffer.Entry{rig.Marks("login", old, "1")}).Err)
	setKeep(t, b, shorter)
	if events := recorded(t, b).NamedEvents; events != 0 {
		t.Fatalf("%d events are left, want none", events)
	}
	setKeep(t, b, longer)
	_, err := w.Sync(t.Context(), false)
	testkit.Must(t, errors.Join(err, w.Write(t.Context(), []buffer.Entry{rig.Marks("login", old, "2")}).Err))
	wantRegistered(t, b, "login", old)
}

func wantRegistered(t *testing.T, a *rig.Actor, event string, at time.Time) {
	t.Helper()
	found, err := a.Store.ReadMetadata(t.Context(), event)
	testkit.Must(t, err)
	if !found.Registry[event][store.InSheets].Holds(calendar.DateOf(at)) {
		t.Errorf("the registry of %s is %v, which lacks %v", event, found.Registry[event], at)
	}
}

func TestARaiseDoesNotLetInMarksWhoseErasesHaveExpired(t *testing.T) {
	a, _ := pairThen(t)
	recorded(t, a)
	testkit.Must(t, a.Server.Do("HSET", a.Store.Keys.Meta(), "created", then.Add(-100*aDay).Unix()).Err())
	setKeep(t, a, longer)
	backfill := rig.Marks("login", then.Add(-20*aDay), "1")
	spooled := rig.Marks("login", then.Add(-20*aDay), "2")
	spooled.Begun = then.Add(-20 * aDay)
	outcome := rig.NewWriter(t, a.Store).Write(t.Context(), []buffer.Entry{backfill, spooled})
	if len(outcome.Landed) != 1 || !outcome.Landed[0].Users.Has("1") || len(outcome.Refused) != 1 || !errors.Is(outcome.Refused[0].Err, fault.ErrTooOld) {
		t.Errorf("outcome = %+v, want the back-fill taken and the old marks refused", outcome)
	}
}

func TestAPruneFromBeforeARaiseRemovesNothingThatIsKept(t *testing.T) {
	a, b := pairThen(t)
	old := then.Add(-20 * aDay)
	a.Before(a.Store.Keys.Registry("active"), func() {
		setKeep(t, b, longer)
		write(t, b, rig.Marks("active", old, "1"))
	})
	testkit.Must(t, a.Compactor.Prune(t.Context()))
	wantRegistered(t, b, "active", old)
}

func TestAnEraseFromBeforeARaiseDoesNotShortenItsLog(t *testing.T) {
	a, b := pairThen(t)
	a.Before(a.Store.Keys.EraseLog(rig.LowPage.Lane), func() { setKeep(t, b, longer) })
	testkit.Must(t, a.Eraser("1")())
	wantKeep(t, b, longer, "erased")
}
