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
	"github.com/rollcall/rollcall/internal/testkit/redistest"
)

// backupAround runs act once the backup has written some users.
func backupAround(agg *aggregator.Aggregator, written string, act func()) ([]byte, error) {
	var file bytes.Buffer
	var once sync.Once
	err := agg.Backup(ctx, writerFunc(func(more []byte) (int, error) {
		if file.Write(more); bytes.Contains(file.Bytes(), []byte(written)) {
			once.Do(act)
		}
		return len(more), nil
	}))
	return file.Bytes(), err
}

func (a *archive) markRemovable(t testing.TB, agg *aggregator.Aggregator, ago time.Duration, others ...string) {
	t.Helper()
	for _, event := range archivedEvents {
		a.mark(t, agg, event, ago, append(others, "7", "8", "ann", "bob")...)
	}
	must(t, agg.Flush(ctx))
}

func TestRestoreFromARedisWhoseClockIsAhead(t *testing.T) {
	a, ahead := newArchive(t), redistest.Mini(t)
	ahead.Mini.SetTime(time.Now().Add(time.Hour))
	rdb := redistest.Real(t).Client()
	source, target := a.open(t, ahead.Client()), a.open(t, rdb)
	must(t, source.Forget(ctx, "ann"))
	a.mark(t, source, "active", time.Hour, "bob")
	file := backupOf(t, source)
	restore(t, target, file)

	// The carried erase does not lie in the future, where it would swallow new marks.
	for _, key := range redisKeys(t, rdb, "*}:erased") {
		for _, entry := range rdb.ZRangeWithScores(ctx, key, 0, -1).Val() {
			if when := time.UnixMicro(int64(entry.Score)); when.After(time.Now()) {
				t.Errorf("%s has an erase at %s", key, when)
			}
		}
	}
	must(t, atLeast(len(redisKeys(t, rdb, "*}:erased")), 1))
	a.want(t, target)
}

func TestBackupMissesNobodyWhileTheFleetFoldsAndPacks(t *testing.T) {
	a, server := newArchive(t), redistest.Real(t)
	rdb, hooked := server.Client(), server.Client()
	fleet, source := a.open(t, rdb), a.open(t, hooked)
	a.fill(t, fleet, rdb, 3)
	must(t, fleet.Flush(ctx))
	a.clock.Advance(2 * time.Minute)
	var reads atomic.Int32
	intercept(hooked).set(func(commands []redis.Cmder, send func() error) error {
		if readsPages(commands) { // an event that is compared with nothing, in the same sheets and dictionary
			n := int(reads.Add(1))
			_ = fleet.MarkBatchSync(ctx, aggregator.Marks{Event: "other", IDs: append(spaced(n, 1, 1), spaced(1<<30+n*8, 1, 8)...)})
			_ = packer(rdb, a.clock.Now).FoldAll(ctx)
			_ = packer(rdb, a.clock.Now).Pack(ctx)
		}
		return send()
	})
	target := a.open(t, rdb, aggregator.WithPrefix("copy"))
	restore(t, target, backupOf(t, source))
	a.want(t, target)
	if plain := redisKeys(t, rdb, "rollcall:*:plain:m*:tenant:2"); len(plain) > 0 || reads.Load() < 3 {
		t.Errorf("after %d reads, nobody has packed %q", reads.Load(), plain)
	}
}

func TestBackupFailsAtDamageAndThenCarriesTheLoss(t *testing.T) {
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		a, rdb := newArchive(t), s.Client()
		source, target := a.open(t, rdb), a.open(t, rdb, aggregator.WithPrefix("copy"))
		a.mark(t, source, "active", 2*day, "1")
		a.mark(t, source, "active", 0, "2")
		backupOf(t, source)
		key := redisKeys(t, rdb, "*:sheet:d*")[0]
		must(t, rdb.Set(ctx, key, "spoilt", time.Hour).Err())

		var file bytes.Buffer
		wantError(t, source.Backup(ctx, &file), aggregator.ErrUnavailable, key)
		_, err := target.Restore(ctx, &file)
		wantError(t, err, aggregator.ErrBadRequest, "truncated")
		must(t, rdb.Del(ctx, key).Err())
		restore(t, target, backupOf(t, source))
		if all, today := warningCodes(t, target, allKept), warningCodes(t, target, twoHours); !slices.Contains(all, "data_lost") || len(today) > 0 {
			t.Errorf("all days warn %q and the last hours %q, want data_lost for the first alone", all, today)
		}
	})
}

