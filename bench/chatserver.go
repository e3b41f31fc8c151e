package main

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"strconv"
	"sync"
	"time"

	"github.com/bits-and-blooms/bitset"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/config"
)

const (
	// chatSpread is the range of the IDs of those who connect. A run makes fewer connections than that.
	chatSpread = 10_000_000
	// chatStride has no factor in common with chatSpread, so its multiples meet each ID once.
	chatStride = 7_368_787
	// timedShare says that the changes of one in so many users are timed.
	timedShare = 8
	chatTick   = 5 * time.Millisecond
)

// ChatPlan describes the connections of a fleet. Each is of another user, in the one event that the user belongs to.
type ChatPlan struct {
	Processes, Connections, Events int
	// Lifetime is how long a connection lasts on average. When one closes, another opens.
	Lifetime time.Duration
	// Scale shortens rollcall's grace and lease.
	Scale scale

	RedisURL string
	Tracker  TrackerPlan
	Process  int
}

func (p ChatPlan) eventOf(user uint32) string {
	return eventName(int(scramble(uint64(user)) % uint64(p.Events)))
}

// scaleTiming is an aggregator's option, which changes nothing at full size. The lease stays long enough for a busy machine.
func (p ChatPlan) scaleTiming(c *config.Config) {
	leases := max(p.Scale, 0.4)
	c.Connections.Lease = leases.ofTime(c.Connections.Lease)
	c.Connections.Renewal = leases.ofTime(c.Connections.Renewal)
	c.Connections.Grace = p.Scale.ofTime(c.Connections.Grace)
}

// grace is how long a user stays after their connection has closed.
func (p ChatPlan) grace() time.Duration {
	if p.Tracker.Method != viaRollcall {
		return 0
	}
	settings := config.Default()
	p.scaleTiming(&settings)
	return settings.Connections.Grace
}

// changesPerSecond counts both the connections that open and those that close.
func (p ChatPlan) changesPerSecond() float64 {
	return 2 * float64(p.Connections) / p.Lifetime.Seconds()
}

// Move is one user's joining or leaving.
type Move struct {
	User   uint32
	Joined bool
}

// Moves is when some moves were made, or seen.
type Moves map[Move]time.Time

func (m Moves) note(move Move) {
	if move.User%timedShare == 0 {
		m[move] = time.Now()
	}
}

// ChatRun is an order to let connections come and go for a while.
type ChatRun struct {
	Duration  time.Duration
	Pipelined bool // concerns only the recipe
}

// Roster is users who are connected, and users who were.
type Roster struct{ Here, Gone *bitset.BitSet }

func newRoster() Roster { return Roster{bitset.New(chatSpread), bitset.New(chatSpread)} }

func (r Roster) apply(move Move) {
	r.Here.SetTo(uint(move.User), move.Joined)
	if !move.Joined {
		r.Gone.Set(uint(move.User))
	}
}

// ChatServer holds one process's share of the connections in a child process, and can follow those of others.
type ChatServer struct {
	plan     ChatPlan
	presence presence
	random   *rand.Rand
	open     []chatConnection
	opened   int // over all time
	beats    int // over all time
	own      Roster

	// The rest is what the process has been told since Follow.
	mu   sync.Mutex
	view Roster
	seen Moves
	err  error
}

type chatConnection struct {
	user       uint32
	event, id  string
	disconnect func()
}

// Start opens the process's connections.
func (s *ChatServer) Start(plan ChatPlan, _ *none) error {
	ctx := context.Background()
	s.plan = plan
	s.random = rand.New(rand.NewPCG(1, uint64(plan.Process)))
	s.own, s.view, s.seen = newRoster(), newRoster(), Moves{}
	rdb, err := newClient(plan.RedisURL)
	if err != nil {
		return err
	}
	s.presence = &recipePresence{rdb: rdb, namespace: plan.Tracker.Namespace, events: plan.Events}
	if plan.Tracker.Method == viaRollcall {
		agg, err := openAggregator(ctx, rdb, aggregator.WithPrefix(plan.Tracker.Namespace), plan.scaleTiming)
		if err != nil {
			return err
		}
		s.presence = rollcallPresence{agg}
	}
	s.open = make([]chatConnection, plan.Connections/plan.Processes)
	for i := range s.open {
		s.open[i], err = s.connect()
		if err != nil {
			return err
		}
	}
	return s.presence.send(ctx, true)
}

func (s *ChatServer) connect() (_ chatConnection, err error) {
	user := uint32(int64(s.opened*s.plan.Processes+s.plan.Process) * chatStride % chatSpread)
	s.opened++
	s.own.apply(Move{user, true})
	c := chatConnection{user: user, event: s.plan.eventOf(user), id: strconv.Itoa(int(user))}
	c.disconnect, err = s.presence.connect(c.event, c.id)
	return c, err
}

// Run does all that is due within the duration, even if that takes longer, and replies with the moves that it has timed.
func (s *ChatServer) Run(order ChatRun, made *Moves) error {
	*made = Moves{}
	tick := chatTick
	if order.Pipelined {
		tick = pipelineInterval
	}
	began := time.Now()
	replaced, beats := 0, 0
	for elapsed := time.Duration(0); elapsed < order.Duration; {
		time.Sleep(tick - time.Since(began)%tick)
		elapsed = min(time.Since(began), order.Duration)
		for ; replaced < s.due(elapsed, s.plan.Lifetime); replaced++ {
			if err := s.replaceOne(*made); err != nil {
				return err
			}
		}
		for ; beats < s.due(elapsed, heartbeatInterval); beats++ {
			c := s.open[s.beats%len(s.open)]
			s.presence.heartbeat(c.event, c.id)
			s.beats++
		}
		if err := s.presence.send(context.Background(), order.Pipelined); err != nil {
			return err
		}
	}
	return nil
}

// due returns how often something has happened by now, if it happens to each connection once in a period.
func (s *ChatServer) due(elapsed, period time.Duration) int {
	return int(float64(len(s.open)) * elapsed.Seconds() / period.Seconds())
}

func (s *ChatServer) replaceOne(made Moves) (err error) {
	c := &s.open[s.random.IntN(len(s.open))]
	made.note(Move{c.user, false})
	s.own.apply(Move{c.user, false})
	c.disconnect()
	*c, err = s.connect()
	made.note(Move{c.user, true})
	return err
}

// Own replies with the connections that the process has opened.
func (s *ChatServer) Own(_ none, own *Roster) error {
	*own = s.own
	return nil
}

// Follow starts a view of the events whose names have a prefix.
func (s *ChatServer) Follow(prefix string, _ *none) error {
	return s.presence.follow(context.Background(), prefix, s)
}

func (s *ChatServer) changed(event, id string, joined bool) {
	user := userOf(id).number
	if want := s.plan.eventOf(user); event != want {
		s.failed(fmt.Errorf("%w: user %s is shown in %s, want %s", errWrongAnswer, id, event, want))
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.view.apply(Move{user, joined})
	s.seen.note(Move{user, joined})
}

func (s *ChatServer) failed(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.err = cmp.Or(s.err, err)
}

// View replies with all that the view has shown.
func (s *ChatServer) View(_ none, view *Roster) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	*view = Roster{s.view.Here.Clone(), s.view.Gone.Clone()}
	return s.err
}

// Seen replies with the moves that the view has timed since the last call.
func (s *ChatServer) Seen(_ none, seen *Moves) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	*seen, s.seen = s.seen, Moves{}
	return s.err
}
