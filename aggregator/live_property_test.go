package aggregator_test

import (
	"cmp"
	"fmt"
	"iter"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
	"github.com/rollcall/rollcall/internal/testkit/rig"
)

const (
	liveWindow = time.Minute
	// A mark is in every view after twoFlushes, and a fault's grace period has ended after pastGrace.
	twoFlushes, pastGrace = 2 * time.Second, 15 * time.Second
	// eraseMargin keeps a mark clearly before an erase.
	eraseMargin = 5 * time.Second
)

func TestSetsKeptFromChangesMatchAPlainMap(t *testing.T) {
	redistest.Slow(t)
	t.Parallel()
	eachSeed(t, 0, 3, func(t *testing.T, seed int) {
		inFleet(t, 3, func(f *liveFleet) {
			f.random = rand.New(rand.NewPCG(uint64(seed), 2))
			f.follow(f.processes[0], aggregator.DefaultEvent)
			f.follow(f.processes[0], "course:1")
			f.follow(f.processes[1], "course:*")
			f.followByEvent(f.processes[1], "course:*")
			f.followByEvent(f.processes[1], "review")
			f.followTenants(f.processes[2], seed == 0)
			steps := slices.Repeat([]func(){
				f.traffic, f.traffic, f.erase, f.drop, f.outage, f.failover, f.failover, f.journalGap,
			}, 2)
			f.random.Shuffle(len(steps), func(i, j int) { steps[i], steps[j] = steps[j], steps[i] })
			for i, step := range steps {
				if i == len(steps)/2 {
					f.follow(f.processes[2], "*")
					f.followByEvent(f.processes[0], "*")
				}
				step()
				f.wantExact()
			}
			f.pass(2*liveWindow + time.Second)
			f.wantExact()
		})
	})
}

// liveFleet is processes that flush each second of fake time, a real Redis, and
// a plain map of their marks. It acts between their polls, on the half second.
type liveFleet struct {
	t         *testing.T
	random    *rand.Rand
	admin     *redis.Client
	processes []*rig.Process
	followers []*follower
	model     testkit.Model
	newcomers int
}

func inFleet(t *testing.T, size int, test func(*liveFleet)) {
	s := redistest.Real(t)
	f := &liveFleet{admin: s.Client()}
	var clients []redis.UniversalClient
	var hooks []*redistest.Interceptor
	for i := range size {
		clients = append(clients, s.Client())
		hooks = append(hooks, redistest.Intercept(clients[i]))
	}
	redistest.ScriptClock(append(clients, f.admin)...)
	redistest.UnderFakeTime(t, append(clients, f.admin)...).Run(func(t *testing.T) {
		f.t = t
		for i, client := range clients {
			p := rig.Start(t, client, aggregator.WithFlushInterval(time.Second))
			p.Hook = hooks[i]
			testkit.Get(p.Settings(ctx))(t)
			f.processes = append(f.processes, p)
		}
		f.pass(time.Second / 2)
		test(f)
	})
}

// follower keeps sets from nothing but a view's changes.
type follower struct {
	name, selector string
	filter         viewFilter
	changes        chan aggregator.Change
	// online returns the users since a time by the plain map, sorted, without regard to the filter.
	online func(selector string, from time.Time) []string
	// sets has the users of each event, or else users under the selector.
	sets map[string]map[string]bool
	// These two are nil for changes by event.
	live  *aggregator.Live
	users map[string]bool
}

func (f *liveFleet) follow(p *rig.Process, selector string) *follower {
	c := f.startFollowing(p, selector, viewFilter{})
	f.pass(0)
	return c
}

func (f *liveFleet) startFollowing(p *rig.Process, selector string, filter viewFilter) *follower {
	live := filter.on(f.t, p.In(selector)).Live(aggregator.Last(liveWindow))
	c := f.addFollower(p, selector, filter, live.Changes(f.t.Context()))
	c.live, c.users = live, map[string]bool{}
	c.sets[selector] = c.users
	return c
}

