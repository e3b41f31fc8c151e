package store

import (
	"context"
	"slices"
	"strconv"
	"time"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/itchyny/timefmt-go"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/buffer"
	"github.com/rollcall/rollcall/internal/fault"
	"github.com/rollcall/rollcall/internal/ident"
	"github.com/rollcall/rollcall/internal/redisrun"
)

var (
	bridgeWriteScript = redisrun.NewGrowingScript(lua("bridge_write"))
	bridgeClearScript = redisrun.NewScript(lua("bridge_clear"))
	bridgeReadScript  = redisrun.NewScript(lua("bridge_read"))
)

const (
	// BridgeKeep is the TTL of the hand-written scheme.
	BridgeKeep = 2 * time.Hour
	// DefaultBridgeFormat is how that scheme most often spells a minute.
	DefaultBridgeFormat = "%Y-%m-%dT%H:%M:%S"
)

// Bridge reads and writes the hand-written scheme: one plain bitmap for each
// minute of local time, in which a user's ID is the bit.
type Bridge struct {
	store          *Store
	prefix, format string
	zone           *time.Location
}

// NewBridge does no I/O. The format is that of strftime.
func (s *Store) NewBridge(prefix, format string) (*Bridge, error) {
	b := &Bridge{store: s, prefix: prefix, format: format, zone: s.config.Wanted.Zone}
	if b.zone == nil {
		return nil, fault.New(fault.ErrBadRequest, "--bridge needs an explicit --zone: give the zone in which the other service names its keys")
	}
	sample := time.Date(2026, 1, 2, 3, 4, 0, 0, b.zone).Unix()
	for _, minutesLater := range []int64{1, 10, 60} {
		if b.Key(sample) == b.Key(sample+60*minutesLater) {
			return nil, fault.New(fault.ErrBadRequest, "--bridge-time-format %q does not tell minutes apart: use strftime, like %s", format, DefaultBridgeFormat)
		}
	}
	return b, nil
}

// Key returns the key of the minute that starts at the given Unix time.
func (b *Bridge) Key(minute int64) string {
	return b.prefix + ":" + timefmt.Format(time.Unix(minute, 0).In(b.zone), b.format)
}

// Minutes returns the minutes whose keys may exist, oldest first.
func (b *Bridge) Minutes() []int64 { return minutesAt(b.store.config.Now()) }

func minutesAt(now time.Time) (minutes []int64) {
	for minute := now.Add(-BridgeKeep).Truncate(time.Minute); !minute.After(now); minute = minute.Add(time.Minute) {
		minutes = append(minutes, minute.Unix())
	}
	return minutes
}

// Mirror copies the entries' small IDs of the default event into the keys, and
// returns the marks that it could not copy.
func (b *Bridge) Mirror(ctx context.Context, entries []buffer.Entry) (failed []buffer.Entry, err error) {
	var calls []redisrun.Call
	var owners []int
	for i, entry := range entries {
		ttl := time.Unix(entry.Minute, 0).Add(time.Minute + BridgeKeep).Sub(b.store.config.Now())
		if entry.Event != ident.DefaultEvent || ttl < time.Second {
			continue
		}
		ids := entry.Users.Small.ToArray()
		slices.Reverse(ids) // the highest first, so that the string is sized once
		// Each becomes four arguments of BITFIELD.
		for run := range redisrun.Split(ids, func(uint32) redisrun.Load { return redisrun.Load{Args: 4, Commands: 1} }) {
			args := appendPointers([]any{int(min(ttl, BridgeKeep).Seconds())}, run)
			calls, owners = append(calls, bridgeWriteScript.Call([]string{b.Key(entry.Minute)}, args...)), append(owners, i)
		}
	}
	lastFailed := -1
	for n, result := range b.store.Run(ctx, calls...) {
		if result.Err != nil && owners[n] != lastFailed {
			lastFailed, err = owners[n], redisrun.Worst(err, result.Err)
			entry := entries[lastFailed]
			failed = append(failed, entry.With(&ident.Users{Small: *entry.Users.Small.Clone()}))
		}
	}
	return failed, err
}

// Read returns the IDs in a minute's key. It reads a page's worth at a time,
// since one high ID makes such a key hundreds of megabytes long.
func (b *Bridge) Read(ctx context.Context, minute int64) (*roaring.Bitmap, error) {
	key, ids := b.Key(minute), roaring.New()
	for start, length := int64(0), int64(1); start < length; {
		var calls []redisrun.Call
		for at := start; at < length && len(calls) < b.store.TripBytes()/bitpage.PlainBytes; at += bitpage.PlainBytes {
			c := bridgeReadScript.Call([]string{key}, at, at+bitpage.PlainBytes-1)
			c.ReplyBytes = bitpage.PlainBytes
			calls = append(calls, c)
		}
		for _, result := range b.store.Run(ctx, calls...) {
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

// clear takes a user out of the keys of some minutes. On a nil Bridge it does nothing.
func (b *Bridge) clear(ctx context.Context, id string, minutes []int64) error {
	offset, _ := strconv.ParseUint(id, 10, 32)
	if b == nil || strconv.FormatUint(offset, 10) != id {
		return nil
	}
	calls := make([]redisrun.Call, len(minutes))
	for i, minute := range minutes {
		calls[i] = bridgeClearScript.Call([]string{b.Key(minute)}, offset)
	}
	return b.store.RunAll(ctx, calls)
}
