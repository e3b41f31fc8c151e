package failuretest

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
)

const (
	anyOfTheRooms = "room:*"
	// lessons is the event whose arrivals are consumed. Nobody connects to it.
	lessons      = "lesson"
	arrivalGroup = "curves"
	arrivalGap   = 2 * time.Minute
	arrivalLease = 1500 * time.Millisecond
	processLease = 3 * time.Second
	renewal      = 400 * time.Millisecond
	grace        = 500 * time.Millisecond
	// stall is how long the machine must hold the test up before a lease may run out with no fault of the product.
	stall = 500 * time.Millisecond
)

var (
	rooms = []string{"room:a", "room:b", "room:c"}
	// chatUsers are few, so that holders often share one, and of every kind of ID.
	chatUsers = slices.Concat(testkit.Spaced(1, 700_000, 12), testkit.UUIDs(1, 8), []string{"9007199254740993", "ann b", "zoë"})
)

// chat is processes and gateways whose users come and go, and the models that they are judged by.
// Its methods are for the test's goroutine, but for complain.
type chat struct {
	t      *testing.T
	seed   uint64
	random *rand.Rand
	redis  deployment
	clock  *skippingClock

	members  *memberModel
	arrivals *arrivalModel

	processes []*chatProcess
	gateways  []*gateway
	// reachable is what gateways choose a process from.
	reachable atomic.Pointer[[]*chatProcess]
	tabs      []*tab
	// markers are the users by whom a quiet point is recognized. Each is in every room.
	markers  map[string]string // by holder
	learners []string
	// minute is that of all this round's lessons, so that no user's marks land out of order.
	minute time.Time
	// removed has what was erased or dropped in this round. It is left alone, since a mark just after an erase may be dropped.
	removed []func(member) bool
	ids     int
	// delivered has the arrivals that a handler has been given.
	delivered sync.Map

	mu         sync.Mutex
	complaints []error
	lastStall  time.Time
}

// tab is one call of Connect.
type tab struct {
	holding
	process    *chatProcess
	disconnect func()
}

func startChat(t *testing.T, on deployment, seed uint64) *chat {
	c := &chat{
		t: t, seed: seed, random: rand.New(rand.NewPCG(seed, 25)), redis: on, clock: &skippingClock{},
		members: newMemberModel(), arrivals: newArrivalModel(), markers: map[string]string{},
	}
	c.watchForStalls()
	for range fleetSize {
		c.processes = append(c.processes, c.startProcess())
	}
	c.reachable.Store(new(slices.Clone(c.processes)))
	c.gateways = []*gateway{c.startGateway(), c.startGateway()}
	c.createGroup()
	c.startConsumers()
	c.round("nothing goes wrong", (*chat).act)
	return c
}

// round goes from one quiet point to the next.
func (c *chat) round(name string, strike func(*chat)) {
	c.t.Helper()
	began := time.Now()
	c.t.Logf("%s: %s", began.Format("15:04:05.000"), name)
	c.clock.skip(time.Duration(c.random.IntN(3)) * time.Minute)
	c.minute = c.clock.Now().Truncate(time.Minute)
	defer c.reportComplaints(began) // also if a wait fails, which they may explain

	strike(c)
	c.act()
	c.flushAll()
	c.awaitMembers()
	redistest.Eventually(c.t, generous, c.checkArrivals)

	c.removed = nil
	c.members.beginRound()
	c.arrivals.beginRound()
}

// finish shows that nobody was there only for a while: all stay for a lease, and leave when their holders end.
func (c *chat) finish() {
	c.round("nothing happens for a lease", func(*chat) { time.Sleep(processLease) })
	witness := c.processes[0]
	c.members.release(func(h holding) bool { return !witness.holds(h) })
	for _, g := range c.gateways {
		g.stop()
		testkit.Must(c.t, witness.EndSession(ctx, g.session))
	}
	for _, p := range c.processes[1:] {
		p.stopWatching()
		testkit.Must(c.t, p.Close(ctx))
	}
	redistest.Eventually(c.t, generous, witness.checkMembers)
	c.reportComplaints(time.Now())
	c.t.Logf("%v", c.arrivals)
}

