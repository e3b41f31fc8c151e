package aggregator_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
	"github.com/rollcall/rollcall/internal/testkit/rig"
)

// backupAround runs act once the backup has written some users.
func backupAround(agg *rig.Process, written string, act func()) ([]byte, error) {
	var file bytes.Buffer
	var once sync.Once
	err := agg.Backup(ctx, writerFunc(func(more []byte) (int, error) {
		file.Write(more)
		if bytes.Contains(file.Bytes(), []byte(written)) {
			once.Do(act)
		}
		return len(more), nil
	}))
	return file.Bytes(), err
}

func markRemovable(t testing.TB, ns *rig.Namespace, agg *rig.Process, ago time.Duration, others ...string) {
	t.Helper()
	for _, event := range archivedEvents {
		ns.Mark(agg, event, ago, append(others, "7", "8", "ann", "bob")...)
	}
	testkit.Must(t, agg.Flush(ctx))
}

func TestRestoreFromARedisWhoseClockIsAhead(t *testing.T) {
	t.Parallel()
	ahead := redistest.Mini(t)
	ns := forBackups(t, ahead)
	ahead.Mini.SetTime(time.Now().Add(time.Hour))
	rdb := redistest.Real(t).Client()
	source, target := ns.StartOn(ahead.Client()), ns.StartOn(rdb)
	testkit.Must(t, source.Forget(ctx, "ann"))
	ns.Mark(source, "active", time.Hour, "bob")
	file := backupOf(t, source)
	restore(t, target, file)

	// The carried erase does not lie in the future, where it would swallow new marks.
	for _, key := range redistest.Keys(t, rdb, "*}:erased") {
		for _, entry := range rdb.ZRangeWithScores(ctx, key, 0, -1).Val() {
			if when := time.UnixMicro(int64(entry.Score)); when.After(time.Now()) {
				t.Errorf("%s has an erase at %s", key, when)
			}
		}
	}
	testkit.Must(t, atLeast(len(redistest.Keys(t, rdb, "*}:erased")), 1))
	ns.WantModel(target)
}

func TestBackupMissesNobodyWhileTheFleetFoldsAndPacks(t *testing.T) {
	redistest.Slow(t)
	t.Parallel()
	server := redistest.Real(t)
	ns := forBackups(t, server)
	rdb, hooked := server.Client(), server.Client()
	fleet, source := ns.StartOn(rdb), ns.StartOn(hooked)
	fillForBackup(t, ns, fleet, 3)
	testkit.Must(t, fleet.Flush(ctx))
	ns.Clock.Advance(2 * time.Minute)
	var reads atomic.Int32
	redistest.Intercept(hooked).Set(func(commands []redis.Cmder, send func() error) error {
		if readsPages(commands) { // an event that is compared with nothing, in the same sheets and dictionary
			n := int(reads.Add(1))
			_ = fleet.MarkBatchSync(ctx, aggregator.Marks{Event: "other", IDs: append(testkit.Numbers(n, 1), testkit.Numbers(1<<30+n*8, 8)...)})
			_ = rig.Compactor(rdb, ns.Clock.Now).FoldAll(ctx)
			_ = rig.Compactor(rdb, ns.Clock.Now).Pack(ctx)
		}
		return send()
	})
	target := ns.StartOn(rdb, aggregator.WithPrefix("copy"))
	restore(t, target, backupOf(t, source))
	ns.WantModel(target)
	if plain := redistest.Keys(t, rdb, "rollcall:*:plain:m*:tenant:2"); len(plain) > 0 || reads.Load() < 3 {
		t.Errorf("after %d reads, nobody has packed %q", reads.Load(), plain)
	}
}

func TestBackupFailsAtDamageAndThenCarriesTheLoss(t *testing.T) {
	redistest.Slow(t)
	t.Parallel()
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		ns, rdb := forBackups(t, s), s.Client()
		source, target := ns.StartOn(rdb), ns.StartOn(rdb, aggregator.WithPrefix("copy"))
		ns.Mark(source, "active", 2*day, "1")
		ns.Mark(source, "active", 0, "2")
		backupOf(t, source)
		key := redistest.Keys(t, rdb, "*:sheet:d*")[0]
		testkit.Must(t, rdb.Set(ctx, key, "spoilt", time.Hour).Err())

		var file bytes.Buffer
		testkit.WantError(t, source.Backup(ctx, &file), aggregator.ErrUnavailable, key)
		_, err := target.Restore(ctx, &file)
		testkit.WantError(t, err, aggregator.ErrBadRequest, "truncated")
		testkit.Must(t, rdb.Del(ctx, key).Err())
		restore(t, target, backupOf(t, source))
		if all, today := rig.Warnings(t, target, allKept), rig.Warnings(t, target, twoHours); !slices.Contains(all, "data_lost") || len(today) > 0 {
			t.Errorf("all days warn %q and the last hours %q, want data_lost for the first alone", all, today)
		}
	})
}

