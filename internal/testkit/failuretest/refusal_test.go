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
	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
	"github.com/rollcall/rollcall/internal/testkit/rig"
)

var eagerly = aggregator.WithFlushInterval(20 * time.Millisecond)

// wantOneComplaint checks that one error was logged, with all the words.
func wantOneComplaint(t *testing.T, p *rig.Process, words ...string) {
	t.Helper()
	errorLines := slices.DeleteFunc(p.Logged(), func(line string) bool { return !strings.HasPrefix(line, "error ") })
	if len(errorLines) != 1 || !slices.Equal(errorLines, p.Logged(words...)) {
		t.Errorf("errors logged: %q, want one with %q", errorLines, words)
	}
}

func TestMaxmemoryReachedThenLifted(t *testing.T) {
	t.Parallel()
	server := redistest.Real(t)
	f := startFleet(t, server)

	server.Do("CONFIG", "SET", "maxmemory", server.UsedMemory()/2)
	f.ns.Clock.Advance(2 * time.Minute) // so that there are keys to create, and pages to pack
	for _, p := range f.markers {
		awaitFailedFlushes(t, p, 2)
	}
	f.audit.awaitAnswers()
	if _, err := start(t, server.Client()).Count(ctx, today); err != nil {
		t.Errorf("a process started meanwhile cannot count: %v", err)
	}
	server.WantInvariants(redistest.Expiring)
	server.Do("CONFIG", "SET", "maxmemory", 0)

	f.awaitDelivery()
	f.finish()
	f.wantNoRepairs()
	for _, p := range f.markers {
		wantOneComplaint(t, p, "OOM", "maxmemory: raise it")
	}
}

func TestReadOnlyReplicaIsLoggedOnce(t *testing.T) {
	redistest.Slow(t)
	t.Parallel()
	server, primary := redistest.Real(t), redistest.Real(t)
	p := start(t, server.Client(), eagerly)
	p.Deliver(active, "1")

	primary.Do("CONFIG", "SET", "requirepass", "keeps the replica's data as it is")
	primary.Breaks(redistest.Invariants...) // it cannot be read
	host, port, _ := strings.Cut(primary.Addr, ":")
	server.Do("REPLICAOF", host, port)
	p.MarkAll(active, "2", "ann")
	awaitFailedFlushes(t, p, 3)
	wantUnavailable(t, p)
	server.Do("REPLICAOF", "NO", "ONE")

	awaitUsers(t, start(t, server.Client()), active, "1", "2", "ann")
	wantOneComplaint(t, p, "READONLY", "connect to the primary")
}

