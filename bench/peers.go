package main

import (
	"cmp"
	"context"
	"errors"
	"math"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	peerTTL   = 2 * time.Hour
	batchSize = 1000 // of pipelined SETBITs
)

// peer is the hand-written ways to mark a user in Redis: a bitmap or a HyperLogLog
// for each minute, or a sorted set that scores each user by when they were last seen.
type peer struct {
	rdb         *redis.Client
	plan        TrackerPlan
	lastWithTTL atomic.Value // the last key that this process gave a TTL
}

func openPeer(ctx context.Context, rdb *redis.Client, plan TrackerPlan) tracker {
	p := &peer{rdb: rdb, plan: plan}
	t := tracker{flush: doNothing, check: p.checkBitmaps, verify: p.verifyBitmaps, close: doNothing}
	switch plan.Method {
	case viaSetbitCalls:
		t.mark = p.setbitThenExpire
	case viaSetbitPipeline:
		t.mark = func(ctx context.Context, u user) error { return p.setBits(ctx, u.number) }
	case viaSetbitBatches:
		batches := startSetbitBatches(ctx, p)
		t.mark = batches.mark
		t.flush = batches.flush
		t.close = batches.close
	case viaZadd:
		t.mark = p.zadd
		t.check = p.checkSortedSet
		t.verify = p.verifySortedSet
	case viaPfadd:
		t.mark = p.pfadd
		t.check = nil
		t.verify = p.verifyHyperLogLogs
	}
	return t
}

func doNothing(context.Context) error { return nil }

func minuteKey(namespace string, at time.Time) string {
	return namespace + ":" + strconv.FormatInt(at.Unix()/60, 10)
}

func (p *peer) thisMinute() string { return minuteKey(p.plan.Namespace, time.Now()) }

func (p *peer) everyMinute() []string {
	var keys []string
	for at := p.plan.Since.Truncate(time.Minute); !at.After(time.Now()); at = at.Add(time.Minute) {
		keys = append(keys, minuteKey(p.plan.Namespace, at))
	}
	return keys
}

// expireOnce sets the TTL once per key, so that a peer does not pay for an EXPIRE per request.
func (p *peer) expireOnce(ctx context.Context, key string) error {
	if last, _ := p.lastWithTTL.Load().(string); last == key {
		return nil
	}
	p.lastWithTTL.Store(key)
	return p.rdb.Expire(ctx, key, peerTTL).Err()
}

func (p *peer) setbitThenExpire(ctx context.Context, u user) error {
	key := p.thisMinute()
	if err := p.rdb.SetBit(ctx, key, int64(u.number), 1).Err(); err != nil {
		return err
	}
	return p.rdb.Expire(ctx, key, peerTTL).Err()
}

// setBits takes one round trip, or none for no users.
func (p *peer) setBits(ctx context.Context, numbers ...uint32) error {
	if len(numbers) == 0 {
		return nil
	}
	key := p.thisMinute()
	pipe := p.rdb.Pipeline()
	for _, number := range numbers {
		pipe.SetBit(ctx, key, int64(number), 1)
	}
	pipe.Expire(ctx, key, peerTTL)
	_, err := pipe.Exec(ctx)
	return err
}

func (p *peer) checkBitmaps(ctx context.Context, users []user) ([]bool, error) {
	pipe := p.rdb.Pipeline()
	for _, key := range p.everyMinute() {
		for _, u := range users {
			pipe.GetBit(ctx, key, int64(u.number))
		}
	}
	replies, err := pipe.Exec(ctx)
	active := make([]bool, len(users))
	for i, reply := range replies {
		if reply.(*redis.IntCmd).Val() == 1 {
			active[i%len(users)] = true
		}
	}
	return active, err
}

func (p *peer) verifyBitmaps(ctx context.Context, want *exactSet) (float64, error) {
	var got exactSet
	for _, key := range p.everyMinute() {
		bitmap, err := p.rdb.Get(ctx, key).Bytes()
		if err != nil && !errors.Is(err, redis.Nil) {
			return 0, err
		}
		got.addBitmap(bitmap)
	}
	return 0, checkUsers(&got, want)
}

