package connection_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rollcall/rollcall/internal/config"
	"github.com/rollcall/rollcall/internal/connection"
	"github.com/rollcall/rollcall/internal/ident"
	"github.com/rollcall/rollcall/internal/store"
	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
	"github.com/rollcall/rollcall/internal/testkit/rig"
)

// copyLease is the lease of a copyRig, and so the length of its recovery.
const copyLease = 3 * time.Second

// copyRig is a copy, and another process that changes holders.
type copyRig struct {
	*connection.Copy
	t       *testing.T
	ctx     context.Context
	own     *ownPairs
	sent    *redistest.Recorder    // by the copy
	hook    *redistest.Interceptor // of the copy's client
	other   *store.Store
	client  redis.UniversalClient // of the other process
	holders *connection.Holders
}

// prepareCopy makes the clients, which must happen outside a bubble. The copy runs once start is called.
func prepareCopy(on redistest.Redis) (r *copyRig, reader redis.UniversalClient) {
	reader = on.Connect()
	r = &copyRig{own: &ownPairs{pairs: map[connection.Pair]bool{}}, client: on.Connect(), ctx: context.Background()}
	r.hook = redistest.Intercept(reader)
	r.sent = redistest.Record(reader)
	return r, reader
}

func (r *copyRig) start(t *testing.T, reader redis.UniversalClient) {
	r.t = t
	r.other = rig.Store(r.client, time.Now)
	r.holders = connection.NewHolders(r.other, config.Default().Connections)
	t.Cleanup(r.holders.Close)
	r.Copy = connection.NewCopy(connection.CopyConfig{
		Store: rig.Store(reader, time.Now), Own: r.own, OnRead: func() {}, Lease: copyLease,
	})
	t.Cleanup(r.Close)
}

func startCopy(t *testing.T, on redistest.Redis) *copyRig {
	r, reader := prepareCopy(on)
	r.start(t, reader)
	return r
}

// withCopy runs a test on a real server, under fake time.
func withCopy(t *testing.T, test func(t *testing.T, r *copyRig)) {
	t.Parallel()
	r, reader := prepareCopy(redistest.Real(t))
	redistest.UnderFakeTime(t, reader, r.client).Run(func(t *testing.T) {
		r.start(t, reader)
		test(t, r)
	})
}

func (r *copyRig) pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func (r *copyRig) change(holder string, join, leave []connection.Pair) {
	r.t.Helper()
	batch := connection.Batch{Holder: connection.SessionHolder(holder), Lease: time.Hour, Join: join, Leave: leave}
	testkit.Get(r.holders.Apply(r.ctx, batch))(r.t)
}

func (r *copyRig) join(event string, ids ...string) { r.change("gateway", usersIn(event, ids...), nil) }
func (r *copyRig) leave(event string, ids ...string) {
	r.change("gateway", nil, usersIn(event, ids...))
}

func usersIn(event string, ids ...string) (pairs []connection.Pair) {
	for _, id := range ids {
		pairs = append(pairs, connection.Pair{Event: event, User: id})
	}
	return pairs
}

// dropEntries empties the stream, as time does.
func (r *copyRig) dropEntries() {
	testkit.Must(r.t, r.client.XTrimMaxLen(r.ctx, r.other.Keys.ConnectionChanges(), 0).Err())
}

// replicate returns a failover to a replica that has only what Redis has now.
func (r *copyRig) replicate() (promote func()) {
	const copyAll = `for _, key in ipairs(redis.call('KEYS', '*')) do redis.call('COPY', key, key, 'DB', 1) end return 1`
	testkit.Must(r.t, r.client.Eval(r.ctx, copyAll, nil).Err())
	return func() {
		// A real failover takes over a millisecond, so no new entry has the ID of a lost one.
		now := func() int64 { return testkit.Get(r.client.Time(r.ctx).Result())(r.t).UnixMilli() }
		for began := now(); now() == began; {
			continue
		}
		testkit.Must(r.t, r.client.Eval(r.ctx, `redis.call('FLUSHDB') return redis.call('SWAPDB', 0, 1)`, nil).Err())
	}
}

