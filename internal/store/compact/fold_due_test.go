package compact_test

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/buffer"
	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/redisrun"
	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
	"github.com/rollcall/rollcall/internal/testkit/rig"
)

func waitingBytes(t *testing.T, a *rig.Actor) int64 {
	t.Helper()
	return testkit.Get(a.Store.Usage(t.Context()))(t).UnfoldedBytes
}

// leaveCostlyFold has one user of "login" wait in the journal for three sheets of 900.
func leaveCostlyFold(t *testing.T, a *rig.Actor) {
	t.Helper()
	a.Mark("login", testkit.Numbers(0, 900)...)
	a.Fold()
	a.Mark("login", "900")
	wantFolded(t, a, a.Compactor.FoldOwn, false)
}

func wantFolded(t *testing.T, a *rig.Actor, fold func(context.Context) error, want bool) {
	t.Helper()
	testkit.Must(t, fold(t.Context()))
	if waiting := waitingBytes(t, a); (waiting == 0) != want {
		t.Fatalf("%d bytes wait, but folded should be %v", waiting, want)
	}
}

// setLastFold puts the last fold at some time from now, by Redis's clock.
func setLastFold(a *rig.Actor, offset time.Duration) {
	a.Server.Do("HSET", a.Store.Keys.State(0), "folded_at", time.Now().Add(offset).Unix())
}

// repeated returns records of about 3 kB each, all for one page that is not busy.
func repeated(records int) []buffer.Entry {
	return slices.Repeat([]buffer.Entry{rig.Marks("login", rig.Noon, testkit.Numbers(0, bitpage.BusyUsers-1)...)}, records)
}

func TestRecordsWaitOnlyWhileTheirFoldWouldRewriteMuchMore(t *testing.T) {
	rig.EachPair(t, func(t *testing.T, a, b *rig.Actor) {
		for _, id := range []string{"1", "2"} {
			a.Mark("login", id)
			wantFolded(t, a, a.Compactor.FoldOwn, true)
		}
		leaveCostlyFold(t, a)
		wantFolded(t, b, b.Compactor.FoldAll, false)
		b.WantAnswer("login", testkit.Numbers(0, 901)...)

		a.Mark("search", testkit.Numbers(0, 600)...)
		wantFolded(t, a, a.Compactor.FoldOwn, true)
	})
}

func TestRecordsOfBusyPagesDoNotPileUpBehindOneThatWaits(t *testing.T) {
	rig.EachActor(t, func(t *testing.T, a *rig.Actor) {
		leaveCostlyFold(t, a)
		a.Mark("search", rig.Crowd(0)...)
		wantFolded(t, a, a.Compactor.FoldOwn, true)
	})
}

func TestALargeBackFillMakesNoLaterRecordWait(t *testing.T) {
	rig.EachActor(t, func(t *testing.T, a *rig.Actor) {
		rig.Write(t, a.Store, rig.Marks("login", rig.Noon.Add(-24*time.Hour), testkit.Numbers(0, 900)...))
		a.Fold()
		a.Mark("login", "1")
		wantFolded(t, a, a.Compactor.FoldOwn, true)
	})
}

func TestALaneIsFoldedLongBeforeItsJournalIsFull(t *testing.T) {
	a := rig.NewActor(t, redistest.Real(t))
	leaveCostlyFold(t, a)
	a.Server.Do("HSET", a.Store.Keys.State(0), "fold_bytes", 100<<20)
	rig.Write(t, a.Store, repeated(300)...)
	wantFolded(t, a, a.Compactor.FoldOwn, false)
	rig.Write(t, a.Store, repeated(60)...)
	wantFolded(t, a, a.Compactor.FoldOwn, true)
}

// A process looks at every lane once a minute, so a record must be due within four.
func TestNoRecordWaitsOverFiveMinutes(t *testing.T) {
	const almostFour = 4*time.Minute - 5*time.Second
	rig.EachPair(t, func(t *testing.T, a, b *rig.Actor) {
		leaveCostlyFold(t, a)
		setLastFold(a, -3*time.Minute)
		wantFolded(t, b, b.Compactor.FoldAll, false)
		for i, offset := range []time.Duration{-almostFour, time.Hour} { // a failover can put Redis's clock back
			a.Mark("login", strconv.Itoa(901+i))
			setLastFold(a, offset)
			started := rig.NewActor(t, a.Server)
			wantFolded(t, started, started.Compactor.FoldAll, true)
		}

		a.Mark("login", "910")
		wantFolded(t, b, b.Compactor.FoldAll, false)
		b.Clock.Advance(almostFour)
		wantFolded(t, b, b.Compactor.FoldAll, true)
	})
}