// Going back to a snapshot is a failover to a replica that lags by just so much.
func TestAFailoverFailsABackupOrARestore(t *testing.T) {
	a, server := newArchive(t), redistest.Real(t)
	save, goBack := func() { server.Do("SAVE") }, func() { server.Kill(); server.Start() }
	source := a.open(t, server.Client())
	a.markRemovable(t, source, 2*day)
	save() // before the fold, which the failover then undoes
	_, err := backupAround(source, "tenant:1", goBack)
	wantError(t, err, aggregator.ErrUnavailable, "take it again")
	file := backupOf(t, source)

	for _, moments := range [][2]int32{{1, 2}, {2, 3}} {
		rdb := server.Client()
		var writes atomic.Int32
		intercept(rdb).set(func(commands []redis.Cmder, send func() error) error {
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
		target := a.open(t, rdb, aggregator.WithPrefix(fmt.Sprint("copy", moments[0])))
		_, err = target.Restore(ctx, pipeOf(file))
		wantError(t, err, aggregator.ErrUnavailable, "run it again")
		restore(t, target, file)
		for _, event := range archivedEvents {
			wantUsers(t, got(target.Event(event))(t), allKept, "7", "8", "ann", "bob")
		}
	}
}

func TestBackupAndRestoreKilledAtRandomEndInThePlainMapsState(t *testing.T) {
	a, server, random := newArchive(t), redistest.Real(t), rand.New(rand.NewPCG(2, 9))
	rdb := server.Client()
	first := a.open(t, rdb)
	a.fill(t, first, rdb, 4)
	must(t, first.Flush(ctx))
	// untilDone gives each new process a few more round trips. It dies within the last, after some of its commands.
	untilDone := func(prefix string, work func(context.Context, *aggregator.Aggregator) error) (kills int) {
		for lifetime := int32(1); ; lifetime, kills = lifetime+1+random.Int32N(lifetime/3+3), kills+1 {
			var trips atomic.Int32
			hooked, share := server.Client(), random.Float64()
			intercept(hooked).set(func(commands []redis.Cmder, send func() error) error {
				if trip := trips.Add(1); trip < lifetime {
					return send()
				} else if trip == lifetime {
					for _, command := range commands[:int(share*float64(len(commands)+1))] {
						_ = rdb.Process(ctx, command)
					}
				}
				return cut(commands)
			})
			agg := a.open(t, hooked, aggregator.WithPrefix(prefix))
			err := work(ctx, agg)
			if kill(agg); err == nil {
				return kills
			}
			wantError(t, err, aggregator.ErrUnavailable)
		}
	}
	var file bytes.Buffer
	must(t, atLeast(untilDone("rollcall", func(ctx context.Context, agg *aggregator.Aggregator) error {
		file.Reset()
		return agg.Backup(ctx, &file)
	}), 4))
	must(t, atLeast(untilDone("copy", func(ctx context.Context, agg *aggregator.Aggregator) error {
		_, err := agg.Restore(ctx, pipeOf(file.Bytes()))
		return err
	}), 6))
	a.want(t, a.open(t, rdb))
	a.want(t, a.open(t, rdb, aggregator.WithPrefix("copy")))
	wantTTLsOnBuckets(t, rdb)
}

func TestBackupReportsAWriterThatFails(t *testing.T) {
	agg := newArchive(t).open(t, redistest.Mini(t).Client())
	wantError(t, agg.Backup(ctx, writerFunc(func([]byte) (int, error) { return 0, io.ErrShortWrite })), io.ErrShortWrite, "cannot be written")
}
