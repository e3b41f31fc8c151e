package failuretest

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
	"github.com/rollcall/rollcall/internal/testkit/slowlink"
)

func TestTheDefaultLimitOnNamesFitsRedissMemoryAndTheCuresWork(t *testing.T) {
	redistest.Slow(t)
	t.Parallel()
	server := limitedRedis(t, "volatile-lru")
	fillCache(t, server.Client(), memoryLimit/4)
	cached := len(keysLike(t, server, "cache:*"))
	p, names := start(t, server.Client(), onDemand), testkit.UUIDs(0, 150_000)
	var refusal error
	for batch := range slices.Chunk(names, 5000) {
		refusal = cmp.Or(refusal, p.MarkBatchSync(ctx, aggregator.Marks{Event: "visit", IDs: batch}))
	}
	if !errors.Is(refusal, aggregator.ErrLimitExceeded) || !strings.Contains(refusal.Error(), "maxmemory") {
		t.Errorf("the refusal is %v, want one that names the memory", refusal)
	}
	usage, err := p.Usage(ctx)
	testkit.Must(t, err)
	if left := len(keysLike(t, server, "cache:*")); usage.Names != usage.MaxNames || usage.Names < 40_000 || left < cached/2 {
		t.Errorf("%d of at most %d names have left %d of the app's %d keys", usage.Names, usage.MaxNames, left, cached)
	}

	// With nothing else to evict, Redis would take any key of the cures that had a TTL.
	server.Do("CONFIG", "SET", "maxmemory", 4<<20)
	testkit.Must(t, errors.Join(p.ForgetMany(ctx, names[:1000]), keeping(100*day, true)(p), p.DropEvent(ctx, "visit")))
	if removed, err := p.Reclaim(ctx); err != nil || removed != usage.Names-1000 {
		t.Errorf("Reclaim = %d, %v, want %d", removed, err, usage.Names-1000)
	}
}

func TestLongNamesCountByTheirLength(t *testing.T) {
	redistest.Slow(t)
	t.Parallel()
	server := limitedRedis(t, "noeviction")
	p, padding := start(t, server.Client(), onDemand), strings.Repeat("x", 200)
	p.Deliver(active, testkit.UUIDs(0, 15_000)...)
	testkit.Must(t, p.MarkBatchSync(ctx, aggregator.Marks{IDs: []string{padding}})) // one says nothing about the others

	var err error
	for first := 0; err == nil; first += 1000 {
		ids := testkit.UUIDs(first, 1000)
		for i := range ids {
			ids[i] += padding
		}
		err = p.MarkBatchSync(ctx, aggregator.Marks{IDs: ids})
	}
	if used := server.UsedMemory(); !errors.Is(err, aggregator.ErrLimitExceeded) || used > memoryLimit/10*8 {
		t.Errorf("marking ended with %v, at %d bytes", err, used)
	}
}

func TestAUserWhoMayNotWriteCanQueryALaneWhoseLastNameIsGone(t *testing.T) {
	t.Parallel()
	server := redistest.Real(t)
	p := start(t, server.Client(), onDemand)
	p.Deliver(active, "ann", "1")
	testkit.Must(t, errors.Join(p.Forget(ctx, "ann"), p.Close(ctx)))
	server.Do("HDEL", laneKey(bitpage.LaneOf("ann").String(), "state"), "emptied") // which 9ae9297 does not set
	addACLUser(t, server, "-@write")
	if isActive, err := start(t, connectAsACLUser(t, server)).IsActive(ctx, today, "ann"); isActive || err != nil {
		t.Errorf("IsActive = %v, %v", isActive, err)
	}
}

func TestABulkEraseThatCannotFitIsRefusedBeforeItStarts(t *testing.T) {
	redistest.Slow(t)
	t.Parallel()
	for _, policy := range []string{"noeviction", "volatile-lru"} {
		t.Run(policy, func(t *testing.T) {
			t.Parallel()
			server := limitedRedis(t, policy)
			fillCache(t, server.Client(), memoryLimit/2)
			p := start(t, server.Client(), onDemand)
			p.Deliver(active, "1", "ann")
			for _, ids := range [][]string{testkit.Numbers(0, 100_000), append(testkit.UUIDs(0, 50_000), "ann")} {
				if err := p.ForgetMany(ctx, ids); !errors.Is(err, aggregator.ErrLimitExceeded) || !strings.Contains(err.Error(), "maxmemory") {
					t.Errorf("ForgetMany = %v, want a refusal that names the memory", err)
				}
			}
			testkit.Must(t, holds(p, active, "1", "ann"))

			// Lists that fit are taken until the room is used up.
			erased := 0
			for ; p.ForgetMany(ctx, testkit.Numbers(erased, 2000)) == nil; erased += 2000 {
				if erased > 100_000 {
					t.Fatal("the erase log grows without limit")
				}
			}
			usage, err := p.Usage(ctx)
			testkit.Must(t, err)
			used := server.UsedMemory()
			stoppedEarly := erased < 10_000 && used < memoryLimit*85/100 // Redis 8 takes more memory for itself
			if stoppedEarly || usage.Erases != erased || used > memoryLimit {
				t.Errorf("%d users are erased and %d in the log, and Redis uses %d bytes", erased, usage.Erases, used)
			}
			testkit.Must(t, p.ForgetMany(ctx, testkit.Numbers(0, erased))) // a repeat needs no room

			var backup bytes.Buffer
			testkit.Must(t, p.Backup(ctx, &backup))
			if _, err := start(t, server.Client(), aggregator.WithPrefix("copy")).Restore(ctx, &backup); policy == "noeviction" && !errors.Is(err, aggregator.ErrLimitExceeded) {
				t.Errorf("restoring a second erase log = %v, want a refusal", err)
			}
			testkit.Must(t, errors.Join(p.Forget(ctx, "ann"), server.Client().Set(ctx, "the app's", 1, 0).Err()))
		})
	}
}

func TestMarksLandWhileACloserProcessErasesUsersOneByOne(t *testing.T) {
	redistest.Slow(t)
	t.Parallel()
	server := redistest.Real(t)
	link := linkTo(t, server, slowlink.Config{RoundTrip: 40 * time.Millisecond})
	keep := aggregator.WithKeep(aggregator.Keep{Days: 8 * day}) // so that an erase is quick
	near, far := start(t, server.Client(), keep), start(t, connect(t, redis.Options{Addr: link.Addr()}), onDemand)
	near.Deliver(active, "1")

	var erases atomic.Uint64
	stop := repeat(t, time.Microsecond, func() {
		if err := near.Forget(ctx, fmt.Sprint(1000+erases.Add(1))); err != nil {
			t.Error(err)
		}
	})
	want := []string{"1"}
	for round := range 3 {
		awaitGrowth(t, "erases", 20, erases.Load)
		ids := append(testkit.Numbers(2+round, 1), testkit.UUIDs(round, 1)...)
		far.MarkAll(active, ids...)
		testkit.Must(t, far.Flush(ctx))
		want = append(want, ids...)
		testkit.Must(t, holds(far, active, want...))
	}
	stop()
	testkit.Must(t, holds(near, active, want...))
}
