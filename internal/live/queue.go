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
func (q *noticeQueue) push(n *notice) {
	q.mu.Lock()
	defer q.mu.Unlock()
	switch {
	case q.err != nil:
		return
	case len(q.waiting) >= q.maxChanges || q.users > maxWaitingUsers:
		q.waiting = nil
		q.err = fault.New(fault.ErrBusy,
			"the consumer has fallen over %d changes or %d users behind: start again, with a new snapshot",
			q.maxChanges, maxWaitingUsers)
	default:
		q.waiting = append(q.waiting, n)
		q.users += n.users
	}
	wake.Signal(q.woken)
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
