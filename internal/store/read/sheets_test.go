package read_test

import (
	"fmt"
	"maps"
	"testing"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/store"
	"github.com/rollcall/rollcall/internal/store/read"
	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
	"github.com/rollcall/rollcall/internal/testkit/rig"
)

// wantByEvent checks how many users each course has today.
func (r *reading) wantByEvent(want map[string]int) {
	r.t.Helper()
	got := map[string]int{}
	testkit.Must(r.t, r.query("course:*").Read(r.t.Context(), read.Plan{
		Sources: []store.Source{rig.Source("course:*", calendar.Day, rig.Noon)}, Order: read.SourceBySource,
		VisitEvents: func(_ bitpage.Page, _ int, events read.UsersByEvent, _ read.EventLog) error {
			for event, users := range events {
				got[event] += users.Len()
			}
			return nil
		},
	}))
	if !maps.Equal(got, want) {
		r.t.Errorf("got %v, want %v", got, want)
	}
}

func TestUsersByEventLeaveOutWhoeverIsBeingErased(t *testing.T) {
	each(t, func(_ *testing.T, r *reading) {
		r.Mark("course:1", "1", "9")
		r.Mark("course:2", "9")
		r.wantByEvent(map[string]int{"course:1": 2, "course:2": 1})
		r.Server.Do("HSET", r.Store.Keys.State(0), "erased", 1)
		r.Server.Do("SADD", r.Store.Keys.Erasing(0), 9)
		r.wantByEvent(map[string]int{"course:1": 1})
	})
}

func TestASheetIsSentAgainAfterAGapOnlyIfItHasChanged(t *testing.T) {
	r := open(t, redistest.Real(t))
	ids := testkit.Numbers(1, 600)
	r.Mark("login", ids...)
	r.Mark("search", "700")
	r.Fold()
	r.WantAnswer("login", ids...)
	testkit.Must(t, r.Eraser("700")())
	if users := r.firstPage(nil, minutes("login", rig.Noon, 1))[0]; users.GetCardinality() != 600 || r.replies.bytes > 1000 {
		t.Errorf("found %d users in %d bytes, want 600 in few", users.GetCardinality(), r.replies.bytes)
	}
	testkit.Must(t, r.Eraser("1")())
	r.WantAnswer("login", ids[1:]...)
}

func TestACachedSheetForgetsUsersThatAFailoverHasLost(t *testing.T) {
	// The cache keeps a few added users beside the sheet, and sorts many into it.
	for _, lost := range []int{2, 600} {
		t.Run(fmt.Sprint(lost), func(t *testing.T) {
			a := open(t, redistest.Real(t))
			b := rig.NewActor(t, a.Server)
			b.Mark("login", "1")
			b.Fold()
			a.WantAnswer("login", "1")
			failOver := b.LagReplica()
			b.Mark("login", testkit.Numbers(2, lost)...)
			a.firstPage(nil, minutes("login", rig.Noon, 2)) // another window, since a cached union would leave the sheet unread
			failOver()
			a.WantAnswer("login", "1")
		})
	}
}
