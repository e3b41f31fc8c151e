package releasetest_test

import (
	"testing"
	"time"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
)

func TestAnEraseOrADropByTheLastReleaseEndsConnections(t *testing.T) {
	redistest.Slow(t)
	t.Parallel()
	s := serverSite(t, redistest.Real(t))
	release := s.release()
	p := open(t, s.Connect())
	awaitConnected := func(want ...string) {
		t.Helper()
		redistest.Eventually(t, time.Minute, func() error {
			listing, err := p.In("*").List(t.Context(), aggregator.Connected(), aggregator.Paging{})
			if err != nil {
				return err
			}
			return testkit.SameUsers(listing.IDs, want)
		})
	}
	p.ConnectString("ann")
	p.ConnectString("bob")
	testkit.Get(p.UpdateSession(t.Context(), "gateway", aggregator.SessionUpdate{
		TTL:  time.Hour,
		Join: []aggregator.SessionUsers{{IDs: []string{"ann", "7", "carl"}}, {Event: "room", IDs: []string{"dora"}}},
	}))(t)
	testkit.Must(t, p.Flush(t.Context()))
	awaitConnected("ann", "bob", "7", "carl", "dora")

	release.Run("forget", "ann", "7")
	release.Run("drop-event", "room")
	awaitConnected("bob", "carl")
}