// Going back to a snapshot is a failover to a replica that lags by just so much.
func TestAFailoverFailsABackupOrARestore(t *testing.T) {
	t.Parallel()
	server := redistest.Real(t)
	ns := forBackups(t, server)
	save, goBack := func() { server.Do("SAVE") }, func() { server.Kill(); server.Start() }
	source := ns.Start()
	markRemovable(t, ns, source, 2*day)
	save() // before the fold, which the failover then undoes
	_, err := backupAround(source, "tenant:1", goBack)
	testkit.WantError(t, err, aggregator.ErrUnavailable, "take it again")
	file := backupOf(t, source)

	for _, moments := range [][2]int32{{1, 2}, {2, 3}} {
		rdb := server.Client()
		var writes atomic.Int32
		redistest.Intercept(rdb).Set(func(commands []redis.Cmder, send func() error) error {
			if !writesPages(commands) {
				return send()
			}
			write := writes.Add(1)
			if write == moments[0] {
				save()
			}
			err := send()
			if write == moments[1] {
				goBack()
			}
			return err
		})
		target := ns.StartOn(rdb, aggregator.WithPrefix(fmt.Sprint("copy", moments[0])))
		_, err = target.Restore(ctx, pipeOf(file))
		testkit.WantError(t, err, aggregator.ErrUnavailable, "run it again")
		restore(t, target, file)
		for _, event := range archivedEvents {
			rig.WantUsers(t, target.In(event), allKept, "7", "8", "ann", "bob")
		}
	}
}

func TestBackupAndRestoreKilledAtRandomEndInThePlainMapsState(t *testing.T) {
	redistest.Slow(t)
	t.Parallel()
	server := redistest.Real(t)
	ns := forBackups(t, server)
	random := rand.New(rand.NewPCG(2, 9))
	rdb := server.Client()
	first := ns.StartOn(rdb)
	fillForBackup(t, ns, first, 4)
	testkit.Must(t, first.Flush(ctx))
	// untilDone gives each new process a few more round trips. It dies within the last, after some of its commands.
	untilDone := func(prefix string, work func(context.Context, *rig.Process) error) (kills int) {
		for lifetime := int32(1); ; lifetime, kills = lifetime+1+random.Int32N(lifetime/3+3), kills+1 {
			var trips atomic.Int32
			hooked, share := server.Client(), random.Float64()
			redistest.Intercept(hooked).Set(func(commands []redis.Cmder, send func() error) error {
				if trip := trips.Add(1); trip < lifetime {
					return send()
				} else if trip == lifetime {
					for _, command := range commands[:int(share*float64(len(commands)+1))] {
						_ = rdb.Process(ctx, command)
					}
				}
				return redistest.Cut(commands)
			})
			agg := ns.StartOn(hooked, aggregator.WithPrefix(prefix))
			err := work(ctx, agg)
			agg.Kill()
			if err == nil {
				return kills
			}
			testkit.WantError(t, err, aggregator.ErrUnavailable)
		}
	}
	var file bytes.Buffer
	testkit.Must(t, atLeast(untilDone("rollcall", func(ctx context.Context, agg *rig.Process) error {
		file.Reset()
		return agg.Backup(ctx, &file)
	}), 4))
	testkit.Must(t, atLeast(untilDone("copy", func(ctx context.Context, agg *rig.Process) error {
		_, err := agg.Restore(ctx, pipeOf(file.Bytes()))
		return err
	}), 6))
	ns.WantModel(ns.StartOn(rdb))
	ns.WantModel(ns.StartOn(rdb, aggregator.WithPrefix("copy")))
}

func TestBackupReportsAWriterThatFails(t *testing.T) {
	t.Parallel()
	agg := forBackups(t, redistest.Mini(t)).Start()
	testkit.WantError(t, agg.Backup(ctx, writerFunc(func([]byte) (int, error) { return 0, io.ErrShortWrite })), io.ErrShortWrite, "cannot be written")
}