// complain notes a broken promise. It is safe on any goroutine.
func (c *chat) complain(format string, args ...any) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.complaints = append(c.complaints, fmt.Errorf(time.Now().Format("15:04:05.000: ")+format, args...))
}

// reportComplaints fails the test, unless they are all of a kind that a stall of the machine explains, and there was one.
func (c *chat) reportComplaints(since time.Time) {
	c.t.Helper()
	c.mu.Lock()
	complaints, hasStalled := c.complaints, c.lastStall.After(since.Add(-processLease))
	c.complaints = nil
	c.mu.Unlock()
	for _, err := range complaints[:min(len(complaints), 20)] {
		if hasStalled && (errors.Is(err, errLeft) || errors.Is(err, errRepeated)) {
			c.t.Logf("excused, since the machine has stalled: %v", err)
		} else {
			c.t.Error(err)
		}
	}
	if c.t.Failed() {
		c.t.FailNow()
	}
}

// watchForStalls times ten wake-ups together, since a process needs about as many to renew a lease or to send its users again.
func (c *chat) watchForStalls() {
	const wakeUps, pause = 10, 10 * time.Millisecond
	last := time.Now()
	repeat(c.t, 0, func() {
		for range wakeUps {
			time.Sleep(pause)
		}
		c.mu.Lock()
		defer c.mu.Unlock()
		if time.Since(last)-wakeUps*pause > stall {
			c.lastStall = time.Now()
		}
		last = time.Now()
	})
}

// act lets users come, go and learn for a moment.
func (c *chat) act() {
	c.moveUsers()
	c.markNewLearners(3)
	for range 8 {
		c.markLearner(c.learners[c.random.IntN(len(c.learners))])
	}
}

func (c *chat) moveUsers() {
	for range 30 {
		who := member{c.anyRoom(), c.anyUser()}
		g := c.gateways[c.random.IntN(len(c.gateways))]
		switch choice := c.random.IntN(10); {
		case c.isRemoved(who):
		case choice < 3:
			c.connect(c.anyProcess(), who)
		case choice < 5:
			c.closeTab(c.anyTab())
		case choice < 6:
			c.reload(c.anyTab())
		case choice < 7:
			g.join(who)
		default:
			g.leave(who)
		}
		time.Sleep(time.Duration(c.random.IntN(8)) * time.Millisecond)
	}
}

func (c *chat) anyRoom() string          { return rooms[c.random.IntN(len(rooms))] }
func (c *chat) anyUser() string          { return chatUsers[c.random.IntN(len(chatUsers))] }
func (c *chat) anyProcess() *chatProcess { return c.processes[c.random.IntN(len(c.processes))] }

// anyTab returns one that is not a marker's, or nil.
func (c *chat) anyTab() *tab {
	open := slices.DeleteFunc(slices.Clone(c.tabs), func(t *tab) bool { return t.user == c.markers[t.holder] })
	if len(open) == 0 {
		return nil
	}
	return open[c.random.IntN(len(open))]
}

func (c *chat) newID(kind string) string {
	c.ids++
	return kind + strconv.Itoa(c.ids)
}

func (c *chat) connect(p *chatProcess, who member) {
	h := holding{who, p.name}
	c.members.hold(h)
	c.tabs = append(c.tabs, &tab{h, p, p.In(who.room).ConnectString(who.user)})
}

func (c *chat) closeTab(closed *tab) {
	if closed == nil {
		return
	}
	c.tabs = slices.DeleteFunc(c.tabs, func(t *tab) bool { return t == closed })
	if !slices.ContainsFunc(c.tabs, func(t *tab) bool { return t.holding == closed.holding }) {
		c.members.release(func(h holding) bool { return h == closed.holding })
	}
	closed.disconnect()
}

