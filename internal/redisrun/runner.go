// Package redisrun runs scripts on any go-redis client. It bounds every round
// trip by time, bytes and arguments, takes answers only from a primary, and
// gives each failure a cause and a cure. It knows nothing of what is stored.
//
// Everything that touches a namespace is a script: that makes it atomic, and
// sends it to the primary whatever the caller's client prefers. The exception is
// [Plain], for what a script has vouched for.
package redisrun

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
	"go.uber.org/zap"
)

const (
	// uploadTTL clears up after a pipeline that was cut before its script.
	uploadTTL      = 30 * time.Second
	migrationPause = 50 * time.Millisecond
)

// Runner is safe for concurrent use.
type Runner struct {
	rdb    redis.UniversalClient
	core   redis.UniversalClient // rdb without an app's wrappers, only to learn where keys live
	shards *shards               // nil unless core is a cluster client
	ring   *ring                 // nil unless core is a Ring
	link   *link
	log    *zap.Logger
	cure   func(key string) string

	lastAnswer        atomic.Pointer[time.Time]
	warnedUnconfirmed atomic.Bool
	// isNearby is set if the last quick call took less than nearbyTrip.
	isNearby atomic.Bool
}

// New does no I/O. An error about one key ends with the advice that cure gives for that key.
func New(rdb redis.UniversalClient, log *zap.Logger, cure func(key string) string) *Runner {
	r := &Runner{rdb: rdb, core: unwrap(rdb), link: newLink(), log: log, cure: cure}
	switch client := r.core.(type) {
	case *redis.ClusterClient:
		r.shards = &shards{client: client}
	case *redis.Ring:
		r.ring = newRing(client, log)
	}
	return r
}

// Sharded reports whether one hash tag can be out of reach while others work.
func (r *Runner) Sharded() bool { return r.shards != nil }

// IsOneServer reports whether the client has one address. A proxy there may still spread the keys.
func (r *Runner) IsOneServer() bool {
	_, single := r.core.(*redis.Client)
	return single
}

// LastAnswer is when Redis last ran a whole round trip, or the zero time.
func (r *Runner) LastAnswer() time.Time {
	if at := r.lastAnswer.Load(); at != nil {
		return *at
	}
	return time.Time{}
}

// Run sends the calls in order, in as few round trips as their size allows,
// and on Cluster to all shards at once. A call may run twice, or after Run has
// given up on it, so every script must be safe against both.
func (r *Runner) Run(ctx context.Context, calls ...Call) []Result {
	if len(calls) == 0 {
		return nil
	}
	for _, c := range calls {
		args := 3 + len(c.Keys) + len(c.Args) // with EVALSHA, the hash and the number of keys
		if args > maxArgs {
			err := fmt.Errorf("a script would get %d arguments, past the limit of %d: report this as a bug", args, maxArgs)
			return failAll(calls, err)
		}
	}
	if r.shards != nil {
		return r.runOnShards(ctx, calls)
	}
	return r.runTrips(ctx, calls, RoundTripLimit, 1)
}

// RunOne runs a call and scans its reply.
func (r *Runner) RunOne(ctx context.Context, c Call, into ...any) error {
	return r.Run(ctx, c)[0].Scan(into...)
}

// RunAll runs calls whose replies do not matter, and returns the worst error.
func (r *Runner) RunAll(ctx context.Context, calls []Call) (err error) {
	for _, result := range r.Run(ctx, calls...) {
		err = Worst(err, result.Err)
	}
	return err
}

func failAll(calls []Call, err error) []Result {
	return slices.Repeat([]Result{{Err: err}}, len(calls))
}

// runTrips sends the calls to one server. It fills each round trip to the given share of what
// the link takes, and waits for each for as long as patience says.
func (r *Runner) runTrips(ctx context.Context, calls []Call, patience time.Duration, share float64) (results []Result) {
	for len(calls) > 0 {
		trip := firstTrip(calls, int(share*float64(r.TripBytes()))+1)
		began := time.Now()
		answers := r.roundTrip(ctx, trip, patience)
		failure := wholeFailure(answers)
		if CauseOf(failure) == Timeout && ctx.Err() == nil && patience == RoundTripLimit {
			isWorthATry := r.slowDown(trip, began)
			if isWorthATry {
				continue
			}
		}
		if failure != nil { // the rest would fare no better, and could cost a timeout each trip
			return slices.Concat(results, answers, failAll(calls[len(trip):], failure))
		}
		r.noteAnswers(trip, answers, share, time.Since(began))
		results = append(results, answers...)
		calls = calls[len(trip):]
	}
	return results
}

