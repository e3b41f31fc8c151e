package store_test

import (
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/buffer"
	"github.com/rollcall/rollcall/internal/store"
	"github.com/rollcall/rollcall/internal/store/admin"
	"github.com/rollcall/rollcall/internal/store/compact"
	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
	"github.com/rollcall/rollcall/internal/testkit/rig"
)

func TestAnEraseReachesOnlyTheMarksBegunBeforeIt(t *testing.T) {
	rig.EachActor(t, func(t *testing.T, r *rig.Actor) {
		before, emptied, after := rig.Marks("active", rig.Noon, "7", "8", "ada"), rig.Marks("review", rig.Noon, "7"), rig.Marks("active", rig.Noon, "7", "ada")
		after.Begun = time.Now().Add(time.Hour)
		for _, id := range []string{"7", "ada"} {
			testkit.Must(t, admin.New(r.Store, compact.New(r.Store)).Erase(t.Context(), "", nil, id))
		}
		erasures, err := r.Store.ErasuresSince(t.Context(), before.Begun)
		testkit.Must(t, err)

		left := erasures.Scrub([]buffer.Entry{before, emptied, after})
		if len(left) != 2 || left[0].Users.Len() != 1 || !left[0].Users.Has("8") || left[1].Users.Len() != 2 {
			t.Errorf("scrubbing left %v, want user 8 and the later entry", left)
		}
		if before.Users.Len() != 3 {
			t.Error("scrubbing changed an entry that a query may be reading")
		}
	})
}

func TestTheEraseLogHoldsADigestAndNoID(t *testing.T) {
	rig.EachActor(t, func(t *testing.T, r *rig.Actor) {
		testkit.Must(t, admin.New(r.Store, compact.New(r.Store)).Erase(t.Context(), "", nil, "ada"))
		digest := sha256.Sum256([]byte("ada"))
		got, err := r.Server.Do("ZRANGE", r.Store.Keys.EraseLog(bitpage.LaneOf("ada")), 0, -1).StringSlice()
		if err != nil || !slices.Equal(got, []string{hex.EncodeToString(digest[:16])}) {
			t.Errorf("log = %q, %v, want %x", got, err, digest)
		}
	})
}

func TestALongEraseLogIsReadInSteps(t *testing.T) {
	rig.EachActor(t, func(t *testing.T, r *rig.Actor) {
		r.Server.Breaks(redistest.Expiring) // the test writes the log itself
		const erased = 1500                 // one script returns 1000
		entry, score := rig.Marks("active", rig.Noon, "9999"), time.Now().UnixMicro()-erased
		entry.Begun = time.Now().Add(-time.Hour)
		add := []any{"ZADD", r.Store.Keys.EraseLog(0)}
		for id := range erased {
			add = append(add, score+int64(id), store.EraseLogMember(strconv.Itoa(id), ""))
			entry.Users.Small.AddInt(id)
		}
		r.Server.Do(add...)
		erasures, err := r.Store.ErasuresSince(t.Context(), entry.Begun)
		testkit.Must(t, err)
		if left := erasures.Scrub([]buffer.Entry{entry})[0].Users; left.Len() != 1 || !left.Has("9999") {
			t.Errorf("%d users are left, want only 9999", left.Len())
		}
	})
}
