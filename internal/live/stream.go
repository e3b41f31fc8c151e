package live

import (
	"context"
	"iter"
	"slices"
	"sync"
	"time"

	"github.com/rollcall/rollcall/internal/fault"
	"github.com/rollcall/rollcall/internal/query"
)

const (
	// A consumer may have this much waiting, and one change more.
	maxWaitingChanges = 256
	maxWaitingUsers   = 1_000_000
	// snapshotUsers is the size of one part of a snapshot.
	snapshotUsers = 10_000
)

// Change is a part of a snapshot, or who has joined and left since the change before.
type Change struct {
	Joined, Left []string
	Snapshot     bool
	More         bool // parts of the snapshot follow
	Users        int
	AsOf         time.Time
	query.Coverage
}

// Changes yields a snapshot and then each change, until ctx ends. After an
// error that matches fault.ErrUnavailable or fault.ErrConflict it goes on.
func (h *Hub) Changes(ctx context.Context, v *View) iter.Seq2[Change, error] {
	return func(yield func(Change, error) bool) {
		streams := h.streams.Add(1)
		defer h.streams.Add(-1)
		if streams > MaxStreams {
			yield(Change{}, fault.New(fault.ErrBusy,
				"this process already has %d streams of changes: end one first", MaxStreams))
			return
		}
		select {
		case <-v.Ready():
		case <-ctx.Done():
		}
		queue := v.openQueue()
		defer v.closeQueue(queue)
		for {
			next, err := queue.wait(ctx)
			if err != nil {
				yield(Change{}, err)
				return
			}
			if next == nil || !next.yieldTo(yield) {
				return
			}
		}
	}
}

// notice is what a view tells its streams: a snapshot, a change, or that a poll has failed.
// All the streams share one notice, and each makes its own Change from it.
type notice struct {
	joined, left query.IDs
	count        int // of the view's users afterwards
	isSnapshot   bool
	asOf         time.Time
	coverage     query.Coverage
	// sorted lets the first stream that needs the users sort them, so that no poll waits for that.
	sorted *sync.Once
	// err is set, and nothing else, if a poll has failed.
	err error
}

func (n *notice) size() int { return n.joined.Len() + n.left.Len() }

// yieldTo yields a snapshot in parts, and any other notice whole. It reports whether the consumer wants more.
func (n *notice) yieldTo(yield func(Change, error) bool) bool {
	if n.err != nil {
		return yield(Change{}, n.err)
	}
	n.sorted.Do(func() {
		for _, ids := range []query.IDs{n.joined, n.left} {
			slices.Sort(ids.Small)
			slices.Sort(ids.Names)
		}
	})
	for from := 0; ; from += snapshotUsers {
		to := n.joined.Len()
		if n.isSnapshot {
			to = min(to, from+snapshotUsers)
		}
		change := Change{
			Joined:   texts(n.joined, from, to),
			Left:     texts(n.left, 0, n.left.Len()),
			Snapshot: n.isSnapshot,
			More:     to < n.joined.Len(),
			Users:    n.count,
			AsOf:     n.asOf,
			Coverage: n.coverage,
		}
		if !yield(change, nil) {
			return false
		}
		if !change.More {
			return true
		}
	}
}

// texts returns a range of the users as IDs, counting the small ones first.
func texts(ids query.IDs, from, to int) []string {
	texts := make([]string, 0, to-from)
	for i := from; i < to; i++ {
		if i < len(ids.Small) {
			texts = append(texts, decimal(ids.Small[i]))
		} else {
			texts = append(texts, ids.Names[i-len(ids.Small)])
		}
	}
	return texts
}

// noticeQueue holds the notices that wait for one consumer. It has a lock
// of its own, so that the consumer never waits for a poll.
type noticeQueue struct {
	woken chan struct{}

	mu      sync.Mutex
	waiting []*notice
	users   int   // in the waiting changes; snapshots do not count
	err     error // that has ended the queue
}

// push adds a notice, or ends the queue if its consumer has fallen too far behind.
func (q *noticeQueue) push(n *notice) {
	q.mu.Lock()
	defer q.mu.Unlock()
	switch {
	case q.err != nil:
		return
	case len(q.waiting) >= maxWaitingChanges || q.users > maxWaitingUsers:
		q.waiting = nil
		q.err = fault.New(fault.ErrBusy,
			"the consumer has fallen over %d changes or %d users behind: start again, with a new snapshot",
			maxWaitingChanges, maxWaitingUsers)
	default:
		q.waiting = append(q.waiting, n)
		if !n.isSnapshot {
			q.users += n.size()
		}
	}
	signal(q.woken)
}

// end drops what is waiting, and gives the consumer the error instead.
func (q *noticeQueue) end(err error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.err == nil {
		q.waiting = nil
		q.err = err
	}
	signal(q.woken)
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
		return nil, q.err
	}
	next := q.waiting[0]
	q.waiting = slices.Delete(q.waiting, 0, 1)
	if !next.isSnapshot {
		q.users -= next.size()
	}
	return next, nil
}

// openQueue returns a new consumer's queue. It begins with a snapshot, if the
// view has been loaded, and then the error of the latest poll, if that failed.
func (v *View) openQueue() *noticeQueue {
	v.mu.Lock()
	defer v.mu.Unlock()
	queue := &noticeQueue{woken: make(chan struct{}, 1)}
	status := v.status.Load()
	if status.ended {
		queue.end(status.err)
		return queue
	}
	v.queues[queue] = struct{}{}
	if !status.asOf.IsZero() {
		queue.push(v.currentSnapshot())
	}
	if status.err != nil {
		queue.push(&notice{err: status.err})
	}
	return queue
}

func (v *View) closeQueue(queue *noticeQueue) {
	v.mu.Lock()
	defer v.mu.Unlock()
	delete(v.queues, queue)
	if len(v.queues) == 0 {
		v.snapshot = nil
	}
}

// currentSnapshot returns a notice of all the announced users. It shares
// their lists with every stream that has begun since they last changed.
func (v *View) currentSnapshot() *notice {
	if v.snapshot == nil {
		v.snapshot = &notice{
			joined:     idsOf(v.small.announced(), v.names.announced()),
			count:      v.announced,
			isSnapshot: true,
			sorted:     &sync.Once{},
		}
	}
	status := v.status.Load()
	snapshot := *v.snapshot
	snapshot.asOf = status.asOf
	snapshot.coverage = status.coverage
	return &snapshot
}

func (v *View) publishSnapshot() {
	for queue := range v.queues {
		queue.push(v.currentSnapshot())
	}
}

func (v *View) publish(n *notice) {
	n.sorted = &sync.Once{}
	for queue := range v.queues {
		queue.push(n)
	}
}
