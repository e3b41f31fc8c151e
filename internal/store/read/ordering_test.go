package read_test

import (
	"fmt"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/redisrun"
	"github.com/rollcall/rollcall/internal/store"
	"github.com/rollcall/rollcall/internal/store/read"
	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
	"github.com/rollcall/rollcall/internal/testkit/rig"
)

func TestReaderKeepsUnfoldedMarksOfEventsItHasNotAskedAbout(t *testing.T) {
	rig.EachPair(t, func(_ *testing.T, a, b *rig.Actor) {
		b.Mark("login", "1")
		a.WantAnswer("login", "1")
		b.Mark("search", "2")
		a.WantAnswer("login", "1") // passes the record, which Redis does not send again
		a.WantAnswer("search", "2")
	})
}

func TestReaderKeepsUnfoldedMarksWhenItChecksEveryPageAgain(t *testing.T) {
	rig.EachPair(t, func(_ *testing.T, a, b *rig.Actor) {
		b.Mark("login", "1")
		a.WantAnswer("login", "1")
		b.Server.Do("HSET", b.Store.Keys.State(rig.LowPage.Lane), "written", "a write without a record")
		a.WantAnswer("login", "1")
		b.Mark("login", "2")
		a.WantAnswer("login", "1", "2")
	})
}

func TestReaderMissesNoMarkThatIsFoldedJustAfterItReadTheSheet(t *testing.T) {
	for _, concurrent := range []bool{false, true} {
		t.Run(fmt.Sprint("another query sees the fold=", concurrent), func(t *testing.T) {
			rig.EachPair(t, func(_ *testing.T, a, b *rig.Actor) {
				b.Mark("login", "1")
				b.Mark("search", "2")
				b.WantAnswer("login", "1") // so that Redis knows the scripts
				a.At(a.SheetKey("login", calendar.Minute), func(_ redis.Cmder, send func()) {
					send()
					b.Fold()
					if concurrent {
						a.WantAnswer("search", "2")
					}
				})
				a.WantAnswer("login", "1")
				a.WantAnswer("login", "1")
			})
		})
	}
}

func TestReaderDropsAPageThatItReadAheadOfAFailover(t *testing.T) {
	a, b := rig.RealPair(t)
	b.Mark("login", "1")
	b.Fold()
	failOver := b.LagReplica()
	// The reader's place in the journal survives the failover. What it reads in the sheets does not.
	a.Before(a.SheetKey("login", calendar.Minute), func() {
		b.Mark("login", "2")
		b.Fold()
	})
	a.WantAnswer("login", "1", "2")
	failOver()
	b.Mark("login", "3")
	a.WantAnswer("login", "1", "3")
}

func TestAppendDoesNotHideAnEarlierChangeThatHasNoRecord(t *testing.T) {
	rig.EachPair(t, func(t *testing.T, a, b *rig.Actor) {
		b.Mark("login", "1", "2")
		b.Fold()
		a.WantAnswer("login", "1", "2")
		testkit.Must(t, b.Eraser("1")())
		b.Mark("search", "3") // replaces the write version, which was the only sign of the erase
		a.WantAnswer("login", "2")
	})
}

func TestReaderTakesUnfoldedMarksBackWhenAFailoverUndoesAFold(t *testing.T) {
	for _, duringQuery := range []bool{false, true} {
		a, b := rig.RealPair(t)
		b.Mark("login", "1")
		b.Mark("search", "2")
		failOver := b.LagReplica()
		b.Fold()
		a.WantAnswer("search", "2")
		if duringQuery {
			a.Before(a.SheetKey("login", calendar.Minute), failOver)
			query, err := a.Reader.Begin(t.Context(), bitpage.AllLanes, "login")
			testkit.Must(t, err)
			source := rig.Source("login", calendar.Minute, rig.Noon)
			err = query.Read(t.Context(), read.Plan{
				Sources: []store.Source{source}, Pages: []bitpage.Page{{}},
				Visit: func(bitpage.Page, int, bitpage.Parts) error { return nil },
			})
			if redisrun.CauseOf(err) != redisrun.Stale {
				t.Errorf("the read's error is %v, want one that has the query start again", err)
			}
		} else {
			failOver()
		}
		a.WantAnswer("login", "1")
	}
}

func TestReaderForgetsRecordsThatAFailoverHasLost(t *testing.T) {
	a, b := rig.RealPair(t)
	b.Mark("login", "1")
	b.Fold()
	failOver := b.LagReplica()
	b.Mark("login", "2")
	a.WantAnswer("login", "1", "2")
	failOver()
	b.Mark("login", "3", "4", "5")
	a.WantAnswer("login", "1", "3", "4", "5")
}

func TestReaderFarBehindInOneLaneIsNotFailedByIdleOthers(t *testing.T) {
	redistest.Slow(t)
	rig.EachPair(t, func(_ *testing.T, a, b *rig.Actor) {
		var names []string
		for i := range 100 {
			names = append(names, fmt.Sprint("user", i))
		}
		b.Mark("login", names...)
		for range 2 {
			a.WantAnswer("login", names...)
			for i := range 200 {
				b.Mark(fmt.Sprint("lesson", i%5), names[0])
			}
		}
	})
}

func TestReaderWhosePlaceWasTrimmedReportsNoLoss(t *testing.T) {
	rig.EachPair(t, func(t *testing.T, a, b *rig.Actor) {
		b.Mark("login", "1")
		a.WantAnswer("login", "1")
		b.Mark("login", "2")
		testkit.Must(t, b.Eraser("2")())
		b.Mark("login", "3")
		if lostAt := rig.WantAnswer(t, a.Reader, "login", rig.Noon, "1", "3"); lostAt != 0 {
			t.Errorf("a loss is reported at %d", lostAt)
		}
	})
}

func TestAQueryThatMissedAnEventInAGapLeavesNoLowCountOfItsPattern(t *testing.T) {
	rig.EachPair(t, func(t *testing.T, a, b *rig.Actor) {
		begin := func() *read.Query {
			return testkit.Get(a.Reader.Begin(t.Context(), bitpage.AllLanes, "course:*"))(t)
		}
		count := func(begun *read.Query) int {
			source := rig.Source("course:*", calendar.Day, rig.Noon)
			return testkit.Get(begun.Count(t.Context(), []store.Source{source}, []bitpage.Page{rig.LowPage}, nil))(t)
		}
		b.Mark("course:1", "1")
		b.Mark("login", "9")
		early := begin()

		b.Mark("course:2", "2")
		testkit.Must(t, b.Eraser("9")()) // which trims the record of course:2
		a.WantAnswer("login")
		count(early)
		if got := count(begin()); got != 2 {
			t.Errorf("a later query counts %d users, want 2", got)
		}
	})
}
