package query

import (
	"context"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/store"
	"github.com/rollcall/rollcall/internal/store/read"
)

// This file is for a question whose answer goes back into Redis, for other processes to go by.

// NewStored returns an engine that has no buffer, and so serves only [Attempt.ReadStored]. It shares the reader's cache.
func NewStored(r *read.Reader) *Engine { return New(r, nil, nil, r.Store.Now) }

// ReadStored is [Attempt.Read] for any buckets of one event or pattern, without the pending marks. Each of its users
// therefore has a place that all processes agree on. It fails as stale unless the ordinals of the earlier
// dictionaries still mean the same.
func (a *Attempt) ReadStored(ctx context.Context, selector string, earlier ...store.Dictionary) (*Reading, error) {
	e := a.engine
	a.reading = Reading{attempt: a, engine: e, oldest: nothingRead, expiredTier: calendar.Day, selectors: []string{selector}}
	r := &a.reading
	var err error
	r.stored, err = e.reader.Begin(ctx, bitpage.AllLanes, selector)
	if err != nil {
		return nil, err
	}
	if err := a.checkCalendar(ctx); err != nil {
		return nil, err
	}
	if err := a.reserveMemory(ctx, baseBytes+idsAtOnce*idBytes); err != nil {
		return nil, err
	}
	return r, r.readDictionary(ctx, nil, Scope{pinned: earlier})
}

// Versions returns those of the dictionary that the reading's ordinals come from.
func (r *Reading) Versions() store.LatestVersions { return r.dictionary.LatestVersions() }

// EachUser calls visit with the place and the ID of some of the reading's users, in the order of a listing,
// and stops after so many. It passes over those who have been erased meanwhile.
func (r *Reading) EachUser(ctx context.Context, users bitpage.Pages, most int, visit func(bitpage.Bit, string)) error {
	if most <= 0 {
		return nil
	}
	directory := r.directory()
	for user, err := range directory.users(ctx, users, min(most, idsAtOnce)) {
		if err != nil {
			return err
		}
		visit(user.bit, user.id)
		most--
		if most == 0 {
			break
		}
	}
	return nil
}
