package connection_test

import (
	"testing"
	"time"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/rig"
)

func TestAnotherProcessCountsAllConnectionsOnceANewMinuteHasBeenFlushed(t *testing.T) {
	withFleet(t, func(t *testing.T, f *fleet) {
		const users = 5000
		p, other := f.start(), f.start()
		for id := range int64(users) {
			p.Connect(id)
		}
		disconnect := p.ConnectString("ann")
		secondMinute := time.Now().Add(time.Minute)

		f.pass(55*time.Second + 300*time.Millisecond)
		disconnect()
		f.pass(5*time.Second + aMoment)
		wantMarked := func(asker *rig.Process) {
			t.Helper()
			count := testkit.Get(asker.Count(t.Context(), aggregator.Between(secondMinute, time.Time{})))(t)
			if count.Users != users {
				t.Errorf("%d users are marked just after the minute has begun, want %d", count.Users, users)
			}
		}
		wantMarked(p)
		f.want(testkit.Numbers(0, users)...)
		f.pass(2 * time.Second)
		wantMarked(other)
	})
}