func TestAnIdleProcessDoesNotKeepLookingAtRecordsThatWait(t *testing.T) {
	a := rig.NewActor(t, redistest.Mini(t))
	leaveCostlyFold(t, a)
	sent := redistest.Record(a.Client)
	testkit.Must(t, a.Compactor.FoldOwn(t.Context()))
	if commands := sent.Commands(); len(commands) > 0 {
		t.Errorf("it has sent %v", commands)
	}
}

func TestAProcessDoesNotFoldALaneThatAnotherHasFoldedSinceItsLook(t *testing.T) {
	rig.EachPair(t, func(t *testing.T, a, b *rig.Actor) {
		a.Fold() // so that Redis has the script
		a.Mark("login", "1")
		afterScript(a, "look", func() { leaveCostlyFold(t, b) })
		wantFolded(t, a, a.Compactor.FoldOwn, false)
	})
}

func TestALongFoldKeepsItsLease(t *testing.T) {
	rig.EachPair(t, func(t *testing.T, a, b *rig.Actor) {
		a.Mark("login", "1")
		a.Before("sheets", func() {
			a.Server.Do("HSET", a.Store.Keys.State(0), "lease", time.Now().Add(-time.Minute).UnixMilli())
			a.Before("finish", func() { wantFolded(t, b, b.Compactor.FoldAll, false) })
		})
		wantFolded(t, a, a.Compactor.FoldOwn, true)
	})
}

func TestADamagedSheetIsReportedAtEveryLook(t *testing.T) {
	rig.EachActor(t, func(t *testing.T, a *rig.Actor) {
		leaveCostlyFold(t, a)
		a.Server.Do("SET", a.SheetKey("login", calendar.Day), "not a sheet")
		a.Server.Breaks(redistest.SoundValues, redistest.Expiring)
		_ = a.TryFold()
		if err := a.Compactor.FoldAll(t.Context()); redisrun.CauseOf(err) != redisrun.BadKey {
			t.Errorf("the error is %v, want one about the sheet", err)
		}
	})
}

func TestAFoldWritesEachSheetOnceHoweverManyRecordsItTakes(t *testing.T) {
	a := rig.NewActor(t, redistest.Real(t))
	for user := range 6 {
		rig.Write(t, a.Store, append(repeated(100), rig.Marks("search", rig.Noon, strconv.Itoa(user)))...)
	}
	a.Server.Do("CONFIG", "RESETSTAT")
	wantFolded(t, a, a.Compactor.FoldOwn, true)
	if stats := a.Server.Info("cmdstat_set"); !strings.HasPrefix(stats, "calls=6,") {
		t.Errorf("SET has %s, want 6 calls: three tiers of two events", stats)
	}
	a.WantInSheet("search", calendar.Day, 0, 1, 2, 3, 4, 5)
}

// afterScript calls do just after the next script that has the argument. Redis must know that script already.
func afterScript(a *rig.Actor, arg string, do func()) {
	a.At(arg, func(_ redis.Cmder, send func()) {
		send()
		do()
	})
}

func TestAFoldDoesNotJoinRecordsFromBothSidesOfAFailover(t *testing.T) {
	a, b := rig.RealPair(t)
	a.Fold() // so that Redis has the script
	b.Mark("search", "1")
	failOver := b.LagReplica()
	write := func(id string) {
		b.Mark("search", id)
		rig.Write(t, b.Store, repeated(100)...)
	}
	write("2")
	afterScript(a, "urgent", func() {
		failOver()
		write("3") // as long as the lost records, so only the tags differ
	})
	a.Fold()
	a.WantInSheet("search", calendar.Day, 1, 3)
}

func TestAFoldTakesNoTrimBetweenItsReadsForALoss(t *testing.T) {
	a, b := rig.RealPair(t)
	a.Fold() // so that Redis has the script
	rig.Write(t, b.Store, repeated(100)...)
	afterScript(a, "urgent", func() {
		for range 3 { // one to fold, and two to trim
			b.Fold()
			b.Clock.Advance(2 * time.Minute)
		}
		b.Mark("search", "1")
	})
	a.Fold()
	if b.WantAnswer("search", "1") != 0 {
		t.Error("the answer warns of lost data")
	}
}
