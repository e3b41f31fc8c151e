package store

import (
	"context"
	_ "embed"
	"strconv"
	"time"

	"github.com/rollcall/rollcall/internal/redisrun"
)

// runForMeta makes a call that returns the meta.
func (s *Store) runForMeta(ctx context.Context, call redisrun.Call) (Meta, error) {
	var hash map[string]string
	err := s.Redis.RunOne(ctx, call, &hash)
	return parseMeta(hash), err
}

var (
	//go:embed lua/set_meta.lua
	setMetaLua string

	setMetaScript = NewScript(setMetaLua)
)

// setMetaCall sets a field of the meta if it still has the value that was seen, and records a loss unless lostAt is 0.
func (s *Store) setMetaCall(field, seen, value string, lostAt int64) redisrun.Call {
	return setMetaScript.Call([]string{s.Keys.Meta()}, field, seen, value, lostAt)
}

// runForMetadata is runForMeta, and puts the meta into found.
func (s *Store) runForMetadata(ctx context.Context, call redisrun.Call, found *Metadata) error {
	meta, err := s.runForMeta(ctx, call)
	if err == nil {
		found.Meta = meta
		found.RegistryEra = meta.registryEra
	}
	return err
}

// setMeta sets a field of the meta, unless it has changed since it was seen.
func (s *Store) setMeta(ctx context.Context, seen *Meta, field, value string) error {
	return s.Redis.RunOne(ctx, s.setMetaCall(field, seen.stored[field], value, 0))
}

// SetOrigin gives the namespace the origin and the age of another, whose backups then count as its own.
func (s *Store) SetOrigin(ctx context.Context, seen *Meta, origin string, created int64) error {
	if err := s.setMeta(ctx, seen, createdField, strconv.FormatInt(created, 10)); err != nil {
		return err
	}
	return s.setMeta(ctx, seen, originField, origin)
}

// SetReclaimedFor sets [Meta.ReclaimedFor], unless it has changed since it was seen.
func (s *Store) SetReclaimedFor(ctx context.Context, seen *Meta, state string) error {
	return s.setMeta(ctx, seen, reclaimedForField, state)
}

// SetReclaimWeek sets [Meta.ReclaimWeek], unless it has changed since it was seen.
func (s *Store) SetReclaimWeek(ctx context.Context, seen *Meta, began time.Time) error {
	return s.setMeta(ctx, seen, reclaimWeekField, strconv.FormatInt(began.Unix(), 10))
}
