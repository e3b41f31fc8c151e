package live

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/rollcall/rollcall/internal/query"
	"github.com/rollcall/rollcall/internal/store"
	"github.com/rollcall/rollcall/internal/wake"
)

// poller asks all the subscriptions that are due in one poll. Their periods are
// counted from the poller's start, so that they fall due together whenever each began.
type poller struct {
	hub     *Hub
	began   time.Time
	woken   chan struct{}
	polling *semaphore.Weighted // lets one poll run at a time
	// latest is the last poll to have begun. Each mark records it, so that
	// a poll which began before the mark cannot remove the user.
	latest atomic.Pointer[pollStart]

	mu        sync.Mutex
	schedules []*schedule
	// unpolled lists the subscriptions that wait for their first poll. All that begin during one poll share the next.
	unpolled []*subscription
}

// schedule is the subscriptions of one period.
type schedule struct {
	period        time.Duration
	due           time.Time
	subscriptions subscriptionList
}

func newPoller(h *Hub) *poller {
	p := &poller{hub: h, began: time.Now(), woken: make(chan struct{}, 1), polling: semaphore.NewWeighted(1)}
	p.latest.Store(&pollStart{began: uint32(p.began.Unix())})
	return p
}

// add polls a subscription at once, and then once in each period.
func (p *poller) add(s *subscription, period time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	i := slices.IndexFunc(p.schedules, func(other *schedule) bool { return other.period == period })
	if i < 0 {
		i = len(p.schedules)
		p.schedules = append(p.schedules, &schedule{period: period, due: p.nextDue(period, time.Now())})
	}
	p.schedules[i].subscriptions.add(s)
	p.unpolled = append(p.unpolled, s)
	wake.Signal(p.woken)
}

// nextDue returns the first time after now that is a whole number of periods from the poller's start.
func (p *poller) nextDue(period time.Duration, now time.Time) time.Time {
	return now.Add(period - now.Sub(p.began)%period)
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
	p.schedules = slices.DeleteFunc(p.schedules, func(s *schedule) bool { return s.subscriptions.isEmpty() })
	for _, schedule := range p.schedules {
		if schedule.due.After(now) {
			for _, s := range p.unpolled {
				if schedule.subscriptions.has(s) {
					due = append(due, s)
				}
			}
		} else {
			due = schedule.subscriptions.appendTo(due)
			schedule.due = p.nextDue(schedule.period, now)
		}
		if next.IsZero() || schedule.due.Before(next) {
			next = schedule.due
		}
	}
	p.unpolled = nil
	return due, next
}

func (p *poller) subscriptions() (all []*subscription) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, schedule := range p.schedules {
		all = schedule.subscriptions.appendTo(all)
	}
	return all
}

// pollNow polls the chosen subscriptions, whether or not they are due.
func (p *poller) pollNow(ctx context.Context, chosen func(*subscription) bool) {
	subscriptions := slices.DeleteFunc(p.subscriptions(), func(s *subscription) bool { return !chosen(s) })
	if len(subscriptions) > 0 {
		p.poll(ctx, subscriptions)
	}
}

// poll asks the engine once for all the subscriptions, and hands each its answer.
func (p *poller) poll(ctx context.Context, subscriptions []*subscription) {
	if err := p.polling.Acquire(ctx, 1); err != nil {
		return
	}
	defer p.polling.Release(1)

	began := time.Now()
	// This must come before the poll copies the buffer.
	start := pollStart{number: p.latest.Load().number + 1, began: uint32(began.Unix())}
	p.latest.Store(&start)

	questions := make([]query.Question, len(subscriptions))
	// The views that are polled now have the room that the others leave.
	room := p.hub.room()
	oldestGoodPoll := began
	for i, s := range subscriptions {
		questions[i] = s.question
		if v, isView := s.receiver.(*View); isView {
			questions[i].NextWithin = 2 * p.hub.config.Interval
			room += v.announcedUsers()
			if v.lastGoodPoll.Before(oldestGoodPoll) {
				oldestGoodPoll = v.lastGoodPoll
			}
		}
	}

	engine := p.hub.config.Engine
	results := engine.Poll(ctx, questions, room)
	p.hub.config.Polled(time.Since(began), results[0].Err)

	poll := &finishedPoll{start: start, refusals: &p.hub.refusals}
	poll.erasures = sync.OnceValue(func() store.Erasures {
		// After an error nobody counts as erased, so such users leave when the grace period ends.
		erasures, _ := engine.Erasures(ctx, oldestGoodPoll.Add(-longestErase))
		return erasures
	})
	// The retention may have been unknown when a view was opened.
	keptMinutes := p.hub.config.KeptMinutes()
	for i, s := range subscriptions {
		result := &results[i]
		if s.isView() && result.Err == nil {
			result.Err = checkWindow(s.question.Window, keptMinutes)
		}
		// A good answer is passed on even if the poll's caller has given up,
		// since the engine reports each change of a view's users only once.
		if result.Err == nil || ctx.Err() == nil {
			s.receiver.receive(result, poll)
			s.markReady()
		}
	}
	for _, s := range subscriptions {
		if v, isView := s.receiver.(*View); isView {
			v.wakeFiltered()
		}
	}
	p.hub.refusals.expire()
}

// finishedPoll is what the views of one poll share while they take their answers, one after the other.
type finishedPoll struct {
	start      pollStart
	refusals   *refusalLog
	erasures   func() store.Erasures
	lastStatus *viewStatus
}

func (p *finishedPoll) removalsOf(selector string) removalCheck {
	return removalCheck{selector: selector, refusals: p.refusals, erasures: p.erasures}
}

// statusOf returns the status of a view after a good answer. Most views of one window can share theirs.
func (p *finishedPoll) statusOf(result *query.PollResult) *viewStatus {
	last := p.lastStatus
	isSame := last != nil && last.asOf.Equal(result.AsOf) && last.coverage.From.Equal(result.From) &&
		last.coverage.To.Equal(result.To) && slices.Equal(last.coverage.Warnings, result.Warnings)
	if !isSame {
		p.lastStatus = &viewStatus{asOf: result.AsOf, coverage: result.Coverage}
	}
	return p.lastStatus
}
