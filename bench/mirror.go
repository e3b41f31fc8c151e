package main

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/rollcall/rollcall/aggregator"
)

// mirror is a plain map that is kept only from a view's changes.
type mirror struct {
	live *aggregator.Live

	mu     sync.Mutex
	joined map[string]time.Time // when the change came
	err    error
}

// openMirror returns once the snapshot is in. The mirror ends with its follower.
func openMirror(ctx context.Context, f *follower) (*mirror, error) {
	m := &mirror{live: f.Live(online), joined: map[string]time.Time{}}
	loaded := make(chan struct{})
	go func() {
		markLoaded := sync.OnceFunc(func() { close(loaded) })
		defer markLoaded()
		for change, err := range m.live.Changes(ctx) {
			if m.apply(change, err); !change.More {
				markLoaded()
			}
		}
	}()
	<-loaded
	_, err := m.size()
	return m, cmp.Or(ctx.Err(), err)
}

func (m *mirror) apply(change aggregator.Change, err error) {
	now := time.Now()
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, id := range change.Left {
		delete(m.joined, id)
	}
	for _, id := range change.Joined {
		if _, known := m.joined[id]; known {
			err = fmt.Errorf("%w: user %s has joined twice", errWrongAnswer, id)
		}
		m.joined[id] = now
	}
	m.err = cmp.Or(m.err, err)
}

func (m *mirror) size() (int, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return len(m.joined), m.err
}

func (m *mirror) joinedAt(id string) time.Time {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.joined[id]
}

// check waits for the changes of a poll after a time.
func (m *mirror) check(ctx context.Context, flushed time.Time, want *exactSet) error {
	count, err := countAfter(ctx, flushed, m.live.Count)
	if err != nil {
		return err
	}
	if err := await(ctx, "a stream", func() bool { size, err := m.size(); return size == count.Users || err != nil }); err != nil {
		return err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	// Sets of a thousand mirrors would take too long to build, so only a wrong one is built.
	ids := slices.Collect(maps.Keys(m.joined))
	if m.err != nil || (len(ids) == want.count() && !slices.ContainsFunc(ids, func(id string) bool { return !want.hasUser(userOf(id)) })) {
		return m.err
	}
	return checkIDs(ids, want)
}
