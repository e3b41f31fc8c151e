package upkeep_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/redisrun"
	"github.com/rollcall/rollcall/internal/store/journal"
)

func TestFoldStartsOverWhenAFailoverUndoesItsSheets(t *testing.T) {
	a, b := realPair(t)
	b.mark("login", "1")
	a.before("finish", b.lagReplica())
	a.fold()
	b.wantAnswer("login", "1")
}

func TestFoldDoesNotPassARecordThatReplacedTheOneItRead(t *testing.T) {
	a, b := realPair(t)
	b.mark("login", "1")
	failOver := b.lagReplica()
	b.mark("login", "2")
	a.before("sheets", func() {
		failOver()
		b.mark("login", "3") // as long as the lost record, so only the tag differs
	})
	a.fold()
	b.wantAnswer("login", "1", "3")
}

func TestOvertakenFoldDoesNotMoveTheMarkBackToTrimmedRecords(t *testing.T) {
	eachPair(t, func(t *testing.T, a, b *actor) {
		b.mark("login", "1")
		a.before("finish", func() {
			b.mark("login", "2")
			for range 3 { // one to fold, and two to trim
				b.fold()
				b.Clock.Advance(2 * time.Minute)
			}
		})
		a.fold()
		if b.wantAnswer("login", "1", "2") != 0 {
			t.Error("the answer warns of lost data")
		}
	})
}

func TestLateFoldDoesNotOverwriteANewerSheet(t *testing.T) {
	eachPair(t, func(t *testing.T, a, b *actor) {
		b.mark("login", "1")
		b.fold()
		b.mark("login", "2")
		late := a.cutAt("sheets", a.tryFold)
		b.mark("login", "3")
		var lateErr error
		b.before("finish", func() { lateErr = a.Server.Client().Do(t.Context(), late...).Err() })
		b.fold()
		b.wantAnswer("login", "1", "2", "3")
		if !redis.HasErrorPrefix(lateErr, "STALE") {
			t.Errorf("the late script's error is %v, want STALE", lateErr)
		}
	})
}

func TestFoldStoresNoUserWhoseEraseBeganAfterItsClaim(t *testing.T) {
	eachPair(t, func(_ *testing.T, a, b *actor) {
		b.mark("login", "1", "2")
		a.before("sheets", func() { b.cutAt("list", b.eraser("1")) })
		a.fold()
		b.wantInSheet("login", calendar.Day, 2)
	})
}

func TestFoldOvertakenByAnEraseDoesNotReviveTheUser(t *testing.T) {
	eachPair(t, func(t *testing.T, a, b *actor) {
		b.mark("login", "1") // alone, so that the erase leaves the sheets as the fold read them
		a.before("sheets", func() { must(t, b.eraser("1")()) })
		a.fold()
		b.wantAnswer("login")
	})
}

func TestReaderKeepsUnfoldedMarksOfEventsItHasNotAskedAbout(t *testing.T) {
	eachPair(t, func(_ *testing.T, a, b *actor) {
		b.mark("login", "1")
		a.wantAnswer("login", "1")
		b.mark("search", "2")
		a.wantAnswer("login", "1") // passes the record, which Redis does not send again
		a.wantAnswer("search", "2")
	})
}

func TestReaderKeepsUnfoldedMarksWhenItChecksEveryPageAgain(t *testing.T) {
	eachPair(t, func(_ *testing.T, a, b *actor) {
		b.mark("login", "1")
		a.wantAnswer("login", "1")
		b.Server.Do("HSET", b.Store.Keys.State(lowPage.Lane), "written", "a write without a record")
		a.wantAnswer("login", "1")
		b.mark("login", "2")
		a.wantAnswer("login", "1", "2")
	})
}

func TestReaderMissesNoMarkThatIsFoldedJustAfterItReadTheSheet(t *testing.T) {
	for _, concurrent := range []bool{false, true} {
		t.Run(fmt.Sprint("another query sees the fold=", concurrent), func(t *testing.T) {
			eachPair(t, func(_ *testing.T, a, b *actor) {
				b.mark("login", "1")
				b.mark("search", "2")
				b.wantAnswer("login", "1") // so that Redis knows the scripts
				a.at(a.sheetKey("login", calendar.Minute), func(_ redis.Cmder, send func()) {
					send()
					b.fold()
					if concurrent {
						a.wantAnswer("search", "2")
					}
				})
				a.wantAnswer("login", "1")
				a.wantAnswer("login", "1")
			})
		})
	}
}

