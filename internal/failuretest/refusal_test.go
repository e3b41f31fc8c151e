package failuretest

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/redistest"
)

var eagerly = aggregator.WithFlushInterval(20 * time.Millisecond)

// wantOneComplaint checks that one error was logged, with all the words.
func (p *process) wantOneComplaint(words ...string) {
	p.t.Helper()
	errorLines := slices.DeleteFunc(p.logged(), func(line string) bool { return !strings.HasPrefix(line, "error ") })
	if len(errorLines) != 1 || !slices.Equal(errorLines, p.logged(words...)) {
		p.t.Errorf("errors logged: %q, want one with %q", errorLines, words)
	}
}

func TestMaxmemoryReachedThenLifted(t *testing.T) {
	t.Parallel()
	server := redistest.Real(t)
	f := startFleet(t, server.Client)

	server.Do("CONFIG", "SET", "maxmemory", server.UsedMemory()/2)
	f.clock.Advance(2 * time.Minute) // so that there are keys to create, and pages to pack
	for _, p := range f.markers {
		p.awaitFailedFlushes(2)
	}
	f.audit.awaitAnswers()
	if _, err := start(t, server.Client()).Count(ctx, today); err != nil {
		t.Errorf("a process started meanwhile cannot count: %v", err)
	}
	wantTTLs(t, server)
	server.Do("CONFIG", "SET", "maxmemory", 0)

	f.awaitDelivery()
	f.finish(server)
	f.wantNoRepairs()
	for _, p := range f.markers {
		p.wantOneComplaint("OOM", "maxmemory: raise it")
	}
}

func TestReadOnlyReplicaIsLoggedOnce(t *testing.T) {
	redistest.Slow(t)
	t.Parallel()
	server, primary := redistest.Real(t), redistest.Real(t)
	p := start(t, server.Client(), eagerly)
	p.deliver(active, "1")

	primary.Do("CONFIG", "SET", "requirepass", "keeps the replica's data as it is")
	host, port, _ := strings.Cut(primary.Addr, ":")
	server.Do("REPLICAOF", host, port)
	p.mark(active, "2", "ann")
	p.awaitFailedFlushes(3)
	p.wantUnavailable()
	server.Do("REPLICAOF", "NO", "ONE")

	start(t, server.Client()).await(active, "1", "2", "ann")
	p.wantOneComplaint("READONLY", "connect to the primary")
}

func TestLoadingRedisIsLoggedOnce(t *testing.T) {
	redistest.Slow(t)
	t.Parallel()
	// Loading takes a minute, until the delay is lifted.
	server := redistest.Real(t, "--enable-debug-command", "local", "--key-load-delay", "10000", "--loading-process-events-interval-bytes", "1024")
	earlier := start(t, server.Client())
	earlier.deliver(active, "1")
	earlier.kill()
	server.Do("DEBUG", "POPULATE", 6000, "filler", 200)
	server.Do("CONFIG", "SET", "rdbcompression", "no")
	go connect(t, redis.Options{Addr: server.Addr, ReadTimeout: -1, MaxRetries: -1}).Do(ctx, "DEBUG", "RELOAD")
	redistest.Eventually(t, generous, func() error {
		if server.Info("loading") != "1" {
			return errors.New("the server is not loading")
		}
		return nil
	})

	p := start(t, server.Client(), eagerly)
	p.mark(active, "2")
	p.awaitFailedFlushes(3)
	p.wantUnavailable()
	server.Do("CONFIG", "SET", "key-load-delay", 0)

	start(t, server.Client()).await(active, "1", "2")
	p.wantOneComplaint("LOADING", "wait until it has finished")
}

func TestPoisonedKeyStopsNoOtherKey(t *testing.T) {
	t.Parallel()
	for name, poison := range map[string]struct {
		key string
		ids []string
	}{
		"a plain page":        {laneKey("i0", "plain:m20260102T1210:0:hit"), numbers(1, 1)},
		"a packed page":       {laneKey("i0", "packed:d20260102:0:hit"), numbers(bitpage.Bits-1, 1)},
		"an event's registry": {laneKey("meta", "pages:hit"), numbers(1, 1)},
		"a lane's state":      {laneKey("i1", "state"), numbers(bitpage.Bits, 1)},
		"a dictionary":        {laneKey("n0", "ordinals"), uuids(0, 100)},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := redistest.Real(t)
			server.Do("RPUSH", poison.key, "poison")
			p, reader := start(t, server.Client(), eagerly), start(t, server.Client())
			spared := []string{"2", fmt.Sprint(3*bitpage.Bits - 1)}
			must(t, p.MarkBatch(aggregator.Marks{Event: "hit", IDs: poison.ids}, aggregator.Marks{Event: "spared", IDs: spared}))
			p.awaitFailedFlushes(3)
			must(t, reader.holds("spared", spared...))
			if err := p.holds("hit", poison.ids...); !errors.Is(err, aggregator.ErrUnavailable) {
				t.Errorf("a query that needs the key: %v, want ErrUnavailable", err)
			}

			server.Do("DEL", poison.key)
			reader.await("hit", poison.ids...)
			p.wantOneComplaint("WRONGTYPE", "delete it", poison.key)
			wantTTLs(t, server)
		})
	}
}
