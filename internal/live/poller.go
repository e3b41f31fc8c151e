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

// poller asks all the questions that are due in one poll. Their times lie on
// one grid, so that they fall due together whenever each began.
type poller struct {
	hub     *Hub
	began   time.Time
	woken   chan struct{}
	polling *semaphore.Weighted

	mu            sync.Mutex
	subscriptions []*subscription // oldest first
}

func newPoller(h *Hub) *poller {
	return &poller{hub: h, began: time.Now(), woken: make(chan struct{}, 1), polling: semaphore.NewWeighted(1)}
}

// add schedules a question, at once unless it has just been answered. It needs the hub's lock.
func (p *poller) add(s *subscription, atOnce bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !atOnce {
		s.due = p.nextDue(s, time.Now())
	}
	p.subscriptions = append(p.subscriptions, s)
	p.wake()
}

func (p *poller) wake() {
	select {
	case p.woken <- struct{}{}:
	default:
	}
}

func (p *poller) nextDue(s *subscription, now time.Time) time.Time {
	period := time.Duration(s.period.Load())
	return now.Add(period - now.Sub(p.began)%period)
}

func (p *poller) run(ctx context.Context) {
	for ctx.Err() == nil {
		p.hub.dropIdle()
		due, next := p.takeDue(time.Now())
		if len(due) > 0 {
			p.poll(ctx, due)
			continue
		}
		var alarm <-chan time.Time
		if !next.IsZero() {
			alarm = time.After(min(time.Until(next), idleAfter))
		}
		select {
		case <-alarm:
		case <-p.woken:
		case <-ctx.Done():
		}
	}
}

// takeDue also returns when the next question is due, or the zero time if there is none.
func (p *poller) takeDue(now time.Time) (due []*subscription, next time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.subscriptions = slices.DeleteFunc(p.subscriptions, func(s *subscription) bool { return s.cancelled.Load() })
	for _, s := range p.subscriptions {
		if upcoming := p.nextDue(s, now); !s.due.After(now) {
			due, s.due = append(due, s), upcoming
		} else if upcoming.Before(s.due) { // its period has shrunk
			s.due = upcoming
		}
		if next.IsZero() || s.due.Before(next) {
			next = s.due
		}
	}
	return due, next
}

// refresh polls some of the questions now.
func (p *poller) refresh(ctx context.Context, matters func(*subscription) bool) {
	p.mu.Lock()
	questions := slices.DeleteFunc(slices.Clone(p.subscriptions), func(s *subscription) bool { return s.cancelled.Load() || !matters(s) })
	p.mu.Unlock()
	p.poll(ctx, questions)
}

func (p *poller) poll(ctx context.Context, questions []*subscription) {
	if len(questions) == 0 || p.polling.Acquire(ctx, 1) != nil {
		return
	}
	defer p.polling.Release(1)
	tasks, room := make([]query.Task, len(questions)), MaxUsers-p.hub.usersOfViews()
	began := time.Now()
	lastGood := began // of the view that has been behind for longest
	for i, s := range questions {
		if tasks[i] = s.task; s.receiver != nil {
			s.receiver.begin()
		}
		if v, isView := s.receiver.(*View); isView {
			room, tasks[i].NextWithin = room+v.size(), 2*time.Duration(s.period.Load())
			if v.lastGood.Before(lastGood) {
				lastGood = v.lastGood
			}
		}
	}
	outcomes := p.hub.Engine.Poll(ctx, tasks, room)
	p.hub.Polled(time.Since(began), outcomes[0].Err)
	erasures := sync.OnceValue(func() store.Erasures {
		erasures, _ := p.hub.Engine.Erasures(ctx, lastGood.Add(-eraseTime)) // or else they leave when the hold ends
		return erasures
	})
	for i, s := range questions {
		if s.task.Roster != nil && outcomes[i].Err == nil { // the retention may have been unknown at its start
			outcomes[i].Err = p.hub.checkWindow(s.task.Window)
		}
		// A roster that has changed must be received, whoever has given up meanwhile.
		if s.receiver != nil && (ctx.Err() == nil || outcomes[i].Err == nil) {
			s.receiver.receive(outcomes[i], &eraseCheck{s.task.Event, erasures})
			s.markReady()
		}
	}
}

// eraseTime is how long before a poll an erase may have begun whose user that poll still finds.
const eraseTime = 2 * time.Minute

// eraseCheck is what a receiver can ask about a poll.
type eraseCheck struct {
	selector string
	erasures func() store.Erasures // shared by all the poll's receivers
}

// isErased asks Redis the first time that it is called.
func (r *eraseCheck) isErased(id string, since time.Time) bool {
	erasures := r.erasures()
	return erasures.Has(r.selector, id, since)
}
