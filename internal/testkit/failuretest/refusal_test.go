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
	"github.com/rollcall/rollcall/internal/config"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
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
	type poisoned struct {
		key string
		ids []string
		// late is how long after its time the mark is made.
		late time.Duration
	}
	poisons := map[string]poisoned{
		// Only busy pages have keys of their own, which are packed once their bucket has closed.
		"a plain page":        {key: laneKey("i0", "plain:m20260102T1210:0:hit"), ids: numbers(1, crowd)},
		"a packed page":       {laneKey("i0", "packed:m20260102T1210:0:hit"), numbers(1, crowd), 3 * time.Minute},
		"a journal":           {key: laneKey("i1", "journal"), ids: numbers(bitpage.Bits, 1)},
		"an event's registry": {key: laneKey("meta", "pages:hit"), ids: numbers(1, 1)},
		"a lane's state":      {key: laneKey("i1", "state"), ids: numbers(bitpage.Bits, 1)},
		"a dictionary":        {key: laneKey("n0", "ordinals"), ids: uuids(0, 100)},
	}
	for name, poison := range poisons {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := redistest.Real(t)
			server.Do("RPUSH", poison.key, "poison")
			clock := withClock(config.NewManualClock(opening.Add(poison.late)))
			p, reader := start(t, server.Client(), eagerly, clock), start(t, server.Client(), clock)
			spared := []string{"2", fmt.Sprint(3*bitpage.Bits - 1)}
			must(t, p.MarkBatch(aggregator.Marks{Event: "hit", At: opening, IDs: poison.ids}, aggregator.Marks{Event: "spared", IDs: spared}))
			p.awaitFailedFlushes(3)
			if strings.Contains(poison.key, ":hit") {
				must(t, reader.holds("spared", spared...))
			} else { // the key is one of a whole lane
				must(t, reader.holdsBeside("spared", spared...))
			}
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

func TestPoisonedSheetStopsNoOtherSheet(t *testing.T) {
	t.Parallel()
	sheet := func(event string) string {
		return laneKey("i0", fmt.Sprint("sheet:d20260102:0:", bitpage.SlotOf(event)))
	}
	for name, poison := range map[string][]any{
		"of the wrong type": {"RPUSH", sheet("hit"), "poison"},
		"damaged":           {"SET", sheet("hit"), "poison that is longer than a header"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := redistest.Real(t)
			server.Do(poison...)
			p, folder := start(t, server.Client(), onDemand), keeperOn(server.Client(), config.NewManualClock(opening).Now)
			for _, id := range []string{"1", "2"} { // the second is behind records that cannot be folded
				p.deliver("hit", id)
				p.deliver("spared", id)
				if err := folder.Fold(ctx, bitpage.AllLanes); err == nil || !strings.Contains(err.Error(), sheet("hit")) {
					t.Errorf("Fold = %v, want an error that names the sheet", err)
				}
			}
			p.kill()
			reader := start(t, server.Client())
			must(t, reader.holds("spared", "1", "2"))
			if countKeys(t, sheet("spared"), server) != 1 {
				t.Error("the other sheet has not been written")
			}
			if err := reader.holds("hit", "1", "2"); !errors.Is(err, aggregator.ErrUnavailable) || !strings.Contains(err.Error(), sheet("hit")) {
				t.Errorf("a query that needs the sheet: %v, want ErrUnavailable and its name", err)
			}

			server.Do("DEL", sheet("hit"))
			must(t, folder.Fold(ctx, bitpage.AllLanes))
			must(t, errors.Join(reader.holds("hit", "1", "2"), start(t, server.Client()).holds("hit", "1", "2")))
			wantTTLs(t, server)
		})
	}
}

func TestPoisonedBusyListStopsNothing(t *testing.T) {
	t.Parallel()
	server := redistest.Real(t)
	server.Do("RPUSH", laneKey("i0", "busy"), "poison")
	p, folder := start(t, server.Client(), onDemand), keeperOn(server.Client(), config.NewManualClock(opening).Now)
	const half = bitpage.BusyUsers/2 + 1
	for round := range 3 {
		p.deliver("hit", numbers(round*half, half)...)
		must(t, folder.Fold(ctx, bitpage.AllLanes))
	}
	if listed := server.Client().HGet(ctx, laneKey("i0", "state"), "busy").Val(); listed == "" {
		t.Error("no fold has tried to list the page")
	}
	must(t, start(t, server.Client()).holds("hit", numbers(0, 3*half)...))
}
