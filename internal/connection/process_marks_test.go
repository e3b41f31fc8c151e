package connection_test

import (
	"testing"
	"time"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/testkit"
)

func TestAMinutesMarksAreSpreadOutAndGracesEndMeanwhile(t *testing.T) {
	withFleet(t, func(t *testing.T, f *fleet) {
		const users = 5000
		p := f.start()
		for id := range int64(users) {
			p.Connect(id)
		}
		disconnect := p.ConnectString("ann")
		secondMinute := time.Now().Add(time.Minute)
		marked := func() int {
			return testkit.Get(p.Count(t.Context(), aggregator.Between(secondMinute, time.Time{})))(t).Users
		}

		f.pass(55*time.Second + 300*time.Millisecond)
		disconnect()
		f.pass(5*time.Second + aMoment)
		if got := marked(); got == 0 || got >= users/2 {
			t.Errorf("%d of %d users are marked just after the minute has begun, want the first share", got, users)
		}
		f.want(testkit.Numbers(0, users)...)

		f.pass(3 * time.Second)
		if got := marked(); got != users {
			t.Errorf("%d users are marked in the end, want %d", got, users)
		}
	})
}
