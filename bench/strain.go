package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"
)

const (
	// slowlogThreshold is low enough for any script that matters, and high
	// enough that the log takes no memory to speak of between two readings.
	slowlogThreshold = 50 * time.Microsecond
	slowlogPause     = 50 * time.Millisecond
	// slowlogLength holds a second of nothing but slow commands.
	slowlogLength = int64(time.Second / slowlogThreshold)

	memoryPause = 5 * time.Millisecond
	ballastKey  = 1<<20 - 64 // bytes; with its header, just within an allocation class
	// ballastSlack is the gap that may stay, since each command itself lifts the peak a little.
	ballastSlack = 128 << 10
)

// polling calls poll again and again while work runs, and once after it.
func polling(ctx context.Context, pause time.Duration, poll, work func() error) error {
	err := alongside(ctx, func(ctx context.Context) error {
		for sleep(ctx, pause) == nil {
			if err := poll(); err != nil {
				return err
			}
		}
		return nil
	}, work)
	return cmp.Or(err, poll())
}

// longestScript returns the seconds that the longest script took during work.
// That needs the slow log, so on a server that is not ours it is unmeasured.
func (r *rig) longestScript(ctx context.Context, work func() error) (seconds float64, err error) {
	if r.setting.SharedRedis {
		return unmeasured, work()
	}
	usual, err := r.rdb.ConfigGet(ctx, "slowlog-*").Result()
	if err != nil {
		return 0, err
	}
	defer func() {
		for name, value := range usual {
			err = errors.Join(err, r.rdb.ConfigSet(context.WithoutCancel(ctx), name, value).Err())
		}
	}()
	err = cmp.Or(r.rdb.Do(ctx, "CONFIG", "SET", "slowlog-max-len", slowlogLength).Err(),
		r.rdb.Do(ctx, "CONFIG", "SET", "slowlog-log-slower-than", slowlogThreshold.Microseconds()).Err(), r.rdb.SlowLogReset(ctx).Err())
	if err != nil {
		return 0, err
	}
	err = polling(ctx, slowlogPause, func() error {
		both := r.rdb.TxPipeline()
		entries := both.SlowLogGet(ctx, slowlogLength)
		both.SlowLogReset(ctx)
		_, err := both.Exec(ctx)
		for _, entry := range entries.Val() {
			if strings.HasPrefix(strings.ToLower(entry.Args[0]), "eval") {
				seconds = max(seconds, entry.Duration.Seconds())
			}
		}
		return err
	}, work)
	return seconds, err
}

// redisMemory is in bytes, as maxmemory counts them.
type redisMemory struct{ used, peak int64 }

func (r *rig) redisMemory(ctx context.Context) (redisMemory, error) {
	info := r.rdb.InfoMap(ctx, "memory")
	used, usedErr := strconv.ParseInt(info.Item("Memory", "used_memory"), 10, 64)
	peak, peakErr := strconv.ParseInt(info.Item("Memory", "used_memory_peak"), 10, 64)
	if err := cmp.Or(info.Err(), usedErr, peakErr); err != nil {
		return redisMemory{}, fmt.Errorf("reading the server's memory from INFO: %w", err)
	}
	return redisMemory{used, peak}, nil
}

// memoryGrowth returns how many bytes Redis's memory rose at its highest during work.
//
// Redis notes its peak after every command, but cannot always reset it. So our
// own server is first filled up to its old peak, and any rise is then a new
// one. Another's server is only sampled, which can miss a short rise.
func (r *rig) memoryGrowth(ctx context.Context, work func() error) (float64, error) {
	ballast := r.namespace("ballast:")
	before, err := r.redisMemory(ctx)
	for key := 0; err == nil && !r.setting.SharedRedis && before.used+ballastSlack < before.peak; key++ {
		if err = r.rdb.SetRange(ctx, ballast+strconv.Itoa(key), min(before.peak-before.used, ballastKey)-1, "x").Err(); err == nil {
			before, err = r.redisMemory(ctx)
		}
	}
	if err != nil {
		return 0, err
	}
	highest := before.used
	err = polling(ctx, memoryPause, func() error {
		now, err := r.redisMemory(ctx)
		highest = max(highest, now.used)
		if now.peak > before.peak {
			highest = max(highest, now.peak)
		}
		return err
	}, work)
	return float64(highest - before.used), cmp.Or(err, r.removeKeys(ctx, ballast+"*"))
}
