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

// notice is a snapshot, a change or trouble. All the streams of a view share it.
type notice struct {
	viewStatus
	joined, left query.IDs
	count        int
	isSnapshot   bool
	trouble      error
	sorted       *sync.Once // by the first stream to need it, so that no poll waits for that
}

func (n *notice) size() int { return n.joined.Len() + n.left.Len() }

// changes yields a snapshot in parts, and any other news whole.
func (n *notice) changes(yield func(Change, error) bool) bool {
	if n.trouble != nil {
		return yield(Change{}, n.trouble)
	}
	n.sorted.Do(func() {
		for _, ids := range []query.IDs{n.joined, n.left} {
			slices.Sort(ids.Small)
			slices.Sort(ids.Names)
		}
	})
	for from, all := 0, n.joined.Len(); ; from += snapshotUsers {
		change, to := Change{Snapshot: n.isSnapshot, Users: n.count, AsOf: n.asOf, Coverage: n.Coverage}, all
		if n.isSnapshot {
			to = min(all, from+snapshotUsers)
		}
		change.Joined, change.Left, change.More = texts(n.joined, from, to), texts(n.left, 0, n.left.Len()), to < all
		change.Warnings = slices.Clone(n.Warnings)
		if goesOn := yield(change, nil); !goesOn || !change.More {
			return goesOn
		}
	}
}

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

// noticeQueue is what waits for one consumer. It has a lock of its own, so that it never waits for a poll.
type noticeQueue struct {
	mu      sync.Mutex
	waiting []*notice
	users   int // in the waiting changes
	err     error
	woken   chan struct{}
}

func (s *noticeQueue) push(n *notice) {
	s.mu.Lock()
	isBehind := len(s.waiting) >= maxWaitingChanges || s.users > maxWaitingUsers
	if s.err == nil && !isBehind {
		if s.waiting = append(s.waiting, n); !n.isSnapshot {
			s.users += n.size()
		}
	}
	s.mu.Unlock()
	if s.wake(); isBehind {
		s.end(fault.New(fault.ErrBusy, "the consumer has fallen over %d changes or %d users behind: start again, with a new snapshot", maxWaitingChanges, maxWaitingUsers))
	}
}

func (s *noticeQueue) end(err error) {
	s.mu.Lock()
	if s.err == nil {
		s.waiting, s.err = nil, err
	}
	s.mu.Unlock()
	s.wake()
}

func (s *noticeQueue) wake() {
	select {
	case s.woken <- struct{}{}:
	default:
	}
}

// pop returns nothing and no error while there is no news.
func (s *noticeQueue) pop() (n *notice, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.waiting) > 0 {
		n = s.waiting[0]
		if s.waiting = slices.Delete(s.waiting, 0, 1); !n.isSnapshot {
			s.users -= n.size()
		}
	}
	return n, s.err
}

// Changes yields a snapshot and then each change, until ctx ends. After an
// error that matches fault.ErrUnavailable or fault.ErrConflict it goes on.
func (h *Hub) Changes(ctx context.Context, v *View) iter.Seq2[Change, error] {
	return func(yield func(Change, error) bool) {
		defer h.streams.Add(-1)
		if h.streams.Add(1) > MaxStreams {
			yield(Change{}, fault.New(fault.ErrBusy, "this process already has %d streams of changes: end one first", MaxStreams))
			return
		}
		select {
		case <-v.ready:
		case <-ctx.Done():
		}
		s := v.subscribe()
		defer v.unsubscribe(s)
		for ctx.Err() == nil {
			switch n, err := s.pop(); {
			case err != nil:
				yield(Change{}, err)
				return
			case n == nil:
				select {
				case <-s.woken:
				case <-ctx.Done():
				}
			case !n.changes(yield):
				return
			}
		}
	}
}

func (v *View) subscribe() *noticeQueue {
	v.mu.Lock()
	defer v.mu.Unlock()
	s, now := &noticeQueue{woken: make(chan struct{}, 1)}, v.status.Load()
	if now.ended {
		s.end(now.err)
		return s
	}
	if v.queues[s] = struct{}{}; !now.asOf.IsZero() {
		s.push(v.currentSnapshot())
	}
	if now.err != nil {
		s.push(&notice{trouble: now.err})
	}
	return s
}

func (v *View) unsubscribe(s *noticeQueue) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if delete(v.queues, s); len(v.queues) == 0 {
		v.snapshot = nil
	}
}

// currentSnapshot shares its users with every stream that has begun since they last changed.
func (v *View) currentSnapshot() *notice {
	if v.snapshot == nil {
		v.snapshot = &notice{isSnapshot: true, sorted: &sync.Once{}, count: v.announced, joined: query.IDs{Small: v.small.announced(), Names: mapped(v.names.announced(), nameKey.String)}}
	}
	return &notice{viewStatus: *v.status.Load(), isSnapshot: true, sorted: v.snapshot.sorted, count: v.snapshot.count, joined: v.snapshot.joined}
}

func (v *View) publishSnapshot() {
	for s := range v.queues {
		s.push(v.currentSnapshot())
	}
}

func (v *View) publish(n *notice) {
	n.sorted = &sync.Once{}
	for s := range v.queues {
		s.push(n)
	}
}