func (f *liveFleet) followByEvent(p *rig.Process, selector string) *follower {
	c := f.startFollowingByEvent(p, selector, viewFilter{})
	f.pass(0)
	return c
}

func (f *liveFleet) startFollowingByEvent(p *rig.Process, selector string, filter viewFilter) *follower {
	changes := filter.on(f.t, p.In(selector)).ChangesByEvent(f.t.Context(), aggregator.Last(liveWindow))
	c := f.addFollower(p, selector, filter, changes)
	c.name += " by event"
	return c
}

// followTenants opens so many views of events, and perhaps of patterns, that they are read together.
func (f *liveFleet) followTenants(p *rig.Process, withPatterns bool) {
	for i := range 140 {
		f.startFollowing(p, smallEvent(100+i), viewFilter{})
		if withPatterns && i < 12 {
			f.startFollowing(p, smallEvent(10+i)+"*", viewFilter{})
		}
	}
	f.follow(p, "course:2")
}

func (f *liveFleet) addFollower(
	p *rig.Process, selector string, filter viewFilter, changes iter.Seq2[aggregator.Change, error],
) *follower {
	c := &follower{
		name: fmt.Sprintf("%s, following %s with %v", f.nameOf(p), selector, filter), selector: selector, filter: filter, online: f.online,
		changes: make(chan aggregator.Change, 200), sets: map[string]map[string]bool{},
	}
	f.followers = append(f.followers, c)
	go func() {
		for change, err := range changes {
			if err == nil {
				c.changes <- change
			}
		}
	}()
	return c
}

func (c *follower) has(id string) bool {
	return slices.ContainsFunc(keysOf(c.sets), func(event string) bool { return c.sets[event][id] })
}

func (f *liveFleet) nameOf(p *rig.Process) string {
	return fmt.Sprint("process ", slices.Index(f.processes, p))
}

// online returns the users since a time, sorted.
func (f *liveFleet) online(selector string, from time.Time) []string {
	return f.model.Users(selector, from, testkit.Forever)
}

// pass lets time go by, and fails if a user leaves who is still in the window.
func (f *liveFleet) pass(d time.Duration) {
	f.t.Helper()
	time.Sleep(d)
	synctest.Wait()
	for _, c := range f.followers {
		for len(c.changes) > 0 {
			f.apply(c, <-c.changes)
			if len(c.changes) == 0 {
				synctest.Wait() // more may have been waiting for room
			}
		}
	}
}

func (f *liveFleet) apply(c *follower, change aggregator.Change) {
	f.t.Helper()
	event := cmp.Or(change.Event, c.selector)
	if c.sets[event] == nil {
		c.sets[event] = map[string]bool{}
	}
	users := c.sets[event]
	var online []string
	if len(change.Left) > 0 {
		online = c.filter.keep(&f.model, c.online(event, change.From))
	}
	for _, id := range change.Left {
		_, isOnline := slices.BinarySearch(online, id)
		if isOnline || !users[id] || slices.Contains(change.Joined, id) {
			f.t.Fatalf("%s: %q left %s at %v (online: %t, had joined: %t)", c.name, id, event, change.AsOf, isOnline, users[id])
		}
		delete(users, id)
	}
	if err := testkit.SameUsers(change.Joined, c.filter.keep(&f.model, change.Joined)); err != nil {
		f.t.Fatalf("%s: those who joined %s at %v do not all pass the filter: %v", c.name, event, change.AsOf, err)
	}
	for _, id := range change.Joined {
		if users[id] {
			f.t.Fatalf("%s: %q joined %s twice, at %v", c.name, id, event, change.AsOf)
		}
		users[id] = true
	}
	if !change.More && change.Users != len(users) {
		f.t.Fatalf("%s: a change counts %d users in %s, and leads to %d", c.name, change.Users, event, len(users))
	}
}

