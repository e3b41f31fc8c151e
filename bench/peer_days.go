package main

import (
	"context"
	"maps"
	"slices"

	"github.com/redis/go-redis/v9"
)

// dayBitmaps is a plain Redis bitmap per day.
type dayBitmaps struct {
	rdb       *redis.Client
	namespace string
}

func (d dayBitmaps) key(name string) string { return d.namespace + ":" + name }

func (d dayBitmaps) store(ctx context.Context, name string, users *exactSet) error {
	return d.rdb.Set(ctx, d.key(name), users.bitmap, peerTTL).Err()
}

// hasNewOperators reports whether the server knows those of Redis 8.2.
func (d dayBitmaps) hasNewOperators(ctx context.Context) bool {
	return d.rdb.Do(ctx, "BITOP", "ONE", d.key("probe"), d.key("absent")).Err() == nil
}

// follow takes one round trip. Its tabulator is for one caller at a time.
func (d dayBitmaps) follow(r *recipe) tabulator {
	return func(ctx context.Context) ([]int, error) {
		pipe, scratch := d.rdb.Pipeline(), map[string]bool{}
		bitop := func(operator, into string, sources []string) {
			command := []any{"BITOP", operator, d.key(into)}
			for _, source := range sources {
				command = append(command, d.key(source))
			}
			pipe.Do(ctx, command...)
			scratch[d.key(into)] = true
		}
		var counts []*redis.IntCmd
		for _, step := range r.steps {
			switch {
			case step.into != "":
				bitop(step.operator, step.into, step.sources)
			case len(step.sources) == 1:
				counts = append(counts, pipe.BitCount(ctx, d.key(step.sources[0]), nil))
			default:
				bitop("AND", "counted", step.sources)
				counts = append(counts, pipe.BitCount(ctx, d.key("counted"), nil))
			}
		}
		pipe.Del(ctx, slices.Collect(maps.Keys(scratch))...)
		_, err := pipe.Exec(ctx)
		return r.answer(mapSlice(counts, intOf)), err
	}
}

func (d dayBitmaps) activity(days []string, id uint32) tabulator {
	keys := mapSlice(days, d.key)
	return func(ctx context.Context) ([]int, error) {
		pipe := d.rdb.Pipeline()
		active := mapSlice(keys, func(key string) *redis.IntCmd { return pipe.GetBit(ctx, key, int64(id)) })
		_, err := pipe.Exec(ctx)
		return withStreaks(mapSlice(active, intOf)), err
	}
}

func intOf(reply *redis.IntCmd) int { return int(reply.Val()) }
