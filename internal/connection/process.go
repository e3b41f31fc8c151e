package connection

import (
	"container/list"
	"context"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/config"
	"github.com/rollcall/rollcall/internal/fault"
	"github.com/rollcall/rollcall/internal/ident"
	"github.com/rollcall/rollcall/internal/wake"
)

// lockedPairs is how many pairs are gone through before others get a turn at the lock.
const lockedPairs = 2000

// ProcessConfig is what a Process needs of its aggregator.
type ProcessConfig struct {
	Clock config.Clock
	// Mark marks users in a minute. For erases, the marks count as made at begun, or now if that is zero.
	// It must neither wait for Redis, nor call the Process, nor keep the slice.
	Mark func(event string, minute int64, begun time.Time, users []string)
	// HeardUntil returns a time up to which EndErased has been given every erase. It must not call the Process.
	HeardUntil func() time.Time
	// HearErases returns once EndErased has been given every erase so far.
	HearErases func(context.Context) error
}

// Process is this process's holder. It is safe for concurrent use.
//
// Its methods change only memory. From the first connection on, one goroutine ends graces and
// makes each minute's marks, and another, which an outage can hold up, sends the changes.
type Process struct {
	holders  *Holders
	settings config.Connections
	config   ProcessConfig
	sender   *sender

	ctx      context.Context
	cancel   context.CancelFunc
	loops    sync.WaitGroup
	wakeTime chan struct{}
	// timing is held while time is caught up with. It comes before mu.
	timing sync.Mutex

	mu                  sync.Mutex
	isStarted, isClosed bool
	rooms               map[string]*room
	pairs, connections  int
	inGrace             list.List // of *member, by graceEnd
	// markedMinute is the last minute for which all members have been gone through.
	markedMinute int64
	listener     func(pair Pair, held bool)
	// The changes that Redis has yet to get. A pair that comes and goes before
	// it is sent is in neither, so an outage takes no memory for each change.
	unsentJoins  map[*member]struct{}
	unsentLeaves pairSet
	trouble      error
}

// room is this process's members of one event.
type room struct {
	event   string
	members map[string]*member
}

// member is a pair that this process holds. It has open connections, or else is in its grace.
type member struct {
	room *room
	user string
	open []*openConnection
	// since is when it joined, or last outlived an erase, by the machine's clock.
	since        time.Time
	markedMinute int64
	grace        *list.Element
	graceEnd     time.Time
	// mayBeStored is set once a join may have reached Redis.
	mayBeStored bool
	// foundIn numbers the last comparison with Redis that found the pair there.
	foundIn int32
}

func (m *member) pair() Pair { return Pair{Event: m.room.event, User: m.user} }

// openConnection is one call of Connect.
type openConnection struct {
	member *member // nil once it has ended
	index  int     // in member.open
	begun  time.Time
}

// NewProcess does no I/O and starts no goroutine.
func NewProcess(holders *Holders, config ProcessConfig) *Process {
	p := &Process{
		holders:      holders,
		settings:     holders.settings,
		config:       config,
		wakeTime:     make(chan struct{}, 1),
		rooms:        map[string]*room{},
		unsentJoins:  map[*member]struct{}{},
		unsentLeaves: pairSet{},
		listener:     func(Pair, bool) {},
	}
	p.ctx, p.cancel = context.WithCancel(context.Background())
	p.sender = newSender(p)
	return p
}

// Connect opens a connection for a valid pair, and marks its user. Calling disconnect again does nothing.
func (p *Process) Connect(pair Pair) (disconnect func(), err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.isClosed {
		return nil, fault.ErrClosed
	}
	if p.connections >= p.settings.Limit {
		return nil, fault.New(fault.ErrLimitExceeded,
			"this process has %d open connections, which is the limit: "+
				"call the function that Connect returns when a connection ends, or use more processes", p.connections)
	}
	minute := p.minute()
	if !p.isStarted {
		p.isStarted = true
		p.markedMinute = minute
		p.loops.Go(p.keepTime)
		p.loops.Go(p.sender.keepSending)
	}

	m := p.memberLocked(pair)
	if m == nil {
		m = p.joinLocked(pair)
	}
	p.cancelGraceLocked(m)
	c := &openConnection{member: m, index: len(m.open), begun: time.Now()}
	m.open = append(m.open, c)
	p.connections++
	p.markLocked(m, minute, time.Time{})
	return func() { p.disconnect(c) }, nil
}

func (p *Process) disconnect(c *openConnection) {
	p.mu.Lock()
	defer p.mu.Unlock()
	m := c.member
	if m == nil || p.isClosed {
		return
	}
	now := p.config.Clock.Now()
	if minute := calendar.MinuteOf(now); m.markedMinute != minute {
		p.markLocked(m, minute, p.lastKnownValid(m)) // its turn in this minute had not come
	}
	p.endLocked(c)
	if len(m.open) > 0 {
		return
	}
	m.graceEnd = now.Add(p.settings.Grace)
	m.grace = p.inGrace.PushBack(m)
	if p.inGrace.Len() == 1 {
		wake.Signal(p.wakeTime)
	}
}

// endLocked takes a connection from its member.
func (p *Process) endLocked(c *openConnection) {
	m := c.member
	last := m.open[len(m.open)-1]
	last.index = c.index
	m.open[c.index] = last
	m.open = slices.Delete(m.open, len(m.open)-1, len(m.open))
	c.member = nil
	p.connections--
}

