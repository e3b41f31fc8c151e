package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rollcall/rollcall/aggregator"
)

// follower is an aggregator that marks nobody, with a client and a meter of its own.
type follower struct {
	*aggregator.Aggregator
	rdb  *redis.Client
	used meter
}

func openFollower(ctx context.Context, plan WorkerPlan) (*follower, error) {
	return openMetered(ctx, plan.RedisURL, aggregator.WithPrefix(plan.Tracker.Namespace), aggregator.WithFlushInterval(plan.Tracker.FlushInterval))
}

func openMetered(ctx context.Context, redisURL string, options ...aggregator.Option) (f *follower, err error) {
	f = &follower{}
	if f.rdb, err = newClient(redisURL); err != nil {
		return nil, err
	}
	f.rdb.AddHook(&f.used)
	if f.Aggregator, err = openAggregator(ctx, f.rdb, options...); err != nil {
		return nil, errors.Join(err, f.rdb.Close())
	}
	return f, nil
}

func (f *follower) close(ctx context.Context) error {
	return errors.Join(f.Close(context.WithoutCancel(ctx)), f.rdb.Close())
}

// load returns a view of who is online, once that has been read.
func (f *follower) load(ctx context.Context) (*aggregator.Live, error) {
	live := f.Live(online)
	select {
	case <-live.Ready():
	case <-ctx.Done():
	}
	_, err := live.Count()
	return live, cmp.Or(ctx.Err(), err)
}

// await returns once done is true.
func await(ctx context.Context, what string, done func() bool) error {
	for deadline := time.Now().Add(probeTimeout); !done(); {
		if time.Now().After(deadline) {
			return fmt.Errorf("%w: waited %v for %s", errWrongAnswer, probeTimeout, what)
		}
		if err := sleep(ctx, pollPause); err != nil {
			return err
		}
	}
	return nil
}

// countAfter waits for a count that must have everything which was in Redis at a time.
func countAfter(ctx context.Context, at time.Time, latest func() (aggregator.Count, error)) (count aggregator.Count, err error) {
	waitErr := await(ctx, "a poll", func() bool {
		count, err = latest()
		return count.AsOf.After(at)
	})
	return count, errors.Join(waitErr, err)
}

// Snapshot is the users of a view, and where its window began.
type Snapshot struct {
	IDs  []string
	From time.Time
}

// takeSnapshot waits for a poll, so that it has every mark that has been flushed.
func takeSnapshot(ctx context.Context, live *aggregator.Live) (s Snapshot, err error) {
	if _, err := countAfter(ctx, time.Now(), live.Count); err != nil {
		return s, err
	}
	for change, err := range live.Changes(ctx) {
		if s.IDs, s.From = append(s.IDs, change.Joined...), change.From; err != nil || !change.More {
			return s, cmp.Or(err, checkCount(change.Users, len(s.IDs)))
		}
	}
	return s, ctx.Err()
}

func checkIDs(ids []string, want *exactSet) error {
	return cmp.Or(checkUsers(setOf(ids), want), checkCount(len(ids), want.count()))
}

func setOf(ids []string) *exactSet {
	var set exactSet
	for _, id := range ids {
		set.add(userOf(id))
	}
	return &set
}

// Viewer keeps a live view in a child process, on the parent's orders.
type Viewer struct {
	live     *aggregator.Live
	idleHeap float64
}

// Load opens the view, and reports how many seconds that took.
func (v *Viewer) Load(plan WorkerPlan, seconds *float64) error {
	ctx := context.Background()
	v.idleHeap = liveHeap()
	f, err := openFollower(ctx, plan)
	if err != nil {
		return err
	}
	began := time.Now()
	v.live, err = f.load(ctx)
	*seconds = time.Since(began).Seconds()
	return err
}

// HeapPerUser counts the whole aggregator, and so its cache too.
func (v *Viewer) HeapPerUser(_ none, bytes *float64) error {
	count, err := v.live.Count()
	*bytes = (liveHeap() - v.idleHeap) / float64(count.Users)
	return err
}

// Snapshot lists the view's users after its next poll.
func (v *Viewer) Snapshot(_ none, s *Snapshot) (err error) {
	*s, err = takeSnapshot(context.Background(), v.live)
	return err
}
