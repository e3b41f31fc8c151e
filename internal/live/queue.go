package live

import (
	"context"
	"sync"

	"github.com/rollcall/rollcall/internal/fault"
	"github.com/rollcall/rollcall/internal/wake"
)

// A consumer may have this much waiting, and one change more.
const (
	maxWaitingUsers   = 1_000_000
	maxWaitingChanges = 256
	// maxChangesAtStart applies until the consumer first catches up, since a large snapshot can take minutes.
	maxChangesAtStart = 4096
)

// noticeQueue holds the notices that wait for one consumer. It has a lock
// of its own, so that the consumer never waits for a poll.
type noticeQueue struct {
	woken chan struct{}

	mu         sync.Mutex
	waiting    []*notice
	users      int // in the waiting notices
	maxChanges int
	err        error // that has ended the queue
}

func newNoticeQueue() *noticeQueue {
	return &noticeQueue{woken: make(chan struct{}, 1), maxChanges: maxChangesAtStart}
}

// push adds a notice, or ends the queue if its consumer has fallen too far behind.
// It reports whether the consumer needs waking, which one with earlier notices to take does not.
func (q *noticeQueue) push(n *notice) (needsWaking bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	needsWaking = len(q.waiting) == 0
	switch {
	case q.err != nil:
		return false
	case len(q.waiting) >= q.maxChanges || q.users > maxWaitingUsers:
		q.waiting = nil
		q.err = fault.New(fault.ErrBusy,
			"the consumer has fallen over %d changes or %d users behind: start again, with a new snapshot",
			q.maxChanges, maxWaitingUsers)
	default:
		q.waiting = append(q.waiting, n)
		q.users += n.users
	}
	return needsWaking
}

// end drops what is waiting, and gives the consumer the error instead.
func (q *noticeQueue) end(err error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.err == nil {
		q.waiting = nil
		q.err = err
	}
	wake.Signal(q.woken)
}

// ended returns the error that has ended the queue, or nil.
func (q *noticeQueue) ended() error {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.err
}

// wait returns the next notice, or the error that has ended the queue. It returns neither once ctx has ended.
func (q *noticeQueue) wait(ctx context.Context) (*notice, error) {
	for ctx.Err() == nil {
		next, err := q.pop()
		if next != nil || err != nil {
			return next, err
		}
		select {
		case <-q.woken:
		case <-ctx.Done():
		}
	}
	return nil, nil
}

func (q *noticeQueue) pop() (*notice, error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.waiting) == 0 {
		q.waiting = nil
		q.maxChanges = maxWaitingChanges
		return nil, q.err
	}
	next := q.waiting[0]
	q.waiting[0] = nil
	q.waiting = q.waiting[1:]
	q.users -= next.users
	return next, nil
}

// takeAll empties the queue. It returns the notices, or the error that has ended the queue.
func (q *noticeQueue) takeAll() ([]*notice, error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	all := q.waiting
	q.waiting, q.users = nil, 0
	return all, q.err
}

// delivery puts notices into queues, and then wakes their consumers. The zero value is ready for use.
type delivery struct{ toWake []*noticeQueue }

func (d *delivery) add(q *noticeQueue, n *notice) {
	if q.push(n) {
		d.toWake = append(d.toWake, q)
	}
}

// finish leaves the waking to another goroutine. Its caller holds locks that a connect needs,
// and would have to share the processor with each of up to 100,000 consumers that it has woken.
func (d *delivery) finish() {
	if len(d.toWake) == 0 {
		return
	}
	go func() {
		for _, q := range d.toWake {
			wake.Signal(q.woken)
		}
	}()
}