func (r *copyRig) want(selector string, ids ...string) connection.Moment {
	r.t.Helper()
	page, at, err := r.List(r.ctx, selector, "", 1_000_000, 0)
	if err := errors.Join(err, testkit.SameUsers(page.IDs, ids)); err != nil || page.Count != len(ids) {
		r.t.Fatalf("%s has a count of %d, want %d: %v", selector, page.Count, len(ids), err)
	}
	return at
}

// ownPairs stands in for the process's holder, and sends nothing to Redis.
type ownPairs struct {
	mu     sync.Mutex
	pairs  map[connection.Pair]bool
	listen func(connection.Pair, bool)
}

func (o *ownPairs) Listen(listen func(connection.Pair, bool)) { o.listen = listen }

func (o *ownPairs) set(pair connection.Pair, isHeld bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.pairs[pair] != isHeld {
		o.pairs[pair] = isHeld
		o.listen(pair, isHeld)
	}
}

func (o *ownPairs) Holds(pair connection.Pair) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.pairs[pair]
}

func (o *ownPairs) Each(selector string, visit func(connection.Pair)) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for pair, isHeld := range o.pairs {
		if isHeld && ident.Selects(selector, pair.Event) {
			visit(pair)
		}
	}
}

// usersByEvent returns the sorted users of each of the selector's events that has any.
func usersByEvent(selector string, sets ...map[connection.Pair]bool) map[string][]string {
	users := map[string][]string{}
	for _, pairs := range sets {
		for pair, isThere := range pairs {
			if isThere && ident.Selects(selector, pair.Event) {
				users[pair.Event] = append(users[pair.Event], pair.User)
			}
		}
	}
	for event, ids := range users {
		users[event] = slices.Compact(slices.Sorted(slices.Values(ids)))
	}
	return users
}

// mirror keeps a set from nothing but a follower's updates.
type mirror struct {
	t        *testing.T
	selector string
	detail   connection.Detail
	stop     func()

	mu       sync.Mutex
	pairs    map[connection.Pair]bool
	users    int
	updates  int // but for partial ones
	own      []string
	left     []string
	failures []error
}

func (r *copyRig) mirror(selector string, detail connection.Detail) *mirror {
	m := &mirror{t: r.t, selector: selector, detail: detail, pairs: map[connection.Pair]bool{}}
	m.stop = r.Follow(selector, detail, m)
	return m
}

func (m *mirror) Connected(_, id string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.own = append(m.own, id)
}

func (m *mirror) Receive(update connection.Update) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if update.Err != nil {
		m.failures = append(m.failures, update.Err)
		return
	}
	m.users = update.Users
	for _, change := range update.Changes {
		for _, pair := range usersIn(change.Event, change.Joined...) {
			if m.pairs[pair] && m.updates > 0 {
				m.t.Errorf("%v has joined twice", pair)
			}
			m.pairs[pair] = true
		}
		for _, pair := range usersIn(change.Event, change.Left...) {
			delete(m.pairs, pair)
		}
		m.left = append(m.left, change.Left...)
	}
	if !update.IsPartial {
		m.updates++
	}
}

// differsFrom compares the mirror with the users of its events.
func (m *mirror) differsFrom(byEvent map[string][]string) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	union := unionOf(byEvent)
	want := map[string][]string{}
	switch {
	case m.detail == connection.ByEvent:
		want = byEvent
	case m.detail == connection.Union && len(union) > 0:
		want[m.selector] = union
	}
	have := usersByEvent("*", m.pairs)
	isMiscounted := m.detail != connection.ByEvent && m.users != len(union)
	if m.updates == 0 || isMiscounted || !maps.EqualFunc(have, want, slices.Equal) {
		return fmt.Errorf("after %d updates, follower %d of %s has %d users, %v; want %d, %v",
			m.updates, m.detail, m.selector, m.users, have, len(union), want)
	}
	return nil
}

func unionOf(byEvent map[string][]string) []string {
	all := slices.Concat(slices.Collect(maps.Values(byEvent))...)
	slices.Sort(all)
	return slices.Compact(all)
}

// want checks the users of a follower of a union, and all who have ever left it.
func (m *mirror) want(users, left []string) {
	m.t.Helper()
	testkit.Must(m.t, m.differsFrom(map[string][]string{m.selector: users}))
	m.mu.Lock()
	defer m.mu.Unlock()
	if err := testkit.SameUsers(m.left, left); err != nil {
		m.t.Fatalf("of those who have left: %v", err)
	}
}
