package live

import (
	"context"
	"maps"
	"runtime"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/rollcall/rollcall/internal/fault"
	"github.com/rollcall/rollcall/internal/query"
)

const (
	// snapshotUsers is the most users in one part of a snapshot. It must fit IDList.skipped.
	snapshotUsers = 10_000
	// fewUsers take about the memory of a client's connection, and no time to speak of.
	fewUsers = 1000

	// maxSnapshotBytes is for all the snapshots that are being sent. The last to be made may go past it.
	maxSnapshotBytes = 256 << 20
	// snapshotBytesPerCore is how much of them a second is sent for each core, which takes a small part of its time.
	snapshotBytesPerCore = 128 << 20
)

// snapshot is a view's users after some notice. It never changes.
//
// Each snapshot of a view is made from the one before, and shares most of its text: users who have
// left are skipped, and those who have joined go into further parts. So a thousand clients that
// read a million users, each from a moment of its own, need little more memory than one.
type snapshot struct {
	// events has the parts of each event that has users. Only a view by event has any other key than "".
	events map[string][]IDList
	// notices is how many the view had published, and status is what it said then.
	notices uint64
	status  *viewStatus
	// holders counts those who use the snapshot. The lock of snapshotMemory guards it.
	holders int
}

func partsOf(ids query.IDs) []IDList {
	builder := listBuilder{limit: snapshotUsers}
	builder.addSorted(ids)
	return builder.finish()
}

// withChanges returns the parts of each event after the notices. It is right even if the
// parts have some of those changes already, since the last word on each user decides.
func withChanges(events map[string][]IDList, notices []*notice) map[string][]IDList {
	isPresent := map[string]map[string]bool{} // by event and quoted ID
	for _, n := range notices {
		for _, change := range n.changes() {
			if isPresent[change.event] == nil {
				isPresent[change.event] = map[string]bool{}
			}
			users := isPresent[change.event]
			for _, quoted := range change.joined.all() {
				users[string(quoted)] = true
			}
			for _, quoted := range change.left.all() {
				users[string(quoted)] = false
			}
		}
	}
	next := maps.Clone(events)
	for event, users := range isPresent {
		next[event] = updateParts(events[event], users)
		if len(next[event]) == 0 {
			delete(next, event)
		}
	}
	return next
}

// updateParts copies only the parts that are small, or of which over a quarter would be skipped.
func updateParts(parts []IDList, isPresent map[string]bool) []IDList {
	var kept []IDList
	builder := listBuilder{limit: snapshotUsers}
	for _, part := range parts {
		part = part.without(isPresent)
		if part.Len() >= fewUsers && part.Len() >= 3*len(part.skipped) {
			kept = append(kept, part)
			continue
		}
		for _, quoted := range part.all() {
			builder.add(quoted)
		}
	}
	for _, quoted := range slices.Sorted(maps.Keys(isPresent)) {
		if isPresent[quoted] {
			builder.add([]byte(quoted))
		}
	}
	return append(kept, builder.finish()...)
}

// snapshotSource makes the snapshots of one view. It keeps nothing while no stream is starting.
type snapshotSource struct {
	// starting counts the streams that wait for a snapshot or send one. The view's lock guards it.
	starting int

	// mu is held while a snapshot is made. It is taken before the view's lock.
	mu     sync.Mutex
	latest *snapshot
	// since has the notices after the latest snapshot.
	since *noticeQueue
}

// takeSnapshot returns a snapshot that includes at least so many notices. The caller has counted
// itself as starting, and must release the snapshot. Neither result is set once ctx has ended.
func (s *streams) takeSnapshot(ctx context.Context, v *View, notices uint64) (*snapshot, error) {
	isLarge := v.announcedUsers() > fewUsers
	if isLarge {
		if s.making.Acquire(ctx, 1) != nil {
			return nil, nil
		}
		defer s.making.Release(1)
	}
	source := &v.feed.snapshots
	source.mu.Lock()
	defer source.mu.Unlock()
	// All the streams that have waited while one snapshot was made can use it.
	if source.latest == nil || source.latest.notices < notices {
		if isLarge && s.memory.isFull() {
			return nil, fault.New(fault.ErrBusy,
				"the snapshots that this process is sending take all of their %d MiB: try again shortly", s.memory.limit>>20)
		}
		next, err := source.makeNext(v)
		if err != nil {
			return nil, err
		}
		s.memory.hold(next)
		s.memory.release(source.latest)
		source.latest = next
	}
	s.memory.hold(source.latest)
	return source.latest, nil
}

