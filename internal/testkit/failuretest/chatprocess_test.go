package failuretest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"iter"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/config"
	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/rig"
)

var (
	errLeft        = errors.New("left")
	errHandlerFail = errors.New("the handler fails on purpose")

	// selectors are what each process has a view of, and is asked about.
	selectors = append([]string{anyOfTheRooms}, rooms...)
)

// chatProcess is a process with views of all rooms, and a consumer of arrivals.
type chatProcess struct {
	*rig.Process
	chat  *chat
	name  string
	cable *cable

	views        map[string]*aggregator.Live // by selector
	screens      []*screen
	stopWatching func()

	// endConsumer is nil while the consumer does not run.
	endConsumer func()
	// hangs makes the handler wait until its consumer is stopped.
	hangs, isHanging atomic.Bool
}

// openProcess returns a process without views.
func (c *chat) openProcess() *chatProcess {
	p := &chatProcess{chat: c, name: c.newID("process "), cable: &cable{}, stopWatching: func() {}}
	client := c.redis.connect(p.cable)
	c.t.Cleanup(func() { _ = client.Close() }) // kill may have closed it
	shortLeases := func(settings *config.Config) {
		timing := &settings.Connections
		timing.Lease, timing.Renewal, timing.Grace = processLease, renewal, grace
	}
	p.Process = rig.Start(c.t, client, rig.WithClock(c.clock), aggregator.WithFlushInterval(200*time.Millisecond), shortLeases)
	return p
}

func (c *chat) startProcess() *chatProcess {
	p := c.openProcess()
	watching, cancel := context.WithCancel(ctx)
	var loops sync.WaitGroup
	show := func(name, selector string, changes iter.Seq2[aggregator.Change, error]) {
		s := &screen{chat: c, name: p.name + "'s view " + name, selector: selector, shown: map[member]bool{}}
		p.screens = append(p.screens, s)
		loops.Go(func() { s.follow(changes) })
	}
	p.views = map[string]*aggregator.Live{}
	for _, selector := range selectors {
		p.views[selector] = p.In(selector).Live(aggregator.Connected())
		show("of "+selector, selector, p.views[selector].Changes(watching))
	}
	show("by event", "", p.In(anyOfTheRooms).ChangesByEvent(watching, aggregator.Connected()))
	p.stopWatching = func() {
		cancel()
		loops.Wait()
	}
	c.t.Cleanup(p.kill)
	return p
}

func (p *chatProcess) holds(h holding) bool { return h.holder == p.name }

// kill ends the process without a last word to Redis.
func (p *chatProcess) kill() {
	p.stopWatching()
	p.cable.unplug()
	_ = p.Client.Close() // an earlier kill may have closed it
	p.Kill()
	p.stopConsumer()
}

// checkMembers says how the process's views or answers differ from the model, or returns nil.
func (p *chatProcess) checkMembers() error {
	for _, s := range p.screens {
		if err := s.check(); err != nil {
			return err
		}
	}
	for selector, view := range p.views {
		if err := checkView(view, p.chat.members.users(selector)); err != nil {
			return fmt.Errorf("%s's view of %s: %w", p.name, selector, err)
		}
	}
	return p.checkQueries()
}

func checkView(view *aggregator.Live, want []string) error {
	count, err := view.Count()
	if err != nil {
		return err
	}
	if count.Users != len(want) {
		return fmt.Errorf("it counts %d users, want %d", count.Users, len(want))
	}
	for _, id := range slices.Concat(chatUsers, want) {
		if has, err := view.Has(id); err != nil || has != slices.Contains(want, id) {
			return fmt.Errorf("Has(%q) = %v, %v", id, has, err) //nolint:errorlint // err is mostly nil
		}
	}
	return nil
}

func (p *chatProcess) checkQueries() error {
	each, err := p.CountEach(ctx, aggregator.Connected(), anyOfTheRooms)
	if err != nil {
		return err
	}
	for _, selector := range selectors {
		want := p.chat.members.users(selector)
		if err := checkAnswers(p.In(selector), want); err != nil {
			return fmt.Errorf("%s, asked about %s: %w", p.name, selector, err)
		}
		if selector != anyOfTheRooms && each.Users[selector] != len(want) {
			return fmt.Errorf("%s counts %v, want %d in %s", p.name, each.Users, len(want), selector)
		}
	}
	return nil
}