func (f *liveFleet) wantExact() {
	f.t.Helper()
	from := time.Now().Add(-liveWindow).Truncate(time.Minute)
	byEvent := map[string][]string{}
	for _, event := range f.model.Events() {
		byEvent[event] = f.online(event, from)
	}
	for _, c := range f.followers {
		if c.live == nil {
			f.wantExactByEvent(c, byEvent)
			continue
		}
		want := byEvent[c.selector]
		if strings.HasSuffix(c.selector, "*") {
			want = f.online(c.selector, from)
		}
		want = c.filter.keep(&f.model, want)
		if err := testkit.SameUsers(keysOf(c.users), want); err != nil {
			f.t.Fatalf("%s: at %v the set has %v", c.name, time.Now().UTC(), err)
		}
		if count := testkit.Get(c.live.Count())(f.t); count.Users != len(want) {
			f.t.Fatalf("%s: the view counts %d, want %d", c.name, count.Users, len(want))
		}
		for _, id := range want {
			if !testkit.Get(c.live.Has(id))(f.t) {
				f.t.Fatalf("%s: the view lacks %q", c.name, id)
			}
		}
	}
}

func (f *liveFleet) wantExactByEvent(c *follower, online map[string][]string) {
	f.t.Helper()
	for _, event := range slices.Concat(keysOf(online), keysOf(c.sets)) {
		var want []string
		if testkit.Selects(c.selector, event) {
			want = c.filter.keep(&f.model, online[event])
		}
		if err := testkit.SameUsers(keysOf(c.sets[event]), want); err != nil {
			f.t.Fatalf("%s: at %v the set of %s has %v", c.name, time.Now().UTC(), event, err)
		}
	}
}

// passUntil waits for the half second after some second of the minute.
func (f *liveFleet) passUntil(second int) {
	f.t.Helper()
	f.pass(time.Duration((second-time.Now().Second()+60)%60) * time.Second)
}

func (f *liveFleet) logf(format string, args ...any) {
	f.t.Helper()
	f.t.Log(time.Now().UTC().Format("15:04:05.0"), fmt.Sprintf(format, args...))
}

func (f *liveFleet) mark(p *rig.Process, marks aggregator.Marks) {
	f.t.Helper()
	f.logf("%s marks %s in %s at %v", f.nameOf(p), testkit.Some(marks.IDs), marks.Event, marks.At)
	f.model.Add(marks.Event, cmp.Or(marks.At, time.Now()), marks.IDs...)
	testkit.Must(f.t, p.MarkBatch(marks))
}

// markSome marks regulars, who come and go, and new users and events.
func (f *liveFleet) markSome(by ...*rig.Process) {
	if time.Now().Second() >= 57 { // a user whose mark is still on its way may rightly leave
		f.passUntil(0)
	}
	for range 4 {
		f.newcomers++
		n := f.random.IntN(6)
		marks := aggregator.Marks{
			Event: pick(f.random, aggregator.DefaultEvent, aggregator.DefaultEvent, "course:1", "course:2", "review", smallEvent(100+f.newcomers)),
			IDs:   []string{strconv.Itoa(n * 700_000), fmt.Sprint("user ", n), strconv.Itoa(1<<28 - 3 + n), strconv.Itoa(f.newcomers), fmt.Sprint("new ", f.newcomers)},
		}
		switch f.random.IntN(12) {
		case 0:
			marks.IDs = testkit.Spaced(1000+f.newcomers, 3, 1100) // a busy page
		case 1, 2:
			marks.At = time.Now().Add(-time.Duration(f.random.IntN(150)) * time.Second)
		}
		f.mark(pick(f.random, by...), marks)
	}
}

func (f *liveFleet) traffic() {
	f.markSome(f.processes...)
	f.pass(twoFlushes)
	f.wantExact()
	f.pass(time.Duration(f.random.IntN(20)) * time.Second)
}

func (f *liveFleet) erase() {
	f.markSome(f.processes...)
	f.pass(eraseMargin)
	online := f.online("*", time.Now().Add(-liveWindow))
	erased := []string{pick(f.random, online...), online[0], online[len(online)-1]}
	for _, id := range erased {
		f.forget(pick(f.random, f.processes...), id)
	}
	f.pass(twoFlushes)
	for _, c := range f.followers {
		if slices.ContainsFunc(erased, c.has) {
			f.t.Fatalf("%s: one of the erased %q has not left", c.name, erased)
		}
	}
	f.pass(pastGrace)
}