// reload must show in no view.
func (c *chat) reload(t *tab) {
	if t == nil {
		return
	}
	began := time.Now()
	t.disconnect()
	time.Sleep(grace / 6)
	t.disconnect = t.process.In(t.room).ConnectString(t.user)
	if time.Since(began) > grace*2/3 {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.lastStall = time.Now()
	}
}

func (c *chat) markNewLearners(count int) []string {
	var learners []string
	for range count {
		id := c.newID("learner")
		if c.random.IntN(2) == 0 {
			id = strconv.Itoa(10_000_000 + c.ids*9973)
		}
		c.markLearner(id)
		learners = append(learners, id)
	}
	c.learners = append(c.learners, learners...)
	return learners
}

func (c *chat) markLearner(id string) {
	c.arrivals.mark(id, c.minute)
	testkit.Must(c.t, c.anyProcess().In(lessons).MarkStringAt(id, c.minute))
}

func (c *chat) flushAll() {
	c.t.Helper()
	for _, p := range c.processes {
		redistest.Eventually(c.t, generous, func() error { return p.Flush(ctx) })
	}
}

// awaitMembers returns once every process agrees with the model. Each holder first swaps its marker for
// a new one. Since a holder's changes keep their order, a view that is exact then has no earlier change on its way.
func (c *chat) awaitMembers() {
	c.t.Helper()
	for _, p := range c.processes {
		old := c.markers[p.name]
		for _, t := range slices.Clone(c.tabs) {
			if t.user == old {
				c.closeTab(t)
			}
		}
		c.markers[p.name] = c.newID("marker")
		for _, room := range rooms {
			c.connect(p, member{room, c.markers[p.name]})
		}
	}
	for _, g := range c.gateways {
		old := c.markers[g.name]
		c.markers[g.name] = c.newID("marker")
		for _, room := range rooms {
			g.leave(member{room, old})
			g.join(member{room, c.markers[g.name]})
		}
	}
	for _, p := range c.processes {
		redistest.Eventually(c.t, generous, p.checkMembers)
	}

	// The others may keep users for a while whom Redis has lost. A new process sees only what Redis has.
	cold := c.openProcess()
	defer cold.kill()
	redistest.Eventually(c.t, generous, cold.checkQueries)
}

// checkMarkersCleared says why the others still see a process that is cut off, or returns nil.
func (c *chat) checkMarkersCleared(cut *chatProcess) error {
	for _, p := range c.processes {
		if p == cut {
			continue
		}
		isThere, err := p.In(anyOfTheRooms).IsActive(ctx, aggregator.Connected(), c.markers[cut.name])
		if err != nil || isThere {
			return cmp.Or(err, fmt.Errorf("%s still sees the users of %s", p.name, cut.name))
		}
	}
	return nil
}

// checkArrivals says why some arrival may still come, or returns nil.
func (c *chat) checkArrivals() error {
	if err := c.arrivals.checkAllHandled(); err != nil {
		return err
	}
	groups, err := c.processes[0].ArrivalGroups(ctx)
	if err == nil && (len(groups) != 1 || groups[0].Waiting > 0 || groups[0].Unacknowledged > 0) {
		return fmt.Errorf("every arrival has been handled, and the groups are %+v", groups)
	}
	return err
}

// createGroup is for when no consumer runs, since one would create the group with the default lease.
func (c *chat) createGroup() {
	c.t.Helper()
	options := aggregator.ArrivalOptions{Event: lessons, Gap: arrivalGap, Lease: arrivalLease}
	redistest.Eventually(c.t, generous, func() error {
		_, err := c.processes[0].TakeArrivals(ctx, arrivalGroup, options) // any that it takes come again
		return err
	})
}