func checkAnswers(event *aggregator.Event, want []string) error {
	listing, err := event.List(ctx, aggregator.Connected(), aggregator.Paging{Limit: 1000})
	if err != nil {
		return err
	}
	if err := testkit.SameUsers(listing.IDs, want); err != nil {
		return fmt.Errorf("the list has %w", err)
	}
	count, err := event.Count(ctx, aggregator.Connected())
	if err != nil {
		return err
	}
	if count.Users != len(want) {
		return fmt.Errorf("the count is %d, want %d", count.Users, len(want))
	}
	presence, err := event.Check(ctx, aggregator.Connected(), slices.Concat(chatUsers, want))
	if err != nil {
		return err
	}
	maps.DeleteFunc(presence.Active, func(_ string, isActive bool) bool { return !isActive })
	if err := testkit.SameUsers(slices.Collect(maps.Keys(presence.Active)), want); err != nil {
		return fmt.Errorf("the check finds %w", err)
	}
	return nil
}

func (p *chatProcess) startConsumer() {
	if p.endConsumer != nil {
		return
	}
	running, cancel := context.WithCancel(ctx)
	lessons := p.In(lessons)
	var loop sync.WaitGroup
	loop.Go(func() {
		err := lessons.Arrivals(running, arrivalGroup, arrivalGap, p.handle)
		if p.cable.isPluggedIn() && (err != nil || running.Err() == nil) && !errors.Is(err, aggregator.ErrClosed) {
			p.chat.complain("the consumer of %s has ended with %v", p.name, err)
		}
	})
	p.endConsumer = func() {
		cancel()
		loop.Wait()
	}
}

func (p *chatProcess) stopConsumer() {
	if p.endConsumer != nil {
		p.endConsumer()
		p.endConsumer = nil
	}
}

func (p *chatProcess) handle(running context.Context, arrival aggregator.Arrival) error {
	hangs := p.hangs.Load()
	succeeds := !hangs && !p.chat.failsOnce(arrival)
	if err := p.chat.arrivals.deliver(p.name, arrival, succeeds); err != nil {
		p.chat.complain("%s was given the arrival of %s at %v, but %w", p.name, arrival.ID, arrival.At, err)
	}
	if hangs {
		p.isHanging.Store(true)
		<-running.Done()
	}
	if !succeeds {
		return errHandlerFail
	}
	return nil
}

// failsOnce is true for the first delivery of one in ten arrivals.
func (c *chat) failsOnce(arrival aggregator.Arrival) bool {
	key := fmt.Sprint(c.seed, arrival.ID, arrival.At.Unix())
	_, isRepeat := c.delivered.LoadOrStore(key, true)
	return !isRepeat && crc32.ChecksumIEEE([]byte(key))%10 == 0
}

func (p *chatProcess) checkHanging() error {
	if !p.isHanging.Load() {
		return fmt.Errorf("%s has been given no arrival", p.name)
	}
	return nil
}

// screen applies a view's changes as a client would, and complains of each one that the model does not allow.
type screen struct {
	chat *chat
	name string
	// selector is "" for a view by event. Otherwise it stands for the room of every member.
	selector string

	mu    sync.Mutex
	shown map[member]bool
}

func (s *screen) follow(changes iter.Seq2[aggregator.Change, error]) {
	for change, err := range changes {
		switch {
		case err == nil:
			s.apply(change)
		case !errors.Is(err, aggregator.ErrUnavailable) && !errors.Is(err, aggregator.ErrConflict):
			s.chat.complain("%s has ended: %w", s.name, err)
		}
	}
}

func (s *screen) apply(change aggregator.Change) {
	s.mu.Lock()
	defer s.mu.Unlock()
	model, room := s.chat.members, cmp.Or(s.selector, change.Event)
	for _, user := range change.Joined {
		who := member{room, user}
		switch err := model.checkJoin(room, user); {
		case err != nil:
			s.chat.complain("%s: %v has joined, but %w", s.name, who, err)
		case s.shown[who]:
			s.chat.complain("%s: %v has joined twice", s.name, who)
		}
		s.shown[who] = true
	}
	for _, user := range change.Left {
		who := member{room, user}
		switch err := model.checkLeave(room, user); {
		case err != nil:
			s.chat.complain("%s: %v has %w, but %w", s.name, who, errLeft, err)
		case !s.shown[who]:
			s.chat.complain("%s: %v has left without having joined", s.name, who)
		}
		delete(s.shown, who)
	}
	if users := s.usersLocked(room); !change.More && len(users) != change.Users {
		s.chat.complain("%s: a change says that %s has %d users, and the changes add up to %d", s.name, room, change.Users, len(users))
	}
}

func (s *screen) usersLocked(room string) (users []string) {
	for who := range s.shown {
		if who.room == room {
			users = append(users, who.user)
		}
	}
	return users
}

func (s *screen) check() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	shownRooms := rooms
	if s.selector != "" {
		shownRooms = []string{s.selector}
	}
	for _, room := range shownRooms {
		if err := testkit.SameUsers(s.usersLocked(room), s.chat.members.users(room)); err != nil {
			return fmt.Errorf("%s shows in %s %w", s.name, room, err)
		}
	}
	return nil
}