// drop ends an event that has users, and that is marked again later.
func (f *liveFleet) drop() {
	p, event := pick(f.random, f.processes...), pick(f.random, "course:1", "course:2")
	f.mark(pick(f.random, f.processes...), aggregator.Marks{Event: event, IDs: []string{"1", "user 1"}})
	f.pass(eraseMargin)
	f.logf("%s drops %s", f.nameOf(p), event)
	f.model.Drop(event)
	testkit.Must(f.t, p.DropEvent(ctx, event))
	f.pass(twoFlushes)
	for _, c := range f.followers {
		if len(c.sets[event]) > 0 {
			f.t.Fatalf("%s: the users of the dropped %s have not left", c.name, event)
		}
	}
	f.pass(pastGrace)
}

func (f *liveFleet) forget(p *rig.Process, id string) {
	f.logf("%s erases %q", f.nameOf(p), id)
	f.model.Erase("", id)
	testkit.Must(f.t, p.Forget(ctx, id))
}

func (f *liveFleet) cutOff(processes ...*rig.Process) (heal func()) {
	for _, p := range processes {
		f.logf("%s is cut off", f.nameOf(p))
		p.Hook.CutAll()
	}
	return func() {
		for _, p := range processes {
			f.logf("%s is back", f.nameOf(p))
			p.Hook.Clear()
		}
	}
}

// outage lasts into the next minute, and one process is back some seconds after the others.
func (f *liveFleet) outage() {
	heal := f.cutOff(f.processes...)
	f.pass(twoFlushes)
	f.markSome(f.processes...)
	f.passUntil(f.random.IntN(10))
	heal()
	heal = f.cutOff(pick(f.random, f.processes...))
	f.pass(3 * time.Second)
	heal()
	f.pass(pastGrace)
}

// replicate copies what Redis has now. Its promotion loses all later writes, and no request fails.
func (f *liveFleet) replicate() (promote func()) {
	const copyAll = `for _, key in ipairs(redis.call('KEYS', '*')) do redis.call('COPY', key, key, 'DB', 1) end return 1`
	testkit.Must(f.t, f.admin.Eval(ctx, copyAll, nil).Err())
	return func() {
		f.logf("a failover loses writes")
		testkit.Must(f.t, f.admin.Eval(ctx, `redis.call('FLUSHDB') return redis.call('SWAPDB', 0, 1)`, nil).Err())
	}
}

// failover often comes just as a minute leaves the window, when some users are right to go.
func (f *liveFleet) failover() {
	asMinuteTurns := f.random.IntN(2) == 0
	if asMinuteTurns {
		f.passUntil(56)
	}
	promote := f.replicate()
	f.markSome(pick(f.random, f.processes...))
	f.pass(twoFlushes)
	if asMinuteTurns {
		f.passUntil(59)
	}
	promote()
	if f.random.IntN(2) == 0 { // new names take the lost ordinals
		f.markSome(f.processes...)
	}
	f.pass(pastGrace)
}

// journalGap trims away records that one process has not read.
func (f *liveFleet) journalGap() {
	behind := f.random.IntN(2)
	heal := f.cutOff(f.processes[behind])
	f.markSome(f.processes[behind+1:]...)
	f.pass(twoFlushes)
	foldNow(f.t, f.admin, time.Now)
	for _, journal := range redistest.Keys(f.t, f.admin, "*}:journal") {
		folded := testkit.Get(f.admin.HGet(ctx, strings.TrimSuffix(journal, "journal")+"state", "folded").Result())(f.t)
		testkit.Must(f.t, f.admin.ZRemRangeByScore(ctx, journal, "-inf", folded).Err())
	}
	heal()
	f.pass(pastGrace)
}