// takeOneOf takes arrivals without acknowledging them, until it has one of some users.
func (c *chat) takeOneOf(users []string) {
	c.t.Helper()
	c.flushAll()
	redistest.Eventually(c.t, generous, func() error {
		taken, err := c.processes[0].TakeArrivals(ctx, arrivalGroup, aggregator.ArrivalOptions{Limit: 1})
		if err == nil && (len(taken) == 0 || !slices.Contains(users, taken[0].ID)) {
			return fmt.Errorf("took %v, want one of %q", taken, users)
		}
		return err
	})
}

func (c *chat) startConsumers() {
	for _, p := range c.processes {
		p.startConsumer()
	}
}

func (c *chat) stopConsumers() {
	for _, p := range c.processes {
		p.stopConsumer()
	}
}

func (c *chat) doubtAllAcknowledgements() {
	for _, p := range c.processes {
		c.arrivals.doubt(p.name)
	}
}

func (c *chat) cutOff() *chatProcess {
	p := c.anyProcess()
	c.arrivals.doubt(p.name)
	p.cable.unplug()
	return p
}

// replace kills a process, and starts another in its place.
func (c *chat) replace(victim *chatProcess) {
	c.arrivals.doubt(victim.name)
	c.members.release(victim.holds)
	c.tabs = slices.DeleteFunc(c.tabs, func(t *tab) bool { return t.process == victim })
	victim.kill()

	successor := c.startProcess()
	successor.startConsumer()
	c.processes[slices.Index(c.processes, victim)] = successor
	c.reachable.Store(new(slices.Clone(c.processes)))
}

// replaceGateway stops one without ending its session, and starts another.
func (c *chat) replaceGateway() {
	victim := c.gateways[0]
	c.members.release(func(h holding) bool { return h.holder == victim.name })
	victim.stop()
	c.gateways[0] = c.startGateway()
}

// erase erases users from a room, or from everything if room is "".
func (c *chat) erase(room string, users ...string) {
	c.t.Helper()
	matches := func(who member) bool { return slices.Contains(users, who.user) && (room == "" || who.room == room) }
	c.remove(matches, func(p *chatProcess) error {
		_, err := p.Erase(ctx, room, users)
		return err
	})
}

func (c *chat) drop(room string) {
	c.t.Helper()
	c.remove(func(who member) bool { return who.room == room }, func(p *chatProcess) error { return p.DropEvent(ctx, room) })
}

// remove tells no holder to let the members go, and leaves their tabs open for good: the product must end them.
func (c *chat) remove(matches func(member) bool, run func(*chatProcess) error) {
	c.t.Helper()
	c.removed = append(c.removed, matches)
	c.tabs = slices.DeleteFunc(c.tabs, func(t *tab) bool { return matches(t.member) })
	for _, g := range c.gateways {
		g.forget(matches)
	}
	c.members.release(func(h holding) bool { return matches(h.member) })
	redistest.Eventually(c.t, generous, func() error { return run(c.anyReachable()) })
}

func (c *chat) isRemoved(who member) bool {
	return slices.ContainsFunc(c.removed, func(matches func(member) bool) bool { return matches(who) })
}

// anyReachable returns a process that is plugged in, if there is one. It is safe on any goroutine.
func (c *chat) anyReachable() *chatProcess {
	processes := *c.reachable.Load()
	for _, i := range rand.Perm(len(processes)) {
		if processes[i].cable.isPluggedIn() {
			return processes[i]
		}
	}
	return processes[0]
}

// skippingClock runs as the machine's does, and can skip ahead. Nobody is told, as nobody is when a machine's clock is set.
type skippingClock struct{ lead atomic.Int64 }

func (c *skippingClock) Now() time.Time       { return time.Now().Add(time.Duration(c.lead.Load())) }
func (c *skippingClock) OnJump(func())        {}
func (c *skippingClock) skip(d time.Duration) { c.lead.Add(int64(d)) }
