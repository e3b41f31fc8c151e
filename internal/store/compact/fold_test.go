package compact_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/redisrun"
	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/rig"
)

func TestFoldStartsOverWhenAFailoverUndoesItsSheets(t *testing.T) {
	a, b := rig.RealPair(t)
	b.Mark("login", "1")
	a.Before("finish", b.LagReplica())
	a.Fold()
	b.WantAnswer("login", "1")
}

func TestFoldDoesNotPassARecordThatReplacedTheOneItRead(t *testing.T) {
	a, b := rig.RealPair(t)
	b.Mark("login", "1")
	failOver := b.LagReplica()
	b.Mark("login", "2")
	a.Before("sheets", func() {
		failOver()
		b.Mark("login", "3") // as long as the lost record, so only the tag differs
	})
	a.Fold()
	b.WantAnswer("login", "1", "3")
}

func TestOvertakenFoldDoesNotMoveTheMarkBackToTrimmedRecords(t *testing.T) {
	rig.EachPair(t, func(t *testing.T, a, b *rig.Actor) {
		b.Mark("login", "1")
		a.Before("finish", func() {
			b.Mark("login", "2")
			for range 3 { // one to fold, and two to trim
				b.Fold()
				b.Clock.Advance(2 * time.Minute)
			}
		})
		a.Fold()
		if b.WantAnswer("login", "1", "2") != 0 {
			t.Error("the answer warns of lost data")
		}
	})
}

func TestLateFoldDoesNotOverwriteANewerSheet(t *testing.T) {
	rig.EachPair(t, func(t *testing.T, a, b *rig.Actor) {
		b.Mark("login", "1")
		b.Fold()
		b.Mark("login", "2")
		late := a.CutAt("sheets", a.TryFold)
		b.Mark("login", "3")
		var lateErr error
		b.Before("finish", func() { lateErr = a.Server.Client().Do(t.Context(), late...).Err() })
		b.Fold()
		b.WantAnswer("login", "1", "2", "3")
		if !redis.HasErrorPrefix(lateErr, "STALE") {
			t.Errorf("the late script's error is %v, want STALE", lateErr)
		}
	})
}

func TestFoldStoresNoUserWhoseEraseBeganAfterItsClaim(t *testing.T) {
	rig.EachPair(t, func(_ *testing.T, a, b *rig.Actor) {
		b.Mark("login", "1", "2")
		a.Before("sheets", func() { b.CutAt("list", b.Eraser("1")) })
		a.Fold()
		b.WantInSheet("login", calendar.Day, 2)
	})
}

func TestFoldOvertakenByAnEraseDoesNotReviveTheUser(t *testing.T) {
	rig.EachPair(t, func(t *testing.T, a, b *rig.Actor) {
		b.Mark("login", "1") // alone, so that the erase leaves the sheets as the fold read them
		a.Before("sheets", func() { testkit.Must(t, b.Eraser("1")()) })
		a.Fold()
		b.WantAnswer("login")
	})
}

func TestDamagedSheetHoldsUpNoOtherAndGetsItsMarksOnceMended(t *testing.T) {
	if bitpage.SlotOf("login") == bitpage.SlotOf("search") {
		t.Fatal("the events share a sheet")
	}
	rig.EachPair(t, func(t *testing.T, a, b *rig.Actor) {
		b.Mark("login", "1")
		b.Fold()
		key := b.SheetKey("login", calendar.Day)
		whole := b.Server.Do("GET", key).Val()
		b.Server.Do("SET", key, "not a sheet")
		b.Mark("login", "2")
		b.Mark("search", "3")
		if err := a.TryFold(); redisrun.CauseOf(err) != redisrun.BadKey || !strings.Contains(err.Error(), key) {
			t.Errorf("the fold's error is %v, want one about %s", err, key)
		}
		b.WantInSheet("login", calendar.Hour, 1, 2)
		b.WantInSheet("search", calendar.Day, 3)
		b.WantAnswer("search", "3")

		b.Server.Do("SET", key, whole)
		b.WantAnswer("login", "1", "2")
		a.Fold()
		b.WantInSheet("login", calendar.Day, 1, 2)
	})
}

func TestFullRedisStillFoldsAndErases(t *testing.T) {
	a, b := rig.RealPair(t)
	b.Mark("login", "1")
	b.Fold() // so that no trim is due, which would let the next claim through by itself
	b.Mark("login", "2")
	b.Server.Do("CONFIG", "SET", "maxmemory", "1")
	if err := b.Server.Client().Set(t.Context(), "probe", "", 0).Err(); !redis.HasErrorPrefix(err, "OOM") {
		t.Fatalf("a write got %v, want OOM", err)
	}
	a.Fold()
	b.WantInSheet("login", calendar.Day, 1, 2)
	testkit.Must(t, a.Eraser("1")())
	b.WantInSheet("login", calendar.Day, 2)
	b.WantAnswer("login", "2")
}

func TestFoldChecksTheSheetsThatItFoundComplete(t *testing.T) {
	a, b := rig.RealPair(t)
	b.Mark("login", "1")
	failOver := b.LagReplica()
	b.CutAt("finish", b.TryFold)
	a.Before("sheets", failOver)
	a.Fold()
	rig.NewActor(t, b.Server).WantAnswer("login", "1")
}

func TestAFoldClaimedDuringAnEraseKeepsAMarkMadeAfterIt(t *testing.T) {
	a, b := rig.RealPair(t)
	c := rig.NewActor(t, a.Server)
	c.Mark("search", "7", "8")
	a.Fold()
	claimed, goOn, done := make(chan bool), make(chan bool), make(chan error)
	b.Before("clear", func() {
		rig.Write(t, c.Store, repeated(100)...)
		afterScript(a, "look", func() {
			a.At(fmt.Sprint(a.Server.Do("HGET", a.Store.Keys.State(0), "folded").Val()), func(_ redis.Cmder, send func()) {
				send()
				claimed <- true
				<-goOn
			})
		})
		go func() { done <- a.Compactor.FoldAll(t.Context()) }()
		select {
		case <-claimed:
		case err := <-done:
			t.Fatal("no claim", err)
		}
	})
	testkit.Must(t, b.Eraser("7")())
	c.Mark("search", "7")
	c.WantAnswer("search", "7", "8")
	close(goOn)
	testkit.Must(t, <-done)
	rig.WantStored(t, c.Store, "search", rig.Noon, "7", "8")
}
