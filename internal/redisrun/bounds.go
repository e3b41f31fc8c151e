package redisrun

import (
	"context"
	"iter"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"
)

const (
	// maxArgs is what ElastiCache Serverless allows a command, its name included.
	maxArgs = 3999

	// ScriptBytes is the most that one script takes and returns. Together with
	// scriptCommands it keeps Redis from its other clients for a few milliseconds.
	ScriptBytes    = 256 << 10
	scriptCommands = 2000
	scriptArgs     = maxArgs - 99 // the rest is for those that every call of a script has

	// A round trip carries, both ways together, what the link has lately moved
	// in tripTime. The first size is safe down to about 6 Mbit/s.
	tripTime       = 800 * time.Millisecond
	minTripBytes   = ScriptBytes
	firstTripBytes = 2 << 20
	maxTripBytes   = 4 << 20
	// sharedTrips is how many full round trips fit the room that Reserve hands out.
	sharedTrips = 3

	// itemBytes is the framing of one argument or item, and a number's digits.
	itemBytes = 12
)

// Load is what one item adds to a script.
type Load struct {
	Args     int // keys included
	Bytes    int // sent and returned
	Commands int // or as much work, at about a microsecond each
}

// Split cuts items, in order, into runs that fit one script each. An item that
// is too much for a script gets one to itself.
func Split[T any](items []T, weigh func(T) Load) iter.Seq[[]T] {
	return func(yield func([]T) bool) {
		var sum Load
		first := 0
		for i, item := range items {
			load := weigh(item)
			sum = Load{sum.Args + load.Args, sum.Bytes + load.Bytes, sum.Commands + load.Commands}
			if i > first && (sum.Args > scriptArgs || sum.Bytes > ScriptBytes || sum.Commands > scriptCommands) {
				if !yield(items[first:i:i]) {
					return
				}
				first = i
				sum = load
			}
		}
		if first < len(items) {
			yield(items[first:])
		}
	}
}

func (c Call) requestBytes() int {
	bytes := bytesOf(c.Args)
	for _, key := range c.Keys {
		bytes += itemBytes + len(key)
	}
	if c.Upload != nil {
		bytes += c.Upload.Bytes
	}
	return bytes
}

func tripBytesOf(calls []Call) (bytes int) {
	for _, c := range calls {
		bytes += c.requestBytes() + c.ReplyBytes
	}
	return bytes
}

// firstTrip returns the calls that fit the bytes, and at least one.
func firstTrip(calls []Call, bytes int) []Call {
	for i := range calls {
		bytes -= tripBytesOf(calls[i : i+1])
		if bytes < 0 {
			return calls[:max(i, 1)]
		}
	}
	return calls
}

func bytesOf(items []any) int {
	bytes := itemBytes * len(items)
	for _, item := range items {
		switch item := item.(type) {
		case string:
			bytes += len(item)
		case *string:
			bytes += len(*item)
		case []byte:
			bytes += len(item)
		case []any:
			bytes += bytesOf(item)
		}
	}
	return bytes
}

// link is what has been learnt of the way to Redis.
type link struct {
	tripBytes atomic.Int64
	room      *semaphore.Weighted
	// reserved is how much of the room is taken.
	reserved atomic.Int64
}

func newLink() *link {
	l := &link{room: semaphore.NewWeighted(sharedTrips * maxTripBytes)}
	l.tripBytes.Store(firstTripBytes)
	return l
}

// learn adapts to a round trip that was answered.
func (l *link) learn(bytes int, took time.Duration) {
	limit := l.tripBytes.Load()
	wasFull := int64(bytes) >= limit/4
	wasSlow := took > tripTime && bytes >= minTripBytes/4
	if wasFull || wasSlow { // any other shows the latency, not the bandwidth
		fits := int64(bytes) * int64(tripTime) / int64(max(took, time.Microsecond))
		l.tripBytes.Store(max(minTripBytes, min(fits, 4*limit, maxTripBytes)))
	}
}

// TripBytes is how much one round trip should carry now. Run keeps to it by
// itself; callers use it to bound what they hold in memory.
func (r *Runner) TripBytes() int { return int(r.link.tripBytes.Load()) }

// Reserve waits for room among the round trips of concurrent readers, so that
// together they swamp neither Redis's memory nor a slow link.
func (r *Runner) Reserve(ctx context.Context, bytes int) (release func(), err error) {
	share := r.shareOf(bytes)
	if err := r.Acquire(ctx, r.link.room, share); err != nil {
		return nil, err
	}
	return r.link.noteTaken(share), nil
}

// TryReserve is like Reserve, but does not wait.
func (r *Runner) TryReserve(bytes int) (release func(), reserved bool) {
	share := r.shareOf(bytes)
	if !r.link.room.TryAcquire(share) {
		return nil, false
	}
	return r.link.noteTaken(share), true
}

// IsCrowded reports whether readers have reserved more than one full round trip between them.
func (r *Runner) IsCrowded() bool { return r.link.reserved.Load() > maxTripBytes }

func (l *link) noteTaken(share int64) (release func()) {
	l.reserved.Add(share)
	return func() {
		l.reserved.Add(-share)
		l.room.Release(share)
	}
}

func (r *Runner) shareOf(bytes int) int64 {
	return min(int64(bytes)*maxTripBytes/r.link.tripBytes.Load(), maxTripBytes)
}