func TestReaderDropsAPageThatItReadAheadOfAFailover(t *testing.T) {
	a, b := realPair(t)
	b.mark("login", "1")
	b.fold()
	failOver := b.lagReplica()
	// The reader's place in the journal survives the failover. What it reads in the sheets does not.
	a.before(a.sheetKey("login", calendar.Minute), func() {
		b.mark("login", "2")
		b.fold()
	})
	a.wantAnswer("login", "1", "2")
	failOver()
	b.mark("login", "3")
	a.wantAnswer("login", "1", "3")
}

func TestEraseThatIsCutShortHidesTheUserUntilAnotherProcessFinishesIt(t *testing.T) {
	for _, step := range []string{"list", "sheets", "clear"} {
		t.Run(step, func(t *testing.T) {
			eachPair(t, func(t *testing.T, a, b *actor) {
				b.mark("login", "1", "2")
				b.fold()
				b.mark("search", "1", "3")
				b.wantAnswer("login", "1", "2")
				a.cutAt(step, a.eraser("1"))
				wantGone := func() {
					t.Helper()
					b.wantAnswer("login", "2")
					b.wantAnswer("search", "3")
					newActor(t, b.Server).wantAnswer("login", "2")
				}
				wantGone()
				must(t, b.Admin.FinishErasing(t.Context()))
				wantGone()
				b.wantInSheet("login", calendar.Day, 2)
				b.mark("login", "1")
				b.wantAnswer("login", "1", "2")
			})
		})
	}
}

func TestEraseOfUnfoldedMarksKeepsTheOthersAndLeavesNoRecordOfTheUser(t *testing.T) {
	eachPair(t, func(t *testing.T, a, b *actor) {
		b.mark("login", "1", "2")
		b.wantAnswer("login", "1", "2")
		b.mark("login", "1", "3") // a record that b's cache has yet to see
		must(t, a.eraser("1")())
		records, err := a.Server.Do("ZRANGE", a.Store.Keys.Journal(lowPage.Lane), 0, -1).StringSlice()
		must(t, err)
		for _, text := range records {
			record, err := journal.Parse(lowPage.Lane, text)
			must(t, err)
			for _, change := range record.Changes {
				if change.Users.Bitmap().Contains(1) {
					t.Error("the journal still lists the user")
				}
			}
		}
		b.wantAnswer("login", "2", "3")
		a.fold()
		if a.wantAnswer("login", "2", "3") != 0 {
			t.Error("the answer warns of lost data")
		}
	})
}

func TestAppendDoesNotHideAnEarlierChangeThatHasNoRecord(t *testing.T) {
	eachPair(t, func(t *testing.T, a, b *actor) {
		b.mark("login", "1", "2")
		b.fold()
		a.wantAnswer("login", "1", "2")
		must(t, b.eraser("1")())
		b.mark("search", "3") // replaces the write version, which was the only sign of the erase
		a.wantAnswer("login", "2")
	})
}

func TestDamagedSheetHoldsUpNoOtherAndGetsItsMarksOnceMended(t *testing.T) {
	if bitpage.SlotOf("login") == bitpage.SlotOf("search") {
		t.Fatal("the events share a sheet")
	}
	eachPair(t, func(t *testing.T, a, b *actor) {
		b.mark("login", "1")
		b.fold()
		key := b.sheetKey("login", calendar.Day)
		whole := b.Server.Do("GET", key).Val()
		b.Server.Do("SET", key, "not a sheet")
		b.mark("login", "2")
		b.mark("search", "3")
		if err := a.tryFold(); redisrun.CauseOf(err) != redisrun.BadKey || !strings.Contains(err.Error(), key) {
			t.Errorf("the fold's error is %v, want one about %s", err, key)
		}
		b.wantInSheet("login", calendar.Hour, 1, 2)
		b.wantInSheet("search", calendar.Day, 3)
		b.wantAnswer("search", "3")

		b.Server.Do("SET", key, whole)
		b.wantAnswer("login", "1", "2")
		a.fold()
		b.wantInSheet("login", calendar.Day, 1, 2)
	})
}

func TestFullRedisStillFoldsAndErases(t *testing.T) {
	a, b := realPair(t)
	b.mark("login", "1")
	b.fold() // so that no trim is due, which would let the next claim through by itself
	b.mark("login", "2")
	b.Server.Do("CONFIG", "SET", "maxmemory", "1")
	if err := b.Server.Client().Set(t.Context(), "probe", "", 0).Err(); !redis.HasErrorPrefix(err, "OOM") {
		t.Fatalf("a write got %v, want OOM", err)
	}
	a.fold()
	b.wantInSheet("login", calendar.Day, 1, 2)
	must(t, a.eraser("1")())
	b.wantInSheet("login", calendar.Day, 2)
	b.wantAnswer("login", "2")
}
