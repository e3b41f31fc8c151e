package store

import (
	"context"

	"github.com/rollcall/rollcall/internal/redisrun"
)

// Format is the version of what a namespace stores. Old keys outlive a release:
// docs/storage.md describes them, and golden tests pin them.
const Format = 2

// The values of the meta's format field that can be opened.
const (
	firstFormat   = "1"
	currentFormat = "2"
)

func isKnownFormat(format string) bool {
	return format == currentFormat || format == firstFormat
}

// migrate moves a namespace of format 1 to format 2. That takes one field, since the keys of format 1
// are valid in format 2. A user who may not write reads them by format 2 all the same, and tries only once.
func (s *Store) migrate(ctx context.Context, format string) error {
	if format != firstFormat || s.mayNotMigrate.Load() {
		return nil
	}
	err := s.Redis.RunOne(ctx, s.setMetaCall(formatField, firstFormat, currentFormat, 0))
	switch {
	case err == nil:
		s.Log.Info("migrated the namespace from storage format 1 to format 2")
	case redisrun.CauseOf(err) == redisrun.Denied:
		s.mayNotMigrate.Store(true)
		return nil
	}
	return err
}
