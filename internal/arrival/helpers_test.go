package arrival_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/arrival"
	"github.com/rollcall/rollcall/internal/store/read"
	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
	"github.com/rollcall/rollcall/internal/testkit/rig"
)

const group = "curves"

// world is a namespace with one process that marks. Its clock starts at noon.
type world struct {
	*rig.Namespace
	t      *testing.T
	marker *rig.Process
}

func newWorld(t *testing.T, on redistest.Redis) *world {
	ns := rig.New(t, on, rig.Config{})
	return &world{Namespace: ns, t: t, marker: ns.Start()}
}

func eachWorld(t *testing.T, test func(t *testing.T, w *world)) {
	redistest.Each(t, func(t *testing.T, server *redistest.Server) { test(t, newWorld(t, server)) })
}

// mark stores marks of the default event.
func (w *world) mark(ids ...string) {
	w.t.Helper()
	w.markIn(aggregator.DefaultEvent, 0, ids...)
}

func (w *world) markIn(event string, ago time.Duration, ids ...string) {
	w.t.Helper()
	w.Deliver(w.marker, event, ago, ids...)
}

// groupKeys returns the keys of all arrival groups.
func (w *world) groupKeys() []string { return w.Keys("{arrivals}:*") }

func (w *world) key(kind string) string { return w.Prefix + ":{arrivals}:" + kind + ":" + group }

// inStream returns the users whom the group's stream holds.
func (w *world) inStream() (ids []string) {
	w.t.Helper()
	for _, entry := range testkit.Get(w.Client.XRange(w.t.Context(), w.key("stream"), "-", "+").Result())(w.t) {
		ids = append(ids, entry.Values["id"].(string))
	}
	return ids
}

// expireLeases makes every delivered arrival look as if its consumer had had it for a day.
func (w *world) expireLeases() {
	w.t.Helper()
	ctx := w.t.Context()
	args := &redis.XPendingExtArgs{Stream: w.key("stream"), Group: "rollcall", Start: "-", End: "+", Count: 100_000}
	for _, pending := range testkit.Get(w.Client.XPendingExt(ctx, args).Result())(w.t) {
		claim := w.Client.Do(ctx, "XCLAIM", args.Stream, args.Group, pending.Consumer, 0, pending.ID, "IDLE", 24*time.Hour.Milliseconds())
		testkit.Must(w.t, claim.Err())
	}
}

// consumer is the groups of another process.
type consumer struct {
	*arrival.Groups
	t    *testing.T
	hook *redistest.Interceptor
}

func (w *world) consumer(adjust ...func(*arrival.Config)) *consumer {
	return w.consumerOn(w.Redis.Connect(), adjust...)
}

func (w *world) consumerOn(client redis.UniversalClient, adjust ...func(*arrival.Config)) *consumer {
	hook := redistest.Intercept(client)
	s := w.StoreOn(client)
	config := arrival.Config{
		Reader:        read.New(s, 16<<20),
		Flush:         w.marker.Flush,
		FinishErasing: rig.Admin(s).FinishErasing,
	}
	for _, change := range adjust {
		change(&config)
	}
	groups := arrival.New(config)
	w.t.Cleanup(groups.Close)
	return &consumer{Groups: groups, t: w.t, hook: hook}
}

// start returns a consumer that has created the group.
func (w *world) start(settings arrival.Settings, adjust ...func(*arrival.Config)) *consumer {
	w.t.Helper()
	c := w.consumer(adjust...)
	if taken := testkit.Get(c.Take(w.t.Context(), group, settings, nil, 1, 0))(w.t); len(taken) > 0 {
		w.t.Fatalf("a new group has the arrivals %v", taken)
	}
	return c
}

func (c *consumer) tryTake(limit int) ([]arrival.Arrival, error) {
	return c.Take(c.t.Context(), group, arrival.Settings{}, nil, limit, 0)
}

func (c *consumer) take(limit int) []arrival.Arrival {
	c.t.Helper()
	return testkit.Get(c.tryTake(limit))(c.t)
}

func (c *consumer) ack(arrivals ...arrival.Arrival) {
	c.t.Helper()
	testkit.Must(c.t, c.Ack(c.t.Context(), group, tokensOf(arrivals)))
}

// drain takes and acknowledges until there is nothing left.
func (c *consumer) drain() (all []arrival.Arrival) {
	c.t.Helper()
	for {
		taken := c.take(arrival.MaxLimit)
		if len(taken) == 0 {
			return all
		}
		c.ack(taken...)
		all = append(all, taken...)
	}
}

// want drains the group, and compares the users.
func (c *consumer) want(ids ...string) {
	c.t.Helper()
	testkit.Must(c.t, testkit.SameUsers(idsOf(c.drain()), ids))
}

// wantAt is want for arrivals that are written as "42 12:05".
func (c *consumer) wantAt(want ...string) {
	c.t.Helper()
	var got []string
	for _, a := range c.drain() {
		got = append(got, fmt.Sprint(a.ID, " ", a.At.Format("15:04")))
	}
	testkit.Must(c.t, testkit.SameUsers(got, want))
}

// around has do decide on the next pipeline that announces a user.
func (c *consumer) around(user string, do func(commands []redis.Cmder, send func() error) error) {
	reached := false
	c.t.Cleanup(func() {
		if !reached {
			c.t.Errorf("%s was never announced", user)
		}
	})
	c.hook.Set(func(commands []redis.Cmder, send func() error) error {
		if !announces(commands, user) {
			return send()
		}
		reached = true
		c.hook.Clear()
		return do(commands, send)
	})
}

func announces(commands []redis.Cmder, user string) bool {
	return redistest.Touches(commands, "{arrivals}") && slices.ContainsFunc(commands, func(command redis.Cmder) bool {
		return slices.ContainsFunc(command.Args(), func(arg any) bool {
			id, isID := arg.(*string)
			return isID && strings.HasPrefix(*id, user)
		})
	})
}

func idsOf(arrivals []arrival.Arrival) (ids []string) {
	for _, a := range arrivals {
		ids = append(ids, a.ID)
	}
	return ids
}

func tokensOf(arrivals []arrival.Arrival) (tokens []string) {
	for _, a := range arrivals {
		tokens = append(tokens, a.Token)
	}
	return tokens
}
