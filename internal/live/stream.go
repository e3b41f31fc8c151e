package live

import (
	"context"
	"iter"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/rollcall/rollcall/internal/fault"
	"github.com/rollcall/rollcall/internal/ident"
	"github.com/rollcall/rollcall/internal/query"
)

const (
	// MaxStreams limits the consumers of changes in one process. A chat app has one for each open tab.
	MaxStreams = 100_000
	// MaxStreamIDs limits the IDs that one stream follows, and maxFollowedIDs those of all streams together.
	MaxStreamIDs   = 10_000
	maxFollowedIDs = 10_000_000
)

// Change is a part of a snapshot, or who has joined and left since the change before.
type Change struct {
	Event        string // only in a stream by event
	Joined, Left IDList
	Snapshot     bool
	More         bool // parts of this event's snapshot follow
	// Reset and Complete are set in the first and the last part of all the snapshots of a stream by event.
	Reset, Complete bool
	Users           int
	AsOf            time.Time
	query.Coverage
}

// StreamOptions says what a stream is about. The zero value is all the view's users, as one set.
type StreamOptions struct {
	// ByEvent keeps the events of a pattern apart.
	ByEvent bool
	// Filtered limits the stream to IDs, even if there are none.
	Filtered bool
	IDs      []string
}

// Source returns the hub of an *aggregator.Event, and its term for an aggregator.Window. Package aggregator
// sets it. It lets httpapi send the text that streams share, where the public API would make a copy for each.
var Source func(event, window any) (*Hub, query.FilteredTerm)

// streams is what all the streams of a hub share.
type streams struct {
	open, followedIDs atomic.Int64
	// making lets one large snapshot be made at a time.
	making *semaphore.Weighted
	memory snapshotMemory
	pacer  pacer
}

func newStreams() *streams {
	return &streams{
		making: semaphore.NewWeighted(1),
		memory: snapshotMemory{limit: maxSnapshotBytes},
		pacer:  pacer{turn: semaphore.NewWeighted(1)},
	}
}

// Follow is Changes for a term, whose view it keeps open meanwhile.
func (h *Hub) Follow(ctx context.Context, term query.FilteredTerm, options StreamOptions) iter.Seq2[Change, error] {
	return func(yield func(Change, error) bool) {
		open := h.Open
		if options.ByEvent && ident.IsPattern(term.Event) {
			open = h.OpenByEvent
		}
		v, release := open(term)
		defer release()
		h.Changes(ctx, v, options)(yield)
	}
}

// Changes yields a snapshot and then each change, until ctx ends. After an
// error that matches fault.ErrUnavailable or fault.ErrConflict it goes on.
func (h *Hub) Changes(ctx context.Context, v *View, options StreamOptions) iter.Seq2[Change, error] {
	return func(yield func(Change, error) bool) {
		s := &stream{shared: h.streams, view: v, byEvent: options.ByEvent, yield: yield}
		if err := s.run(ctx, options); err != nil && !s.isOver(ctx) {
			yield(Change{}, err)
		}
	}
}

// stream is one consumer of a view's changes. Only that consumer's goroutine uses it.
type stream struct {
	shared  *streams
	view    *View
	byEvent bool
	yield   func(Change, error) bool
	// stopped is set when the consumer wants no more.
	stopped bool

	queue *noticeQueue
	// included is the number of notices that the snapshot includes.
	included uint64
	// counts has the number of users in each event for a stream with a filter, and else only in the event "".
	counts   map[string]int
	filtered bool
}

// run returns the error that ends the stream, or nil if ctx or the consumer has ended it.
func (s *stream) run(ctx context.Context, options StreamOptions) error {
	ids, err := distinctIDs(options.IDs)
	if err != nil {
		return err
	}
	open := s.shared.open.Add(1)
	defer s.shared.open.Add(-1)
	followed := s.shared.followedIDs.Add(int64(len(ids)))
	defer s.shared.followedIDs.Add(-int64(len(ids)))
	switch {
	case open > MaxStreams:
		return fault.New(fault.ErrBusy, "this process already has %d streams of changes: end one first", MaxStreams)
	case followed > maxFollowedIDs && len(ids) > 0:
		return fault.New(fault.ErrBusy,
			"the streams of this process would follow over %d IDs together: end one first", maxFollowedIDs)
	}

	if err := s.awaitLoad(ctx); err != nil || s.isOver(ctx) {
		return err
	}
	s.queue = newNoticeQueue()
	s.counts = map[string]int{}
	s.filtered = options.Filtered
	if s.filtered {
		return s.followSome(ctx, ids)
	}
	return s.followAll(ctx)
}

// distinctIDs checks the IDs, and returns each once.
func distinctIDs(ids []string) ([]string, error) {
	distinct := slices.Compact(slices.Sorted(slices.Values(ids)))
	if len(distinct) > MaxStreamIDs {
		return nil, fault.New(fault.ErrLimitExceeded,
			"a stream is to follow %d IDs: give at most %d, or follow everybody", len(distinct), MaxStreamIDs)
	}
	for _, id := range distinct {
		if err := ident.Check(id); err != nil {
			return nil, err
		}
	}
	return distinct, nil
}

func (s *stream) isOver(ctx context.Context) bool { return s.stopped || ctx.Err() != nil }

func (s *stream) send(change Change, status *viewStatus) {
	if s.byEvent && change.Event == "" {
		change.Event = s.view.term().Event
	}
	change.AsOf = status.asOf
	change.Coverage = status.coverage
	s.stopped = s.stopped || !s.yield(change, nil)
}

