package upkeep_test

import (
	"fmt"
	"testing"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/redisrun"
	"github.com/rollcall/rollcall/internal/store"
	"github.com/rollcall/rollcall/internal/store/read"
	"github.com/rollcall/rollcall/internal/testkit/storetest"
)

func TestReaderTakesUnfoldedMarksBackWhenAFailoverUndoesAFold(t *testing.T) {
	for _, duringQuery := range []bool{false, true} {
		a, b := realPair(t)
		b.mark("login", "1")
		b.mark("search", "2")
		failOver := b.lagReplica()
		b.fold()
		a.wantAnswer("search", "2")
		if duringQuery {
			a.before(a.sheetKey("login", calendar.Minute), failOver)
			view, err := a.Reader.View(t.Context(), bitpage.AllLanes, "login")
			must(t, err)
			source := storetest.Source("login", calendar.Minute, noon)
			err = view.Read(t.Context(), read.Plan{
				Sources: []store.Source{source}, Pages: []bitpage.Page{{}},
				Visit: func(bitpage.Page, int, bitpage.Parts) error { return nil },
			})
			if redisrun.CauseOf(err) != redisrun.Stale {
				t.Errorf("the read's error is %v, want one that has the query start again", err)
			}
		} else {
			failOver()
		}
		a.wantAnswer("login", "1")
	}
}

func TestReaderForgetsRecordsThatAFailoverHasLost(t *testing.T) {
	a, b := realPair(t)
	b.mark("login", "1")
	b.fold()
	failOver := b.lagReplica()
	b.mark("login", "2")
	a.wantAnswer("login", "1", "2")
	failOver()
	b.mark("login", "3", "4", "5")
	a.wantAnswer("login", "1", "3", "4", "5")
}

func TestFoldChecksTheSheetsThatItFoundComplete(t *testing.T) {
	a, b := realPair(t)
	b.mark("login", "1")
	failOver := b.lagReplica()
	b.cutAt("finish", b.tryFold)
	a.before("sheets", failOver)
	a.fold()
	newActor(t, b.Server).wantAnswer("login", "1")
}

func TestEraseThatMeetsADamagedSheetHidesNoLaterMark(t *testing.T) {
	eachPair(t, func(t *testing.T, a, b *actor) {
		b.mark("login", "1")
		b.fold()
		b.Server.Do("SET", b.sheetKey("login", calendar.Day), "not a sheet")
		if err := a.eraser("1")(); redisrun.CauseOf(err) != redisrun.BadKey {
			t.Fatalf("the erase's error is %v, want one about the sheet", err)
		}
		b.mark("search", "1")
		a.wantAnswer("search", "1")
	})
}

func TestReaderFarBehindInOneLaneIsNotFailedByIdleOthers(t *testing.T) {
	eachPair(t, func(_ *testing.T, a, b *actor) {
		var names []string
		for i := range 100 {
			names = append(names, fmt.Sprint("user", i))
		}
		b.mark("login", names...)
		for range 2 {
			a.wantAnswer("login", names...)
			for i := range 200 {
				b.mark(fmt.Sprint("lesson", i%5), names[0])
			}
		}
	})
}

func TestReaderWhosePlaceWasTrimmedReportsNoLoss(t *testing.T) {
	eachPair(t, func(t *testing.T, a, b *actor) {
		b.mark("login", "1")
		a.wantAnswer("login", "1")
		b.mark("login", "2")
		must(t, b.eraser("2")())
		b.mark("login", "3")
		if lostAt := storetest.WantAnswer(t, a.Reader, "login", noon, "1", "3"); lostAt != 0 {
			t.Errorf("a loss is reported at %d", lostAt)
		}
	})
}
