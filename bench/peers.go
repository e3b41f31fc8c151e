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

const peerTTL = 2 * time.Hour

func minuteKey(namespace string, at time.Time) string {
	return namespace + ":" + strconv.FormatInt(at.Unix()/60, 10)
}

// peerKeys is what the peers share. Most write each mark at once, and so have nothing to flush.
type peerKeys struct {
	rdb       *redis.Client
	namespace string
	since     time.Time
	expired   atomic.Value // the last key that this process gave a TTL
}

func (*peerKeys) flush(context.Context) error { return nil }
func (*peerKeys) close(context.Context) error { return nil }

func (k *peerKeys) thisMinute() string { return minuteKey(k.namespace, time.Now()) }

func (k *peerKeys) everyMinute() []string {
	var keys []string
	for at := k.since.Truncate(time.Minute); !at.After(time.Now()); at = at.Add(time.Minute) {
		keys = append(keys, minuteKey(k.namespace, at))
	}
	return keys
}

// expireOnce sets the TTL once per key, so that a peer does not pay for an EXPIRE per request.
func (k *peerKeys) expireOnce(ctx context.Context, key string) error {
	if last, _ := k.expired.Load().(string); last == key {
		return nil
	}
	k.expired.Store(key)
	return k.rdb.Expire(ctx, key, peerTTL).Err()
}

// minuteBitmaps reads one plain bitmap a minute, however it was written.
type minuteBitmaps struct{ *peerKeys }

func (b minuteBitmaps) verify(ctx context.Context, want *exactSet) (float64, error) {
	var got exactSet
	for _, key := range b.everyMinute() {
		bitmap, err := b.rdb.Get(ctx, key).Bytes()
		if err != nil && !errors.Is(err, redis.Nil) {
			return 0, err
		}
		got.addBitmap(bitmap)
	}
	return 0, checkUsers(&got, want)
}

func (b minuteBitmaps) spot(ctx context.Context, users []user) ([]bool, error) {
	pipe := b.rdb.Pipeline()
	for _, key := range b.everyMinute() {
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

// setBits is one round trip.
func setBits(ctx context.Context, rdb *redis.Client, key string, numbers ...uint32) error {
	pipe := rdb.Pipeline()
	for _, number := range numbers {
		pipe.SetBit(ctx, key, int64(number), 1)
	}
	pipe.Expire(ctx, key, peerTTL)
	_, err := pipe.Exec(ctx)
	return err
}

type setbitCalls struct{ minuteBitmaps }

func (s setbitCalls) mark(ctx context.Context, u user) error {
	key := s.thisMinute()
	if err := s.rdb.SetBit(ctx, key, int64(u.number), 1).Err(); err != nil {
		return err
	}
	return s.rdb.Expire(ctx, key, peerTTL).Err()
}

type setbitPipeline struct{ minuteBitmaps }

func (s setbitPipeline) mark(ctx context.Context, u user) error {
	return setBits(ctx, s.rdb, s.thisMinute(), u.number)
}

// sortedSet scores each user by when they were last seen.
type sortedSet struct{ *peerKeys }

func (s sortedSet) key() string { return s.namespace + ":last-seen" }

func (s sortedSet) mark(ctx context.Context, u user) error {
	key := s.key()
	if err := s.rdb.ZAdd(ctx, key, redis.Z{Score: float64(time.Now().Unix()), Member: u.String()}).Err(); err != nil {
		return err
	}
	return s.expireOnce(ctx, key)
}

func (s sortedSet) verify(ctx context.Context, want *exactSet) (float64, error) {
	ids, err := s.rdb.ZRange(ctx, s.key(), 0, -1).Result()
	if err != nil {
		return 0, err
	}
	var got exactSet
	for _, id := range ids {
		got.add(userOf(id))
	}
	return 0, checkUsers(&got, want)
}

func (s sortedSet) spot(ctx context.Context, users []user) ([]bool, error) {
	scores, err := s.rdb.ZMScore(ctx, s.key(), idsOf(users)...).Result()
	return mapSlice(scores, func(score float64) bool { return score > 0 }), err
}

// hyperLogLogs keeps one estimate a minute, and cannot say who is in it.
type hyperLogLogs struct{ *peerKeys }

func (h hyperLogLogs) mark(ctx context.Context, u user) error {
	key := h.thisMinute()
	if err := h.rdb.PFAdd(ctx, key, u.String()).Err(); err != nil {
		return err
	}
	return h.expireOnce(ctx, key)
}

func (h hyperLogLogs) verify(ctx context.Context, want *exactSet) (float64, error) {
	estimate, err := h.rdb.PFCount(ctx, h.everyMinute()...).Result()
	return math.Abs(float64(estimate)/float64(want.count()) - 1), err
}

const batchSize = 1000

// setbitBatches sends a pipeline when it is full, and the rest on a timer. The
// marker that fills a batch sends it, so Redis's speed holds the traffic back.
type setbitBatches struct {
	minuteBitmaps
	stopTimer context.CancelFunc
	timer     sync.WaitGroup

	mu      sync.Mutex
	waiting []uint32

	flushing sync.Mutex
	flushErr error // kept, so that a failure on the timer reaches a caller
}

func startSetbitBatches(ctx context.Context, bitmaps minuteBitmaps, interval time.Duration) *setbitBatches {
	ctx, stop := context.WithCancel(ctx)
	s := &setbitBatches{minuteBitmaps: bitmaps, stopTimer: stop}
	s.timer.Go(func() {
		for sleep(ctx, interval) == nil {
			_ = s.flush(context.WithoutCancel(ctx))
		}
	})
	return s
}

func (s *setbitBatches) mark(ctx context.Context, u user) error {
	var full []uint32
	s.mu.Lock()
	if s.waiting = append(s.waiting, u.number); len(s.waiting) == batchSize {
		full, s.waiting = s.waiting, make([]uint32, 0, batchSize)
	}
	s.mu.Unlock()
	return s.send(ctx, full)
}

func (s *setbitBatches) flush(ctx context.Context) error {
	s.flushing.Lock()
	defer s.flushing.Unlock()
	s.mu.Lock()
	rest := s.waiting
	s.waiting = nil
	s.mu.Unlock()
	s.flushErr = cmp.Or(s.flushErr, s.send(ctx, rest))
	return s.flushErr
}

func (s *setbitBatches) send(ctx context.Context, batch []uint32) error {
	if len(batch) == 0 {
		return nil
	}
	return setBits(ctx, s.rdb, s.thisMinute(), batch...)
}

func (s *setbitBatches) close(ctx context.Context) error {
	s.stopTimer()
	s.timer.Wait()
	return s.flush(ctx)
}
