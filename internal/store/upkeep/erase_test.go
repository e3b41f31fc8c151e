package upkeep_test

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
	"github.com/rollcall/rollcall/internal/testkit/storetest"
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
	eachActor(t, func(t *testing.T, a *actor) {
		closed, everybody := noon.Add(-time.Hour), []string{"7", "8", "ada", "alan"}
		storetest.Write(t, a.Store, marks("active", noon, everybody...), marks("review", closed, everybody...))
		for _, id := range []string{"7", "ada", "never-seen"} {
			must(t, a.Admin.Erase(t.Context(), "", nil, id))
		}
		storetest.WantStored(t, a.Store, "active", noon, "8", "alan")
		storetest.WantStored(t, a.Store, "review", closed, "8", "alan")
		if dictionary, bits, err := a.Store.LookUp(t.Context(), []string{"ada"}); err != nil || len(bits) > 0 || dictionary.Size() != 1 {
			t.Errorf("ada is at %v among %d names, %v, want only alan left", bits, dictionary.Size(), err)
		}
	})
}

func TestAnEraseClearsTheBridgeAroundNowAndWhereTheUserWas(t *testing.T) {
	eachActor(t, func(t *testing.T, a *actor) {
		marked, bridge := noon.Add(-time.Hour), fakeBridge{cleared: map[string][]int64{}}
		storetest.Write(t, a.Store, marks("active", marked, "7"))
		must(t, a.Compactor.FoldAll(t.Context()))
		must(t, a.Admin.Erase(t.Context(), "", bridge, "7"))
		for _, at := range []time.Time{marked, noon.Add(-time.Minute), noon.Add(time.Minute)} {
			if !slices.Contains(bridge.cleared["7"], at.Unix()) {
				t.Errorf("the key of %v was not cleared", at)
			}
		}
	})
}

func TestAnyProcessFinishesAnEraseThatWasCutShort(t *testing.T) {
	eachActor(t, func(t *testing.T, a *actor) {
		storetest.Write(t, a.Store, marks("active", noon, "ada", "alan"))
		before, bits, err := a.Store.LookUp(t.Context(), []string{"ada"})
		must(t, err)
		down := errors.New("down")
		if err := a.Admin.Erase(t.Context(), "", fakeBridge{err: down}, "ada"); !errors.Is(err, down) {
			t.Fatalf("got %v, want the bridge's error", err)
		}
		storetest.WantStored(t, a.Store, "active", noon, "alan") // queries leave her out already

		must(t, newActor(t, a.Server).Admin.FinishErasing(t.Context()))
		after, _, err := a.Store.LookUp(t.Context(), nil)
		must(t, err)
		names, err := a.Store.Names(t.Context(), &before, bits["ada"].Page, []uint32{bits["ada"].Offset})
		if left := after.Erasing(bitpage.LaneOf("ada")); err != nil || names[0] != "" || len(left) > 0 {
			t.Errorf("her ordinal has the name %q, %v, with %v still to erase", names, err, left)
		}
		storetest.WantStored(t, a.Store, "active", noon, "alan")
	})
}

func TestOneBadKeyDoesNotKeepTheUserInTheOthers(t *testing.T) {
	eachActor(t, func(t *testing.T, a *actor) {
		storetest.Write(t, a.Store, marks("active", noon, "7", "8"), marks("review", noon, storetest.Crowd(7)...))
		a.Server.Do("SET", a.Store.Keys.Packed(firstPage("review", calendar.Hour)), "spoilt")
		if err := a.Admin.Erase(t.Context(), "", nil, "7"); redisrun.CauseOf(err) != redisrun.BadKey {
			t.Errorf("got %v, want a bad key", err)
		}
		storetest.WantStored(t, a.Store, "active", noon, "8")
	})
}

func TestClearingASheetLeavesAloneAnEventNamedLikeItsSlot(t *testing.T) {
	eachPair(t, func(t *testing.T, a, b *actor) {
		b.mark("login", "1", "2")
		b.fold()
		// A key of the wrong type fails any script that touches it.
		b.Server.Do("RPUSH", b.Store.Keys.Plain(firstPage(fmt.Sprint(bitpage.SlotOf("login")), calendar.Day)), "oops")
		must(t, a.eraser("1")())
		a.wantInSheet("login", calendar.Day, 2)
	})
}
