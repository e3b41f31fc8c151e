package admin_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/redisrun"
	"github.com/rollcall/rollcall/internal/store/journal"
	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
	"github.com/rollcall/rollcall/internal/testkit/rig"
)

// fakeBridge has a key for the present minute alone.
type fakeBridge struct {
	cleared map[string][]int64
	err     error
}

func (fakeBridge) MinutesAt(now time.Time) []int64 { return []int64{calendar.MinuteOf(now)} }

func (b fakeBridge) Clear(_ context.Context, ids []string, minutes []int64) error {
	if b.err == nil {
		b.cleared[ids[0]] = append(b.cleared[ids[0]], minutes...)
	}
	return b.err
}

func TestAnEraseReachesEveryEventTierAndForm(t *testing.T) {
	rig.EachActor(t, func(t *testing.T, a *rig.Actor) {
		closed, everybody := rig.Noon.Add(-time.Hour), []string{"7", "8", "ada", "alan"}
		rig.Write(t, a.Store, rig.Marks("active", rig.Noon, everybody...), rig.Marks("review", closed, everybody...))
		for _, id := range []string{"7", "ada", "never-seen"} {
			testkit.Must(t, a.Admin.Erase(t.Context(), "", nil, id))
		}
		rig.WantStored(t, a.Store, "active", rig.Noon, "8", "alan")
		rig.WantStored(t, a.Store, "review", closed, "8", "alan")
		if dictionary, bits, err := a.Store.LookUp(t.Context(), []string{"ada"}); err != nil || len(bits) > 0 || dictionary.Size() != 1 {
			t.Errorf("ada is at %v among %d names, %v, want only alan left", bits, dictionary.Size(), err)
		}
	})
}

func TestAnEraseClearsTheBridgeAroundNowAndWhereTheUserWas(t *testing.T) {
	rig.EachActor(t, func(t *testing.T, a *rig.Actor) {
		marked, bridge := rig.Noon.Add(-time.Hour), fakeBridge{cleared: map[string][]int64{}}
		rig.Write(t, a.Store, rig.Marks("active", marked, "7"))
		testkit.Must(t, a.Compactor.FoldAll(t.Context()))
		testkit.Must(t, a.Admin.Erase(t.Context(), "", bridge, "7"))
		for _, at := range []time.Time{marked, rig.Noon.Add(-time.Minute), rig.Noon.Add(time.Minute)} {
			if !slices.Contains(bridge.cleared["7"], at.Unix()) {
				t.Errorf("the key of %v was not cleared", at)
			}
		}
	})
}

func TestAnyProcessFinishesAnEraseThatWasCutShort(t *testing.T) {
	rig.EachActor(t, func(t *testing.T, a *rig.Actor) {
		rig.Write(t, a.Store, rig.Marks("active", rig.Noon, "ada", "alan"))
		before, bits, err := a.Store.LookUp(t.Context(), []string{"ada"})
		testkit.Must(t, err)
		down := errors.New("down")
		if err := a.Admin.Erase(t.Context(), "", fakeBridge{err: down}, "ada"); !errors.Is(err, down) {
			t.Fatalf("got %v, want the bridge's error", err)
		}
		rig.WantStored(t, a.Store, "active", rig.Noon, "alan") // queries leave her out already

		testkit.Must(t, rig.NewActor(t, a.Server).Admin.FinishErasing(t.Context()))
		after, _, err := a.Store.LookUp(t.Context(), nil)
		testkit.Must(t, err)
		names, err := a.Store.Names(t.Context(), &before, bits["ada"].Page, []uint32{bits["ada"].Offset})
		if left := after.Erasing(bitpage.LaneOf("ada")); err != nil || names[0] != "" || len(left) > 0 {
			t.Errorf("her ordinal has the name %q, %v, with %v still to erase", names, err, left)
		}
		rig.WantStored(t, a.Store, "active", rig.Noon, "alan")
	})
}

func TestOneBadKeyDoesNotKeepTheUserInTheOthers(t *testing.T) {
	rig.EachActor(t, func(t *testing.T, a *rig.Actor) {
		a.Server.Breaks(redistest.Expiring, redistest.SoundValues)
		rig.Write(t, a.Store, rig.Marks("active", rig.Noon, "7", "8"), rig.Marks("review", rig.Noon, rig.Crowd(7)...))
		a.Server.Do("SET", a.Store.Keys.Packed(rig.FirstPage("review", calendar.Hour)), "spoilt")
		if err := a.Admin.Erase(t.Context(), "", nil, "7"); redisrun.CauseOf(err) != redisrun.BadKey {
			t.Errorf("got %v, want a bad key", err)
		}
		rig.WantStored(t, a.Store, "active", rig.Noon, "8")
	})
}