func (p *Process) cancelGraceLocked(m *member) {
	if m.grace != nil {
		p.inGrace.Remove(m.grace)
		m.grace = nil
	}
}

func (p *Process) memberLocked(pair Pair) *member {
	if r := p.rooms[pair.Event]; r != nil {
		return r.members[pair.User]
	}
	return nil
}

func (p *Process) joinLocked(pair Pair) *member {
	// The texts are copied, since a caller's may be a small part of a large request.
	r := p.rooms[pair.Event]
	if r == nil {
		r = &room{event: strings.Clone(pair.Event), members: map[string]*member{}}
		p.rooms[r.event] = r
	}
	m := &member{room: r, user: strings.Clone(pair.User), since: time.Now()}
	r.members[m.user] = m
	p.pairs++

	_, m.mayBeStored = p.unsentLeaves[pair]
	delete(p.unsentLeaves, pair)
	p.queueJoinLocked(m)
	p.listener(m.pair(), true)
	return m
}

func (p *Process) queueJoinLocked(m *member) {
	p.unsentJoins[m] = struct{}{}
	wake.Signal(p.sender.wake)
}

// leaveLocked lets go of a member that has no open connection.
func (p *Process) leaveLocked(m *member) {
	p.cancelGraceLocked(m)
	delete(m.room.members, m.user)
	if len(m.room.members) == 0 {
		delete(p.rooms, m.room.event)
	}
	p.pairs--

	delete(p.unsentJoins, m)
	if m.mayBeStored {
		p.unsentLeaves[m.pair()] = struct{}{}
		wake.Signal(p.sender.wake)
	}
	p.listener(m.pair(), false)
}

// endGracesLocked has some members leave whose grace is over.
// It returns the time until the next one's is, which is not positive if more are due.
func (p *Process) endGracesLocked() time.Duration {
	now := p.config.Clock.Now()
	for ended := 0; p.inGrace.Len() > 0; ended++ {
		m := p.inGrace.Front().Value.(*member)
		if m.graceEnd.After(now) || ended == lockedPairs {
			return m.graceEnd.Sub(now)
		}
		p.leaveLocked(m)
	}
	return forever
}

// eachMemberLocked visits the members of the events that want accepts, event by event. After every so many it calls
// pause, which may release the lock for a while. A member that joins meanwhile may be visited or not.
func (p *Process) eachMemberLocked(want func(event string) bool, visit func(*member), pause func()) {
	visited := 0
	for event, r := range p.rooms {
		if !want(event) {
			continue
		}
		for _, m := range r.members {
			visit(m)
			visited++
			if visited%lockedPairs == 0 {
				pause()
			}
		}
	}
}

func everyEvent(string) bool { return true }

// yieldLocked lets those who wait for the lock have it.
func (p *Process) yieldLocked() {
	p.mu.Unlock()
	runtime.Gosched()
	p.mu.Lock()
}

// Each visits the pairs that this process holds in the events that a selector selects. One that
// comes or goes meanwhile may be visited or not. It holds the lock, so visit must not call the Process.
func (p *Process) Each(selector string, visit func(Pair)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if ident.IsPattern(selector) {
		selects := func(event string) bool { return ident.Selects(selector, event) }
		p.eachMemberLocked(selects, func(m *member) { visit(m.pair()) }, p.yieldLocked)
	} else if r := p.rooms[selector]; r != nil {
		for _, m := range r.members {
			visit(m.pair())
		}
	}
}

// Holds reports whether this process holds a pair.
func (p *Process) Holds(pair Pair) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.memberLocked(pair) != nil
}

// Listen tells one listener of each pair that comes or goes from now on.
// The listener is called with the lock held, so it must neither block nor call the Process.
func (p *Process) Listen(listener func(pair Pair, held bool)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.listener = listener
}

// Stats returns the number of open connections, and what keeps Redis from having them, if anything does.
func (p *Process) Stats() (connections int, trouble error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.connections, p.trouble
}

// FollowJump catches up with a clock that has been set, and returns once Redis has every change or has failed.
func (p *Process) FollowJump(ctx context.Context) {
	p.mu.Lock()
	isStarted, isClosed := p.isStarted, p.isClosed
	p.mu.Unlock()
	if isClosed {
		return
	}
	// The loops try again whatever fails here, and report it.
	if isStarted {
		p.catchUp()
		_ = p.sender.sendAll(ctx)
	}
	if p.settings.ManualLeases {
		_ = p.holders.clearOverdue(ctx)
	}
}

// stop refuses further connections and waits for the goroutines, the clearing of holders included.
// It reports whether there had been any connection.
func (p *Process) stop() (wasRunning bool) {
	p.mu.Lock()
	wasRunning = p.isStarted && !p.isClosed
	p.isClosed = true
	p.mu.Unlock()
	p.cancel()
	p.loops.Wait()
	p.holders.Close()
	return wasRunning
}

// Close ends every connection, and makes the marks that this minute still lacks. It does no I/O.
//
// The function that it returns has the users leave after the grace, in which they can connect to another process.
// If that cannot reach Redis, they leave when the lease runs out.
func (p *Process) Close() (release func(context.Context)) {
	if !p.stop() {
		return func(context.Context) {}
	}
	p.catchUp()
	p.mu.Lock()
	defer p.mu.Unlock()
	p.connections = 0
	return p.sender.release
}
