package query_test

import (
	"slices"
	"testing"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/redis/go-redis/v9"

	"github.com/rollcall/rollcall/internal/query"
	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
	"github.com/rollcall/rollcall/internal/testkit/rig"
)

// otherProcess returns one whose name cache is not the engine's.
func (r *engine) otherProcess() *rig.Actor {
	other := rig.NewActor(r.t, r.server)
	other.Clock.Advance(now.Sub(other.Clock.Now()))
	other.Store.Wanted = r.store.Wanted
	return other
}

func TestAPendingUserWhoIsErasedDuringACountIsNotCountedTwice(t *testing.T) {
	r := start(t)
	other := r.otherProcess()
	rig.Write(t, other.Store, rig.Marks("active", now, "ada", "alan"))
	r.wantCount(t, 0, 2) // her page is cached from here on, and her name is not
	r.pending("active", 0, "ada")
	r.trips.Set(func(commands []redis.Cmder, send func() error) error {
		if redistest.Touches(commands, "}:ordinals") {
			r.trips.Clear()
			testkit.Must(t, other.Eraser("ada")())
		}
		return send()
	})
	r.wantCount(t, 0, 2)
}

func TestAWarmListOfNamesTakesOneRoundTrip(t *testing.T) {
	r := start(t)
	names := testkit.UUIDs(0, 30)
	rig.Write(t, r.otherProcess().Store, rig.Marks("active", now, names...))
	segment := query.Segment{All: []query.Term{{Event: "active", Window: query.DefaultWindow}}}
	testkit.Get(r.List(t.Context(), segment, query.Filter{}, 100, 0))(t)
	r.trips.CutAfter(1, false)
	testkit.Must(t, testkit.SameUsers(testkit.Get(r.List(t.Context(), segment, query.Filter{}, 100, 0))(t).IDs, names))
}

func TestASetLeavesOutAUserWhoIsErasedAfterItsNamesWereCached(t *testing.T) {
	r := start(t)
	r.stored("active", 0, "ada", "alan")
	set := testkit.Get(r.Active(t.Context(), query.Term{Event: "active"}, query.Filter{}))(t)
	testkit.Must(t, r.otherProcess().Eraser("ada")())
	var ids []string
	for id, err := range set.IDs(t.Context()) {
		testkit.Must(t, err)
		ids = append(ids, id)
	}
	if !slices.Equal(ids, []string{"alan"}) {
		t.Errorf("the set lists %q", ids)
	}
}

func TestSetsOfPendingNamesCombineWhereOthersWereErasedBefore(t *testing.T) {
	r := start(t)
	r.stored("active", 0, "7")
	r.stored("review", 0, "ada")
	testkit.Must(t, r.otherProcess().Eraser("ada")())
	r.wantCount(t, 0, 1) // from here on, the event's queries look at its own lane alone
	r.pending("active", 0, "ada")
	set := testkit.Get(r.Active(t.Context(), query.Term{Event: "active"}, query.Filter{}))(t)
	if both := testkit.Get(set.Combine(t.Context(), set, roaring.And))(t); both.Len() != 2 {
		t.Errorf("the set shares %d users with itself, want 2", both.Len())
	}
}
