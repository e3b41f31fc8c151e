package store

import (
	"context"
	"errors"
	"slices"
	"strings"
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

// primaryGuard makes a replica refuse a script that it would otherwise answer
// from what it has copied so far.
const primaryGuard = `if not string.find(redis.call('INFO', 'replication'), 'role:master', 1, true) then
  return redis.error_reply('READONLY this node is no longer the primary')
end
`

type clusterClient interface {
	MasterForKey(ctx context.Context, key string) (*redis.Client, error)
	ReloadState(ctx context.Context)
	Options() *redis.ClusterOptions
}

// shards keeps one shard's trouble from the others, and the client's map of
// them fresh. It is safe for concurrent use.
type shards struct {
	client clusterClient
	// replicasAnswer is set for a ReadOnly client. A demoted primary does not
	// redirect such a client, which then goes on using it for up to a minute.
	replicasAnswer bool
	silentUntil    sync.Map // a time.Time by address
}

func shardsOf(rdb redis.UniversalClient) *shards {
	client, isCluster := rdb.(clusterClient)
	if !isCluster {
		return nil
	}
	return &shards{client: client, replicasAnswer: client.Options().ReadOnly}
}

// run gives each shard a pipeline of its own. The client would do the same,
// but hand over no reply until it has them all.
func (s *shards) run(ctx context.Context, calls []call, pipeline func(context.Context, []call) []result) []result {
	limited, cancel := context.WithTimeout(ctx, RoundTripLimit)
	defer cancel()
	byAddr, err := bounded(limited, func(ctx context.Context) (map[string][]int, error) { return s.locate(ctx, calls) })
	if err != nil {
		return slices.Repeat([]result{{err: err}}, len(calls))
	}
	results := make([]result, len(calls))
	var pipelines sync.WaitGroup
	for addr, indexes := range byAddr {
		pipelines.Go(func() {
			own := make([]call, len(indexes))
			for n, i := range indexes {
				own[n] = calls[i]
			}
			patience, wasSilent := s.patienceWith(addr)
			patient, cancel := context.WithTimeout(limited, patience)
			defer cancel()
			answers := pipeline(patient, own)
			for n, i := range indexes {
				results[i] = answers[n]
			}
			if ctx.Err() == nil { // or else it was the caller who ran out of time
				s.note(ctx, addr, wasSilent, answers)
			}
		})
	}
	pipelines.Wait()
	return results
}

// locate returns the indexes of the calls by the address of their primary.
// Those whose primary has failed go under "": the client refuses a whole
// pipeline that has one of them.
func (s *shards) locate(ctx context.Context, calls []call) (map[string][]int, error) {
	byAddr := map[string][]int{}
	for i, c := range calls {
		primary, err := s.client.MasterForKey(ctx, c.keys[0])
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

func (s *shards) patienceWith(addr string) (patience time.Duration, silent bool) {
	if until, known := s.silentUntil.Load(addr); known && time.Now().Before(until.(time.Time)) {
		return silentLimit, true
	}
	return RoundTripLimit, false
}

func (s *shards) note(ctx context.Context, addr string, wasSilent bool, answers []result) {
	if slices.ContainsFunc(answers, func(r result) bool { return CauseOf(r.err) != causeTimeout }) {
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
// failover has ended and the client has heard of it.
func (s *shards) slotIsMoving(ctx context.Context, err error) bool {
	if CauseOf(Diagnose(err)) == "READONLY" {
		s.client.ReloadState(ctx)
		return true
	}
	return strings.HasPrefix(err.Error(), "TRYAGAIN")
}
