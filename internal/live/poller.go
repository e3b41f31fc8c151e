package live

import (
	"context"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/rollcall/rollcall/internal/query"
	"github.com/rollcall/rollcall/internal/store"
)

// poller asks all the subscriptions that are due in one poll. Their periods are
// counted from the poller's start, so that they fall due together whenever each began.
type poller struct {
	hub     *Hub
	began   time.Time
	woken   chan struct{}
	polling *semaphore.Weighted // lets one poll run at a time

	mu            sync.Mutex
	subscriptions []*subscription // oldest first
}

func newPoller(h *Hub) *poller {
	return &poller{hub: h, began: time.Now(), woken: make(chan struct{}, 1), polling: semaphore.NewWeighted(1)}
}

// add starts polling a subscription, at once.
func (p *poller) add(s *subscription) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.subscriptions = append(p.subscriptions, s)
	signal(p.woken)
}

// signal wakes whoever waits on a channel with room for one signal. It never blocks.
func signal(woken chan<- struct{}) {
	select {
	case woken <- struct{}{}:
	default:
	}
}

// nextDue returns the first time after now that is a whole number of periods from the poller's start.
func (p *poller) nextDue(s *subscription, now time.Time) time.Time {
	return now.Add(s.period - now.Sub(p.began)%s.period)
}

func (p *poller) run(ctx context.Context) {
	for ctx.Err() == nil {
		due, next := p.takeDue(time.Now())
		if len(due) > 0 {
			p.poll(ctx, due)
			continue
		}
		var alarm <-chan time.Time
		if !next.IsZero() {
			alarm = time.After(time.Until(next))
		}
		select {
		case <-alarm:
		case <-p.woken:
		case <-ctx.Done():
		}
	}
}

// takeDue returns the subscriptions that are due, and moves their due times on.
// It also returns when the next is due, or the zero time if there is none.
func (p *poller) takeDue(now time.Time) (due []*subscription, next time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.subscriptions = slices.DeleteFunc(p.subscriptions, func(s *subscription) bool { return s.cancelled.Load() })
	for _, s := range p.subscriptions {
		if !s.due.After(now) {
			due = append(due, s)
			s.due = p.nextDue(s, now)
		}
		if next.IsZero() || s.due.Before(next) {
			next = s.due
		}
	}
	return due, next
}

// pollNow polls the chosen subscriptions, whether or not they are due.
func (p *poller) pollNow(ctx context.Context, chosen func(*subscription) bool) {
	var subscriptions []*subscription
	p.mu.Lock()
	for _, s := range p.subscriptions {
		if !s.cancelled.Load() && chosen(s) {
			subscriptions = append(subscriptions, s)
		}
	}
	p.mu.Unlock()
	if len(subscriptions) > 0 {
		p.poll(ctx, subscriptions)
	}
}

// endAll ends every subscription with the error.
func (p *poller) endAll(err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, s := range p.subscriptions {
		s.receiver.end(err)
	}
}

// poll asks the engine once for all the subscriptions, and hands each its answer.
func (p *poller) poll(ctx context.Context, subscriptions []*subscription) {
	if err := p.polling.Acquire(ctx, 1); err != nil {
		return
	}
	defer p.polling.Release(1)

	began := time.Now()
	questions := make([]query.Question, len(subscriptions))
	// The views that are polled now have the room that the others leave.
	room := MaxUsers - p.hub.usersInViews()
	oldestGoodPoll := began
	for i, s := range subscriptions {
		questions[i] = s.question
		if v, isView := s.receiver.(*View); isView {
			v.beginPoll()
			questions[i].NextWithin = 2 * s.period
			room += v.size()
			if v.lastGoodPoll.Before(oldestGoodPoll) {
				oldestGoodPoll = v.lastGoodPoll
			}
		}
	}

	engine := p.hub.config.Engine
	results := engine.Poll(ctx, questions, room)
	p.hub.config.Polled(time.Since(began), results[0].Err)

	erasures := sync.OnceValue(func() store.Erasures {
		// After an error nobody counts as erased, so such users leave when the grace period ends.
		erasures, _ := engine.Erasures(ctx, oldestGoodPoll.Add(-longestErase))
		return erasures
	})
	for i, s := range subscriptions {
		result := results[i]
		if s.isView() && result.Err == nil {
			// The retention may have been unknown when the view was opened.
			result.Err = p.hub.checkWindow(s.question.Window)
		}
		// A good answer is passed on even if the poll's caller has given up,
		// since the engine reports each change of a view's users only once.
		if result.Err == nil || ctx.Err() == nil {
			s.receiver.receive(result, eraseCheck{selector: s.question.Event, erasures: erasures})
			s.markReady()
		}
	}
}

// longestErase is how long before a poll an erase may have begun whose user that poll still finds.
const longestErase = 2 * time.Minute

// eraseCheck tells a view whether an erase explains why a poll has not found a user.
type eraseCheck struct {
	selector string
	// erasures reads the erase log when it is first called. All the views of a poll share it.
	erasures func() store.Erasures
}

func (c eraseCheck) isErased(id string, since time.Time) bool {
	erasures := c.erasures()
	return erasures.Has(c.selector, id, since)
}
