package redisrun

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	// A shard that has used up a whole RoundTripLimit gets only silentLimit
	// until it answers or silentFor has passed, so that it slows the others little.
	silentLimit = 400 * time.Millisecond
	silentFor   = 30 * time.Second
)

// shards keeps one shard's trouble from the others, and the client's map of
// them fresh. It is safe for concurrent use.
type shards struct {
	client      *redis.ClusterClient
	silentUntil sync.Map // a time.Time by address
}

// runOnShards gives each shard pipelines of its own. The client would do the
// same, but hand over no reply until it has them all.
func (r *Runner) runOnShards(ctx context.Context, calls []Call) []Result {
	s := r.shards
	byAddr, err := bounded(ctx, RoundTripLimit, func(ctx context.Context) (map[string][]int, error) {
		return s.locate(ctx, calls)
	})
	if err != nil {
		return failAll(calls, err)
	}
	results := make([]Result, len(calls))
	allBytes := tripBytesOf(calls)
	var pipelines sync.WaitGroup
	for addr, indexes := range byAddr {
		pipelines.Go(func() {
			own := make([]Call, len(indexes))
			for n, i := range indexes {
				own[n] = calls[i]
			}
			patience := s.patienceWith(addr)
			answers := r.runTrips(ctx, own, patience, float64(tripBytesOf(own))/float64(allBytes))
			for n, i := range indexes {
				results[i] = answers[n]
			}
			if ctx.Err() == nil { // or else it was the caller who ran out of time
				s.note(ctx, addr, patience == silentLimit, answers)
			}
		})
	}
	pipelines.Wait()
	return results
}

// locate returns the indexes of the calls by the address of their primary.
// Those whose primary has failed go under "": the client refuses a whole
// pipeline that has one of them.
func (s *shards) locate(ctx context.Context, calls []Call) (map[string][]int, error) {
	byAddr := map[string][]int{}
	for i, c := range calls {
		primary, err := s.client.MasterForKey(ctx, c.Keys[0])
		addr := ""
		if err == nil {
			addr = primary.Options().Addr
		} else if !errors.Is(err, redis.ErrClusterTopologyUnhealthy) {
			return nil, err
		}
		byAddr[addr] = append(byAddr[addr], i)
	}
	return byAddr, nil
}

// keepFromReplicas makes a pipeline go to the primary. A ReadOnly client would send one that has only reads to a
// replica, which may lag or hang. One script is enough to prevent that.
func (s *shards) keepFromReplicas(ctx context.Context, pipe redis.Pipeliner, first Call) {
	if s != nil && first.isPlain() && s.client.Options().ReadOnly {
		pipe.Eval(ctx, "return 0", first.Keys)
	}
}

func (s *shards) patienceWith(addr string) time.Duration {
	if until, known := s.silentUntil.Load(addr); known && time.Now().Before(until.(time.Time)) {
		return silentLimit
	}
	return RoundTripLimit
}

// note remembers whether a shard has stayed silent.
func (s *shards) note(ctx context.Context, addr string, wasSilent bool, answers []Result) {
	if slices.ContainsFunc(answers, func(r Result) bool { return CauseOf(r.Err) != Timeout }) {
		s.silentUntil.Delete(addr)
		return
	}
	if !wasSilent {
		s.silentUntil.Store(addr, time.Now().Add(silentFor))
	}
	// A primary that hangs sends no redirect when its replica takes over.
	s.client.ReloadState(ctx)
}

// slotIsMoving reports whether an error will pass once a migration or a
// failover has ended and the client has heard of it. Without shards none will.
func (s *shards) slotIsMoving(ctx context.Context, err error) bool {
	if s != nil && CauseOf(err) == ReadOnly {
		// A demoted primary does not redirect a ReadOnly client, which would go on using it for up to a minute.
		s.client.ReloadState(ctx)
		return true
	}
	return s != nil && CauseOf(err) == Migrating
}