// sortedSetKey returns the key of the set that holds a user.
func (p *peer) sortedSetKey(u user) string {
	if p.plan.Events > 0 {
		return p.plan.Namespace + ":" + eventName(int(u.number)%p.plan.Events)
	}
	return p.plan.Namespace + ":last-seen"
}

func (p *peer) zadd(ctx context.Context, u user) error {
	member := redis.Z{Score: float64(time.Now().Unix()), Member: u.String()}
	key := p.sortedSetKey(u)
	// A set for each event gets no TTL, which is its best case.
	if err := p.rdb.ZAdd(ctx, key, member).Err(); err != nil || p.plan.Events > 0 {
		return err
	}
	return p.expireOnce(ctx, key)
}

// checkSortedSet takes users of one event.
func (p *peer) checkSortedSet(ctx context.Context, users []user) ([]bool, error) {
	scores, err := p.rdb.ZMScore(ctx, p.sortedSetKey(users[0]), mapSlice(users, user.String)...).Result()
	return mapSlice(scores, func(score float64) bool { return score > 0 }), err
}

func (p *peer) verifySortedSet(ctx context.Context, want *exactSet) (float64, error) {
	var got exactSet
	for event := range uint32(max(1, p.plan.Events)) {
		ids, err := p.rdb.ZRange(ctx, p.sortedSetKey(user{number: event}), 0, -1).Result()
		if err != nil {
			return 0, err
		}
		for _, id := range ids {
			got.add(userOf(id))
		}
	}
	return 0, checkUsers(&got, want)
}

func (p *peer) pfadd(ctx context.Context, u user) error {
	key := p.thisMinute()
	if err := p.rdb.PFAdd(ctx, key, u.String()).Err(); err != nil {
		return err
	}
	return p.expireOnce(ctx, key)
}

func (p *peer) verifyHyperLogLogs(ctx context.Context, want *exactSet) (float64, error) {
	estimate, err := p.rdb.PFCount(ctx, p.everyMinute()...).Result()
	return math.Abs(float64(estimate)/float64(want.count()) - 1), err
}

// setbitBatches sends a pipeline when it is full, and the rest on a timer. The
// goroutine that fills a batch sends it, so Redis's speed holds the traffic back.
type setbitBatches struct {
	peer      *peer
	stopTimer context.CancelFunc
	timer     sync.WaitGroup

	mu      sync.Mutex
	waiting []uint32

	flushing sync.Mutex
	flushErr error // kept, so that a failure on the timer reaches a caller
}

func startSetbitBatches(ctx context.Context, p *peer) *setbitBatches {
	ctx, stop := context.WithCancel(ctx)
	s := &setbitBatches{peer: p, stopTimer: stop}
	s.timer.Go(func() {
		for sleep(ctx, p.plan.FlushInterval) == nil {
			_ = s.flush(context.WithoutCancel(ctx))
		}
	})
	return s
}

func (s *setbitBatches) mark(ctx context.Context, u user) error {
	var full []uint32
	s.mu.Lock()
	s.waiting = append(s.waiting, u.number)
	if len(s.waiting) == batchSize {
		full = s.waiting
		s.waiting = make([]uint32, 0, batchSize)
	}
	s.mu.Unlock()
	return s.peer.setBits(ctx, full...)
}

func (s *setbitBatches) flush(ctx context.Context) error {
	s.flushing.Lock()
	defer s.flushing.Unlock()
	s.mu.Lock()
	rest := s.waiting
	s.waiting = nil
	s.mu.Unlock()
	s.flushErr = cmp.Or(s.flushErr, s.peer.setBits(ctx, rest...))
	return s.flushErr
}

func (s *setbitBatches) close(ctx context.Context) error {
	s.stopTimer()
	s.timer.Wait()
	return s.flush(ctx)
}