func (s *stream) sendTrouble(err error) { s.stopped = s.stopped || !s.yield(Change{}, err) }

// awaitLoad returns once the view has been loaded. Until then it tells the consumer why it has not.
func (s *stream) awaitLoad(ctx context.Context) error {
	v := s.view
	select {
	case <-v.Ready():
	case <-ctx.Done():
		return nil
	}
	if !v.currentStatus().asOf.IsZero() {
		return nil
	}

	queue := newNoticeQueue()
	v.mu.Lock()
	status := v.currentStatus()
	v.feed.addWhole(queue)
	v.mu.Unlock()
	defer s.removeWhole(queue)

	if status.ended {
		return status.err
	}
	if !status.asOf.IsZero() {
		return nil
	}
	for trouble := status.err; ; {
		s.sendTrouble(trouble)
		if s.stopped {
			return nil
		}
		next, err := queue.wait(ctx)
		if next == nil || next.err == nil {
			return err
		}
		trouble = next.err
	}
}

func (s *stream) removeWhole(queue *noticeQueue) {
	s.view.mu.Lock()
	defer s.view.mu.Unlock()
	delete(s.view.feed.whole, queue)
}

func (s *stream) followAll(ctx context.Context) error {
	v := s.view
	v.mu.Lock()
	notices, status := v.feed.notices, v.currentStatus()
	v.feed.addWhole(s.queue)
	v.feed.snapshots.starting++
	v.mu.Unlock()
	defer s.removeWhole(s.queue)

	if err := s.sendSharedSnapshot(ctx, notices, status); err != nil {
		return err
	}
	return s.sendChanges(ctx)
}

// sendSharedSnapshot is for a stream whose queue was added after so many notices, when the view had that status.
func (s *stream) sendSharedSnapshot(ctx context.Context, notices uint64, status *viewStatus) error {
	defer s.shared.finishStarting(s.view)
	taken, err := s.shared.takeSnapshot(ctx, s.view, notices)
	if taken == nil {
		return err
	}
	defer s.shared.memory.release(taken)
	s.included = taken.notices
	if taken.notices > notices {
		status = taken.status
	}
	return s.sendSnapshot(ctx, taken.events, status)
}

// followSome looks up each of the IDs, and never walks the view.
func (s *stream) followSome(ctx context.Context, ids []string) error {
	v := s.view
	found := map[string]query.IDs{}
	if len(ids) > 0 {
		v.needIndex()
	}
	v.mu.Lock()
	status := v.currentStatus()
	own := v.feed.addFilter(s.queue, ids)
	for _, id := range ids {
		for _, event := range v.announcedIn(id) {
			users := found[event]
			addID(&users, id)
			found[event] = users
		}
	}
	v.mu.Unlock()
	defer func() {
		v.mu.Lock()
		defer v.mu.Unlock()
		v.feed.removeFilter(own)
	}()

	events := make(map[string][]IDList, len(found))
	for event, users := range found {
		events[event] = partsOf(users)
	}
	if err := s.sendSnapshot(ctx, events, status); err != nil {
		return err
	}
	return s.sendChanges(ctx)
}

const (
	// unpacedBytes may be sent without waiting for the pacer, so that small snapshots never wait behind large ones.
	unpacedBytes = 64 << 10
	// partOverheadBytes take as long to send as an empty part does.
	partOverheadBytes = 2 << 10
)

// sendSnapshot sends the users, and then the error of the latest poll, if that has failed.
func (s *stream) sendSnapshot(ctx context.Context, events map[string][]IDList, status *viewStatus) error {
	if status.ended {
		return status.err
	}
	if len(events) == 0 {
		events = map[string][]IDList{"": {{}}}
	}
	unpaced := 0
	for i, event := range slices.Sorted(maps.Keys(events)) {
		parts := events[event]
		users := 0
		for _, part := range parts {
			users += part.Len()
		}
		if s.filtered || event == "" {
			s.counts[event] = users
		}
		for j, part := range parts {
			unpaced += partOverheadBytes + part.textBytes()
			if unpaced > unpacedBytes {
				s.shared.pacer.wait(ctx, unpaced)
				unpaced = 0
			}
			// A consumer that has fallen too far behind would read the rest in vain.
			if err := s.queue.ended(); err != nil || s.isOver(ctx) {
				return err
			}
			change := Change{Event: event, Joined: part, Snapshot: true, More: j < len(parts)-1, Users: users}
			change.Reset = s.byEvent && i == 0 && j == 0
			change.Complete = s.byEvent && i == len(events)-1 && !change.More
			s.send(change, status)
		}
	}
	if status.err != nil {
		s.sendTrouble(status.err)
	}
	return nil
}

func (s *stream) sendChanges(ctx context.Context) error {
	for !s.stopped {
		next, err := s.queue.wait(ctx)
		switch {
		case next == nil:
			return err
		case next.number <= s.included:
		case next.err != nil:
			s.sendTrouble(next.err)
		case len(next.changes()) == 0: // trouble has ended, or the warnings have changed
			s.send(Change{Users: s.counts[""]}, next.status)
		default:
			for _, change := range next.changes() {
				s.send(Change{Event: change.event, Joined: change.joined, Left: change.left, Users: s.count(change)}, next.status)
			}
		}
	}
	return nil
}

// count returns the number of the stream's users in the change's event after the change.
func (s *stream) count(change encodedChange) int {
	count := change.count
	if s.filtered {
		count = s.counts[change.event] + change.joined.Len() - change.left.Len()
	}
	switch {
	case count == 0:
		delete(s.counts, change.event)
	case s.filtered || change.event == "":
		s.counts[change.event] = count
	}
	return count
}
