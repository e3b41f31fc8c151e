package store

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"time"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/itchyny/timefmt-go"

	"github.com/rollcall/rollcall/internal/buffer"
	"github.com/rollcall/rollcall/internal/fault"
	"github.com/rollcall/rollcall/internal/ident"
)

var (
	bridgeWriteScript = loadScript("bridge_write")
	bridgeClearScript = loadScript("bridge_clear")
	bridgeReadScript  = loadScript("bridge_read")
)

const (
	// BridgeKeep is the TTL of the hand-written scheme.
	BridgeKeep = 2 * time.Hour
	// DefaultBridgeFormat is how that scheme most often spells a minute.
	DefaultBridgeFormat = "%Y-%m-%dT%H:%M:%S"

	bitfieldRun        = 999
	bridgeCallsPerTrip = 128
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
func (b *Bridge) Minutes() []int64 {
	var minutes []int64
	now := b.store.config.Now()
	for minute := now.Add(-BridgeKeep).Truncate(time.Minute); !minute.After(now); minute = minute.Add(time.Minute) {
		minutes = append(minutes, minute.Unix())
	}
	return minutes
}

// Mirror copies the entries' small IDs of the default event into the keys, and
// returns the marks that it could not copy.
func (b *Bridge) Mirror(ctx context.Context, entries []buffer.Entry) (failed []buffer.Entry, err error) {
	var calls []call
	var owners []int
	for i, entry := range entries {
		ttl := time.Unix(entry.Minute, 0).Add(time.Minute + BridgeKeep).Sub(b.store.config.Now())
		if entry.Event != ident.DefaultEvent || ttl < time.Second {
			continue
		}
		ids := entry.Users.Small.ToArray()
		slices.Reverse(ids) // the highest first, so that the string is sized once
		for run := range slices.Chunk(ids, bitfieldRun) {
			args := appendOffsets([]any{int(min(ttl, BridgeKeep).Seconds())}, run)
			calls, owners = append(calls, call{bridgeWriteScript, []string{b.Key(entry.Minute)}, args}), append(owners, i)
		}
	}
	var results []result
	for trip := range slices.Chunk(calls, bridgeCallsPerTrip) {
		if len(results) > 0 && results[len(results)-1].err != nil {
			results = append(results, slices.Repeat(results[len(results)-1:], len(trip))...)
		} else {
			results = append(results, b.store.run(ctx, trip...)...)
		}
	}
	lastFailed := -1
	for n, result := range results {
		if len(result.reply) > 0 {
			result.err = badKey(calls[n].keys[0], errors.New(result.text(0)))
		}
		if result.err != nil && owners[n] != lastFailed {
			lastFailed, err = owners[n], weightier(err, result.err)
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
		var calls []call
		for at := start; at < length && len(calls) < bridgeCallsPerTrip; at += pageBytes {
			calls = append(calls, call{bridgeReadScript, []string{key}, []any{at, at + pageBytes - 1}})
		}
		for _, result := range b.store.run(ctx, calls...) {
			if result.err != nil {
				return nil, result.err
			}
			if len(result.reply) == 1 {
				return nil, badKey(key, errors.New(result.text(0)))
			}
			offsets, err := decodePlain(result.text(1))
			if err != nil {
				return nil, badKey(key, err)
			}
			ids.Or(roaring.AddOffset(offsets, uint32(start*8)))
			start, length = start+pageBytes, result.int(0)
		}
	}
	return ids, nil
}

// clear takes a user out of every key. On a nil Bridge it does nothing.
func (b *Bridge) clear(ctx context.Context, id string) error {
	offset, _ := strconv.ParseUint(id, 10, 32)
	if b == nil || strconv.FormatUint(offset, 10) != id {
		return nil
	}
	minutes := b.Minutes()
	// One more at each end, for a key about to expire and a writer whose clock is ahead.
	minutes = append(minutes, minutes[0]-60, minutes[len(minutes)-1]+60)
	calls := make([]call, len(minutes))
	for i, minute := range minutes {
		calls[i] = call{bridgeClearScript, []string{b.Key(minute)}, []any{offset}}
	}
	var err error
	for _, result := range b.store.run(ctx, calls...) {
		err = weightier(err, result.err)
	}
	return err
}
