package failuretest

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/config"
	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
	"github.com/rollcall/rollcall/internal/testkit/rig"
)

// withoutNewCommands are the rules that take away what only connections and arrivals need.
var withoutNewCommands = []string{
	"-@stream", "-hincrby", "-hscan", "-pexpire", "-smismember", "-sscan", "-unlink",
	"-zmscore", "-zrange", "-zrangebylex", "-zscore",
}

func sessionOf(event string, ids ...string) aggregator.SessionUpdate {
	return aggregator.SessionUpdate{TTL: time.Hour, Join: []aggregator.SessionUsers{{Event: event, IDs: ids}}}
}

func awaitListedAsConnected(t *testing.T, p *rig.Process, want ...string) {
	t.Helper()
	redistest.Eventually(t, generous, func() error {
		listing, err := p.In("*").List(ctx, aggregator.Connected(), aggregator.Paging{})
		if err != nil {
			return err
		}
		return testkit.SameUsers(listing.IDs, want)
	})
}

func TestDocumentedACLIsEnoughForConnections(t *testing.T) {
	redistest.Slow(t)
	t.Parallel()
	server := redistest.Real(t)
	addACLUser(t, server)
	clock := config.NewManualClock(opening)
	p, reader := start(t, connectAsACLUser(t, server), rig.WithClock(clock)), start(t, connectAsACLUser(t, server))

	crowd := testkit.Numbers(0, 200)
	testkit.Get(p.UpdateSession(ctx, "gateway", sessionOf("room", crowd...)))(t)
	brief := sessionOf("lobby", "bob")
	brief.TTL = 5 * time.Second
	testkit.Get(p.UpdateSession(ctx, "brief", brief))(t)
	p.In("room").ConnectString("1")
	disconnect := p.ConnectString("ann")
	p.In("dropped").ConnectString("carl")
	awaitListedAsConnected(t, reader, slices.Concat(crowd, []string{"ann", "carl"})...)

	disconnect()
	clock.Advance(time.Minute)
	testkit.Get(p.UpdateSession(ctx, "gateway", aggregator.SessionUpdate{}))(t)
	testkit.Must(t, errors.Join(p.Forget(ctx, "1"), p.ForgetMany(ctx, crowd[3:]), p.DropEvent(ctx, "dropped")))
	awaitListedAsConnected(t, reader, "0", "2")
	testkit.Must(t, p.EndSession(ctx, "gateway"))
	awaitListedAsConnected(t, reader)
	testkit.Must(t, p.Close(ctx))
	wantNothingDenied(t, server)
}

func TestAUserWithoutTheNewCommandsLosesOnlyConnections(t *testing.T) {
	redistest.Slow(t)
	t.Parallel()
	t.Run("nobody uses them", func(t *testing.T) {
		t.Parallel()
		server := redistest.Real(t)
		addACLUser(t, server, withoutNewCommands...)
		useEverything(t, server.Client(), func() redis.UniversalClient { return connectAsACLUser(t, server) })
		wantNothingDenied(t, server)
	})
	t.Run("others use them", func(t *testing.T) {
		t.Parallel()
		server := redistest.Real(t)
		addACLUser(t, server, withoutNewCommands...)
		limited, other := start(t, connectAsACLUser(t, server)), start(t, server.Client())
		testkit.Get(other.UpdateSession(ctx, "gateway", sessionOf("room", "ann", "bob")))(t)
		testkit.Must(t, other.Flush(ctx))

		_, err := limited.UpdateSession(ctx, "s", sessionOf(active))
		testkit.WantError(t, err, aggregator.ErrUnavailable, "docs/redis.acl")
		testkit.WantError(t, limited.EndSession(ctx, "gateway"), aggregator.ErrUnavailable, "docs/redis.acl")
		_, err = limited.In("room").Count(ctx, aggregator.Connected())
		testkit.WantError(t, err, aggregator.ErrUnavailable, "docs/redis.acl")
		limited.ConnectString("carl")
		awaitUsers(t, other, active, "carl")
		redistest.Eventually(t, generous, func() error {
			if len(limited.Logged("connections are not reaching Redis", "docs/redis.acl")) == 0 {
				return errors.New("the log does not name the cure")
			}
			return nil
		})

		testkit.Must(t, errors.Join(limited.Forget(ctx, "ann"), holds(limited, "room", "bob")))
		limited.WantLoggedOnce("may not change connections", "docs/redis.acl")
		awaitListedAsConnected(t, other, "bob")
	})
}