// wholeFailure returns why Redis was not reached, if it was not.
func wholeFailure(answers []Result) error {
	for _, answer := range answers {
		if answer.Err != nil && !CauseOf(answer.Err).Answered() {
			return answer.Err
		}
	}
	return nil
}

// noteAnswers learns from a round trip in which every call succeeded.
func (r *Runner) noteAnswers(trip []Call, answers []Result, share float64, took time.Duration) {
	bytes := 0
	for i, answer := range answers {
		if answer.Err != nil {
			return
		}
		bytes += trip[i].requestBytes() + bytesOf(answer.Reply)
	}
	if trip[0].IsQuick {
		r.isNearby.Store(took < nearbyTrip)
	}
	r.lastAnswer.Store(new(time.Now()))
	r.link.learn(int(float64(bytes)/share), took)
}

// slowDown follows a timeout. It reports whether smaller trips are worth a try
// at once, because this same server has answered others meanwhile.
func (r *Runner) slowDown(trip []Call, began time.Time) bool {
	if tripBytesOf(trip) <= minTripBytes {
		return false
	}
	r.link.tripBytes.Store(minTripBytes)
	return len(trip) > 1 && r.shards == nil && r.ring == nil && r.LastAnswer().After(began.Add(tripTime))
}

func (r *Runner) roundTrip(ctx context.Context, calls []Call, patience time.Duration) []Result {
	if err := r.ring.check(); err != nil {
		return failAll(calls, err)
	}
	if results, isDone := r.tryInPlace(ctx, calls); isDone {
		return results
	}
	results, err := bounded(ctx, patience, func(ctx context.Context) ([]Result, error) {
		results := r.exchange(ctx, r.rdb, calls)
		return results, r.ring.check() // a shard may have gone between the first check and the routing
	})
	if err != nil {
		return failAll(calls, err)
	}
	return results
}

// exchange sends scripts by hash, and again in full to a server that lacks
// them. It waits out a slot's move to another node for as long as ctx allows.
func (r *Runner) exchange(ctx context.Context, client redis.UniversalClient, calls []Call) []Result {
	results := make([]Result, len(calls))
	inFull := make([]bool, len(calls))
	todo := make([]int, len(calls))
	for i := range todo {
		todo[i] = i
	}
	deadline, _ := ctx.Deadline()
	for len(todo) > 0 {
		pipe := client.Pipeline()
		commands := make([]*redis.Cmd, len(todo))
		uploads := make([]*redis.StatusCmd, len(todo))
		for n, i := range todo {
			c := calls[i]
			if c.Upload != nil {
				uploads[n] = pipe.Set(ctx, c.Upload.Key, c.Upload.Encode(), uploadTTL)
			}
			switch {
			case c.isPlain():
				commands[n] = pipe.Do(ctx, append([]any{c.command, c.Keys[0]}, c.Args...)...)
			case inFull[i]:
				commands[n] = pipe.Eval(ctx, c.Script.source, c.Keys, c.Args...)
			default:
				commands[n] = pipe.EvalSha(ctx, c.Script.hash, c.Keys, c.Args...)
			}
		}
		r.shards.keepFromReplicas(ctx, pipe, calls[todo[0]])
		_, firstErr := pipe.Exec(ctx)
		var again []int
		moving := false
		for n, i := range todo {
			list, answered, err := replyTo(calls[i], commands[n])
			if err == nil && uploads[n] != nil {
				err = uploads[n].Err()
			}
			switch {
			case err == nil && answered:
				results[i] = Result{Reply: list}
			case err == nil: // a failed handshake leaves the commands untouched
				results[i].Err = Diagnose(errors.Join(firstErr, errors.New("no reply")))
			case redis.HasErrorPrefix(err, "NOSCRIPT") && !inFull[i]:
				inFull[i] = true
				again = append(again, i)
			default:
				results[i].Err = r.diagnose(calls[i], err)
				if r.shards.slotIsMoving(ctx, results[i].Err) && ctx.Err() == nil && time.Until(deadline) > time.Second {
					moving = true
					again = append(again, i)
				}
			}
		}
		todo = again
		if moving {
			Sleep(ctx, migrationPause)
		}
	}
	return results
}

// replyTo returns what Redis has answered to a call.
func replyTo(c Call, command *redis.Cmd) (_ Reply, answered bool, _ error) {
	value, err := command.Result()
	reply, isArray := value.([]any)
	if !c.isPlain() {
		return reply, isArray, err
	}
	if isArray {
		for i := range reply {
			if reply[i] == nil {
				reply[i] = ""
			}
		}
		return reply, true, err
	}
	if errors.Is(err, redis.Nil) {
		return Reply{""}, true, nil
	}
	return Reply{value}, value != nil, err
}
