// Package bridge shares users, in both directions, with a service that sets
// bits by hand: one plain bitmap for each minute of local time, in which a user's ID is the bit.
package bridge

import (
	"context"
	_ "embed"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/itchyny/timefmt-go"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/buffer"
	"github.com/rollcall/rollcall/internal/fault"
	"github.com/rollcall/rollcall/internal/ident"
	"github.com/rollcall/rollcall/internal/redisrun"
	"github.com/rollcall/rollcall/internal/store"
)

var (
	//go:embed lua/write.lua
	writeLua string
	//go:embed lua/clear.lua
	clearLua string
	//go:embed lua/read.lua
	readLua string

	writeScript = store.NewGrowingScript(writeLua)
	clearScript = store.NewScript(clearLua)
	readScript  = store.NewScript(readLua)
)

const (
	// keep is the TTL of the hand-written scheme.
	keep = 2 * time.Hour
	// DefaultFormat is how that scheme most often spells a minute.
	DefaultFormat = "%Y-%m-%dT%H:%M:%S"
)

// MinuteKeys names, reads and writes the other service's keys. It is safe for concurrent use.
type MinuteKeys struct {
	store          *store.Store
	prefix, format string
	zone           *time.Location
}

// New does no I/O. The prefix may end in the colon that comes before the time.
// The format is that of strftime.
func New(s *store.Store, prefix, format string) (*MinuteKeys, error) {
	b := &MinuteKeys{store: s, prefix: strings.TrimSuffix(prefix, ":"), format: format, zone: s.Wanted.Zone}
	if b.zone == nil {
		return nil, fault.New(fault.ErrBadRequest,
			"--bridge needs an explicit --zone: give the zone in which the other service names its keys")
	}
	sample := time.Date(2026, 1, 2, 3, 4, 0, 0, b.zone).Unix()
	for _, minutesLater := range []int64{1, 10, 60} {
		if b.Key(sample) == b.Key(sample+60*minutesLater) {
			return nil, fault.New(fault.ErrBadRequest,
				"--bridge-time-format %q does not tell minutes apart: use strftime, like %s", format, DefaultFormat)
		}
	}
	return b, nil
}

// Key returns the key of the minute that starts at the given Unix time.
func (b *MinuteKeys) Key(minute int64) string {
	return b.prefix + ":" + timefmt.Format(time.Unix(minute, 0).In(b.zone), b.format)
}

// MinutesAt returns the minutes whose keys may exist, oldest first.
func (*MinuteKeys) MinutesAt(now time.Time) (minutes []int64) {
	for minute := now.Add(-keep).Truncate(time.Minute); !minute.After(now); minute = minute.Add(time.Minute) {
		minutes = append(minutes, minute.Unix())
	}
	return minutes
}

// isShared reports whether the other service's keys have a place for the entry.
func isShared(entry buffer.Entry) bool { return entry.Event == ident.DefaultEvent && !entry.Dated }

// mirror sets the bits of the default event's small IDs, and returns the marks for which that failed.
func (b *MinuteKeys) mirror(ctx context.Context, entries []buffer.Entry) (failed []buffer.Entry, err error) {
	var calls []redisrun.Call
	var owners []int // for each call, the index of its entry
	for i, entry := range entries {
		ttl := time.Unix(entry.Minute, 0).Add(time.Minute + keep).Sub(b.store.Now())
		if !isShared(entry) || ttl < time.Second {
			continue
		}
		ids := entry.Users.Small.ToArray()
		slices.Reverse(ids) // the highest first, so that the string is sized once
		// Each becomes four arguments of BITFIELD.
		for run := range redisrun.Split(ids, func(uint32) redisrun.Load { return redisrun.Load{Args: 4, Commands: 1} }) {
			args := redisrun.AppendPointers([]any{int(min(ttl, keep).Seconds())}, run)
			calls = append(calls, writeScript.Call([]string{b.Key(entry.Minute)}, args...))
			owners = append(owners, i)
		}
	}
	lastFailed := -1
	for n, result := range b.store.Redis.Run(ctx, calls...) {
		if result.Err != nil && owners[n] != lastFailed {
			lastFailed = owners[n]
			err = redisrun.Worst(err, result.Err)
			entry := entries[lastFailed]
			failed = append(failed, entry.With(&ident.Users{Small: *entry.Users.Small.Clone()}))
		}
	}
	return failed, err
}

// read returns the IDs in a minute's key. It reads a page's worth at a time,
// since one high ID makes such a key hundreds of megabytes long.
func (b *MinuteKeys) read(ctx context.Context, minute int64) (*roaring.Bitmap, error) {
	key := b.Key(minute)
	ids := roaring.New()
	length := int64(1) // until the first reply gives the true one
	for start := int64(0); start < length; {
		mostCalls := b.store.Redis.TripBytes() / bitpage.PlainBytes
		var calls []redisrun.Call
		for at := start; at < length && len(calls) < mostCalls; at += bitpage.PlainBytes {
			c := readScript.Call([]string{key}, at, at+bitpage.PlainBytes-1)
			c.ReplyBytes = bitpage.PlainBytes
			calls = append(calls, c)
		}
		for _, result := range b.store.Redis.Run(ctx, calls...) {
			var bytes string
			if err := result.Scan(&length, &bytes); err != nil {
				return nil, err
			}
			offsets, _ := bitpage.DecodePlain(bytes) // it is no longer than a page
			ids.Or(roaring.AddOffset(offsets, uint32(start*8)))
			start += bitpage.PlainBytes
		}
	}
	return ids, nil
}

// Clear takes some users out of the keys of some minutes.
func (b *MinuteKeys) Clear(ctx context.Context, ids []string, minutes []int64) error {
	// Only a number in its usual spelling can be a bit.
	ids = slices.DeleteFunc(slices.Clone(ids), func(id string) bool {
		offset, _ := strconv.ParseUint(id, 10, 32)
		return strconv.FormatUint(offset, 10) != id
	})
	var calls []redisrun.Call
	for some := range redisrun.Split(ids, func(string) redisrun.Load { return redisrun.Load{Args: 1, Commands: 2} }) {
		offsets := redisrun.AppendPointers(nil, some)
		for _, minute := range minutes {
			calls = append(calls, clearScript.Call([]string{b.Key(minute)}, offsets...))
		}
	}
	return b.store.Redis.RunAll(ctx, calls)
}