func TestLoadingRedisIsLoggedOnce(t *testing.T) {
	redistest.Slow(t)
	t.Parallel()
	// Loading takes a minute, until the delay is lifted.
	server := redistest.Real(t, "--enable-debug-command", "local", "--key-load-delay", "10000", "--loading-process-events-interval-bytes", "1024")
	earlier := start(t, server.Client())
	earlier.Deliver(active, "1")
	earlier.Kill()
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
	p.MarkAll(active, "2")
	awaitFailedFlushes(t, p, 3)
	wantUnavailable(t, p)
	server.Do("CONFIG", "SET", "key-load-delay", 0)

	awaitUsers(t, start(t, server.Client()), active, "1", "2")
	wantOneComplaint(t, p, "LOADING", "wait until it has finished")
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
		"a plain page":        {key: laneKey("i0", "plain:m20260102T1210:0:hit"), ids: testkit.Numbers(1, crowd)},
		"a packed page":       {laneKey("i0", "packed:m20260102T1210:0:hit"), testkit.Numbers(1, crowd), 3 * time.Minute},
		"a journal":           {key: laneKey("i1", "journal"), ids: testkit.Numbers(bitpage.Bits, 1)},
		"an event's registry": {key: laneKey("meta", "pages:hit"), ids: testkit.Numbers(1, 1)},
		"a lane's state":      {key: laneKey("i1", "state"), ids: testkit.Numbers(bitpage.Bits, 1)},
		"a dictionary":        {key: laneKey("n0", "ordinals"), ids: testkit.UUIDs(0, 100)},
	}
	for name, poison := range poisons {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := redistest.Real(t)
			server.Do("RPUSH", poison.key, "poison")
			clock := rig.WithClock(config.NewManualClock(opening.Add(poison.late)))
			p, reader := start(t, server.Client(), eagerly, clock), start(t, server.Client(), clock)
			spared := []string{"2", fmt.Sprint(3*bitpage.Bits - 1)}
			testkit.Must(t, p.MarkBatch(aggregator.Marks{Event: "hit", At: opening, IDs: poison.ids}, aggregator.Marks{Event: "spared", IDs: spared}))
			awaitFailedFlushes(t, p, 3)
			if strings.Contains(poison.key, ":hit") {
				testkit.Must(t, holds(reader, "spared", spared...))
			} else { // the key is one of a whole lane
				testkit.Must(t, holdsBeside(reader, "spared", spared...))
			}
			err := holds(p, "hit", poison.ids...)
			if name == "a dictionary" { // its lane has no pages, so the pending names need no ordinals
				testkit.Must(t, err)
			} else if !errors.Is(err, aggregator.ErrUnavailable) {
				t.Errorf("a query that needs the key: %v, want ErrUnavailable", err)
			}

			server.Do("DEL", poison.key)
			awaitUsers(t, reader, "hit", poison.ids...)
			wantOneComplaint(t, p, "WRONGTYPE", "delete it", poison.key)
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
			p, folder := start(t, server.Client(), onDemand), rig.Compactor(server.Client(), config.NewManualClock(opening).Now)
			for _, id := range []string{"1", "2"} { // the second is behind records that cannot be folded
				p.Deliver("hit", id)
				p.Deliver("spared", id)
				if err := folder.Fold(ctx, bitpage.AllLanes); err == nil || !strings.Contains(err.Error(), sheet("hit")) {
					t.Errorf("Fold = %v, want an error that names the sheet", err)
				}
			}
			p.Kill()
			reader := start(t, server.Client())
			testkit.Must(t, holds(reader, "spared", "1", "2"))
			if len(keysLike(t, server, sheet("spared"))) != 1 {
				t.Error("the other sheet has not been written")
			}
			if err := holds(reader, "hit", "1", "2"); !errors.Is(err, aggregator.ErrUnavailable) || !strings.Contains(err.Error(), sheet("hit")) {
				t.Errorf("a query that needs the sheet: %v, want ErrUnavailable and its name", err)
			}

			server.Do("DEL", sheet("hit"))
			testkit.Must(t, folder.Fold(ctx, bitpage.AllLanes))
			testkit.Must(t, errors.Join(holds(reader, "hit", "1", "2"), holds(start(t, server.Client()), "hit", "1", "2")))
		})
	}
}

func TestPoisonedBusyListStopsNothing(t *testing.T) {
	t.Parallel()
	server := redistest.Real(t)
	server.Breaks(redistest.KnownKeys)
	server.Do("RPUSH", laneKey("i0", "busy"), "poison")
	p, folder := start(t, server.Client(), onDemand), rig.Compactor(server.Client(), config.NewManualClock(opening).Now)
	const half = bitpage.BusyUsers/2 + 1
	for round := range 3 {
		p.Deliver("hit", testkit.Numbers(round*half, half)...)
		testkit.Must(t, folder.Fold(ctx, bitpage.AllLanes))
	}
	if listed := server.Client().HGet(ctx, laneKey("i0", "state"), "busy").Val(); listed == "" {
		t.Error("no fold has tried to list the page")
	}
	testkit.Must(t, holds(start(t, server.Client()), "hit", testkit.Numbers(0, 3*half)...))
}