// makeNext takes the view's lock only to start collecting notices, and to take them.
func (s *snapshotSource) makeNext(v *View) (*snapshot, error) {
	var events map[string][]IDList
	if s.since != nil && s.since.ended() == nil {
		events = s.latest.events
	} else {
		v.mu.Lock()
		delete(v.feed.whole, s.since)
		s.since = newNoticeQueue()
		v.feed.addWhole(s.since)
		v.mu.Unlock()

		// Polls go on meanwhile. Whoever they add or remove is in a notice, which puts that right.
		events = map[string][]IDList{}
		v.eachAnnounced(func(event string, small []uint32, names []nameKey) {
			if parts := partsOf(idsOf(small, names)); len(parts) > 0 {
				events[event] = parts
			}
		})
	}

	v.mu.Lock()
	next := &snapshot{notices: v.feed.notices, status: v.currentStatus()}
	if next.status.ended {
		s.since.end(next.status.err)
	}
	notices, err := s.since.takeAll()
	v.mu.Unlock()
	if err != nil {
		return nil, err
	}
	next.events = withChanges(events, notices)
	return next, nil
}

// finishStarting counts a stream as no longer starting. After the last, it frees the view's latest snapshot.
func (s *streams) finishStarting(v *View) {
	source := &v.feed.snapshots
	v.mu.Lock()
	source.starting--
	isLast := source.starting == 0
	v.mu.Unlock()
	if !isLast {
		return
	}

	source.mu.Lock()
	defer source.mu.Unlock()
	v.mu.Lock()
	defer v.mu.Unlock()
	if source.starting == 0 {
		delete(v.feed.whole, source.since)
		s.memory.release(source.latest)
		source.latest, source.since = nil, nil
	}
}

// snapshotMemory counts the bytes of the snapshots in use, and what they share only once.
type snapshotMemory struct {
	limit int

	mu    sync.Mutex
	bytes int
}

func (m *snapshotMemory) isFull() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.bytes >= m.limit
}

func (m *snapshotMemory) hold(s *snapshot) {
	m.mu.Lock()
	defer m.mu.Unlock()
	s.holders++
	if s.holders > 1 {
		return
	}
	for _, parts := range s.events {
		for _, part := range parts {
			m.bytes += ownBytes(part)
			part.block.holders++
			if part.block.holders == 1 {
				m.bytes += part.block.heapBytes()
			}
		}
	}
}

// release does nothing for nil.
func (m *snapshotMemory) release(s *snapshot) {
	if s == nil {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	s.holders--
	if s.holders > 0 {
		return
	}
	for _, parts := range s.events {
		for _, part := range parts {
			m.bytes -= ownBytes(part)
			part.block.holders--
			if part.block.holders == 0 {
				m.bytes -= part.block.heapBytes()
			}
		}
	}
}

// ownBytes is about what a snapshot needs for a part, beside its text.
func ownBytes(part IDList) int { return 128 + 2*cap(part.skipped) }

// pacer limits the rate at which snapshots are sent, so that many streams which
// start together leave the processor to marks and probes. Streams take turns.
type pacer struct {
	turn *semaphore.Weighted
	next time.Time // when more may be sent; the turn guards it
}

// wait returns when so many bytes may be sent, or ctx has ended.
func (p *pacer) wait(ctx context.Context, bytes int) {
	if p.turn.Acquire(ctx, 1) != nil {
		return
	}
	defer p.turn.Release(1)
	time.Sleep(time.Until(p.next)) // for a few milliseconds at most

	// A sleep often takes a millisecond too long, and the next can make up for that.
	if earliest := time.Now().Add(-2 * time.Millisecond); p.next.Before(earliest) {
		p.next = earliest
	}
	perSecond := snapshotBytesPerCore * float64(runtime.GOMAXPROCS(0))
	p.next = p.next.Add(time.Duration(float64(bytes) / perSecond * float64(time.Second)))
}