func TestClearingASheetLeavesAloneAnEventNamedLikeItsSlot(t *testing.T) {
	rig.EachPair(t, func(t *testing.T, a, b *rig.Actor) {
		a.Server.Breaks(redistest.KnownKeys)
		b.Mark("login", "1", "2")
		b.Fold()
		// A key of the wrong type fails any script that touches it.
		b.Server.Do("RPUSH", b.Store.Keys.Plain(rig.FirstPage(fmt.Sprint(bitpage.SlotOf("login")), calendar.Day)), "oops")
		testkit.Must(t, a.Eraser("1")())
		a.WantInSheet("login", calendar.Day, 2)
	})
}

func TestEraseThatIsCutShortHidesTheUserUntilAnotherProcessFinishesIt(t *testing.T) {
	redistest.Slow(t)
	for _, step := range []string{"list", "sheets", "clear"} {
		t.Run(step, func(t *testing.T) {
			rig.EachPair(t, func(t *testing.T, a, b *rig.Actor) {
				b.Mark("login", "1", "2")
				b.Fold()
				b.Mark("search", "1", "3")
				b.WantAnswer("login", "1", "2")
				a.CutAt(step, a.Eraser("1"))
				wantGone := func() {
					t.Helper()
					b.WantAnswer("login", "2")
					b.WantAnswer("search", "3")
					rig.NewActor(t, b.Server).WantAnswer("login", "2")
				}
				wantGone()
				testkit.Must(t, b.Admin.FinishErasing(t.Context()))
				wantGone()
				b.WantInSheet("login", calendar.Day, 2)
				b.Mark("login", "1")
				b.WantAnswer("login", "1", "2")
			})
		})
	}
}

func TestEraseOfUnfoldedMarksKeepsTheOthersAndLeavesNoRecordOfTheUser(t *testing.T) {
	rig.EachPair(t, func(t *testing.T, a, b *rig.Actor) {
		b.Mark("login", "1", "2")
		b.WantAnswer("login", "1", "2")
		b.Mark("login", "1", "3") // a record that b's cache has yet to see
		testkit.Must(t, a.Eraser("1")())
		records, err := a.Server.Do("ZRANGE", a.Store.Keys.Journal(rig.LowPage.Lane), 0, -1).StringSlice()
		testkit.Must(t, err)
		for _, text := range records {
			record, err := journal.Parse(rig.LowPage.Lane, text)
			testkit.Must(t, err)
			for _, change := range record.Changes {
				if change.Users.Bitmap().Contains(1) {
					t.Error("the journal still lists the user")
				}
			}
		}
		b.WantAnswer("login", "2", "3")
		a.Fold()
		if a.WantAnswer("login", "2", "3") != 0 {
			t.Error("the answer warns of lost data")
		}
	})
}

func TestEraseThatMeetsADamagedSheetHidesNoLaterMark(t *testing.T) {
	rig.EachPair(t, func(t *testing.T, a, b *rig.Actor) {
		a.Server.Breaks(redistest.Expiring, redistest.SoundValues)
		b.Mark("login", "1")
		b.Fold()
		b.Server.Do("SET", b.SheetKey("login", calendar.Day), "not a sheet")
		if err := a.Eraser("1")(); redisrun.CauseOf(err) != redisrun.BadKey {
			t.Fatalf("the erase's error is %v, want one about the sheet", err)
		}
		b.Mark("search", "1")
		a.WantAnswer("search", "1")
	})
}

func TestAnEraseFindsSheetsWithoutTheMetaAndTheEventsRegistry(t *testing.T) {
	rig.EachPair(t, func(t *testing.T, a, b *rig.Actor) {
		b.Mark("login", "1", "2")
		b.Fold()
		b.Server.Do("DEL", b.Store.Keys.Meta(), b.Store.Keys.Registry("login"))
		testkit.Must(t, a.Eraser("1")())
		for _, tier := range calendar.Tiers {
			a.WantInSheet("login", tier, 2)
		}
		a.WantAnswer("login", "2")
	})
}
