package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/rollcall/rollcall/internal/fault"
	"github.com/rollcall/rollcall/internal/ident"
	"github.com/rollcall/rollcall/internal/redisrun"
)

// Format is a version of what a namespace stores. Old keys outlive a release:
// docs/storage.md describes them, and golden tests pin them.
type Format int

// Format 2 adds the journal and sheets to format 1.
const (
	Format1 Format = iota + 1
	Format2
)

func (f Format) String() string { return strconv.Itoa(int(f)) }

// KnownFormat is the namespace's format as of the latest survey, or 0 before the first.
func (s *Store) KnownFormat() Format {
	if known := s.known.Load(); known != nil {
		return known.Format
	}
	return 0
}

// NeedFormat2 refuses what format 1 cannot do, such as "dropping an event".
func (s *Survey) NeedFormat2(what string) error {
	if s.Format >= Format2 {
		return nil
	}
	return upgradeNeeded(what)
}

// CheckStorable refuses a wide name or pattern if the namespace is known to be in
// format 1, which the first release may share. It does no I/O.
func (s *Store) CheckStorable(selector string) error {
	if s.KnownFormat() != Format1 || !ident.IsWide(selector) {
		return nil
	}
	return upgradeNeeded(fmt.Sprintf("event %q, whose name has more than A-Z a-z 0-9 _ . : and -,", selector))
}

func upgradeNeeded(what string) error {
	return fault.New(fault.ErrUpgradeNeeded, "%s needs storage format 2, and the namespace is in format 1: "+
		"once every process runs this release, run `rollcall upgrade` or call Upgrade", what)
}

// SetFormat2 changes the meta if it has format 1.
func (s *Store) SetFormat2(ctx context.Context) error {
	return s.RunOne(ctx, s.NoteLaneCall("format", Format1.String(), Format2.String(), 0))
}

// CheckFormat fails with redisrun.Stale if a lane is in format 2 but the survey
// was not. It puts the meta right, in case a failover has taken the upgrade back.
func (s *Store) CheckFormat(ctx context.Context, found *Survey, laneFormat Format) error {
	if laneFormat <= found.Format {
		return nil
	}
	return cmp.Or(s.SetFormat2(ctx), redisrun.Fail(redisrun.Stale, errors.New("the namespace has been upgraded")))
}
