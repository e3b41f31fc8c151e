package read

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/redisrun"
	"github.com/rollcall/rollcall/internal/store"
)

// pageReading is the pages that a walk's cells still lack.
type pageReading struct {
	*walking
	refs  []store.Ref
	sizes []pageSize
}

type pageSize struct {
	bytes int // 0 until Redis has told
	// early is set for a page that came ahead of its turn, and so is in the cache unless that is full.
	early bool
}

// step is one page of a trip. Without an item, the cache has had its users.
type step struct {
	users bitpage.Parts
	sheet bitpage.Sheet // if it is shared, in place of users
	item  *item
	fetch *store.StoredPage
}

// readTrip hands the cells their pages up to the first for which the trip had no room.
func (r *pageReading) readTrip(ctx context.Context) error {
	t, steps := r.plan()
	defer func() {
		for _, s := range steps {
			if s.item != nil {
				r.reader.cache.abandon(s.item)
			}
		}
	}()
	if !t.IsEmpty() {
		release, err := r.reader.reserve(ctx, t)
		if err != nil {
			return err
		}
		defer release()
		r.reader.Fetch(ctx, t, &r.dictionary)
	}
	pages, now := make([]step, 0, len(steps)), r.reader.Now()
	for i, s := range steps {
		if s.item != nil && s.fetch.Unread {
			r.sizes[i] = pageSize{bytes: s.fetch.Size}
			continue
		} else if s.item != nil {
			var err error
			if s.users, err = r.finish(ctx, r.refs[i], s, now); err != nil {
				return err
			} else if r.refs[i].Shared {
				s.sheet = s.fetch.Sheet()
			}
		}
		if r.sizes[i].early = len(pages) < i; !r.sizes[i].early {
			pages = append(pages, s)
		}
	}
	r.refs, r.sizes = r.refs[len(pages):], r.sizes[len(pages):]
	return r.take(pages)
}

// plan takes the next pages from the cache or puts them into a trip, until that is full.
func (r *pageReading) plan() (t *store.Trip, steps []step) {
	t, steps = r.reader.NewTrip(), make([]step, 0, min(len(r.refs), store.PagesPerTrip))
	var served bitpage.Parts // one array for all
	for i, ref := range r.refs {
		var s step
		before, lookedInto := len(served), r.isLookedInto(ref)
		if served, s.item = r.reader.cache.openPage(served, ref, !lookedInto && !ref.Shared && !r.once, r.found.Policy.Calendar.Expires(ref.Bucket)); s.item == nil {
			steps = append(steps, step{users: served[before:]})
			continue
		}
		s.fetch = &store.StoredPage{Ref: ref, At: ref.Location(), Known: s.item.page, Size: r.sizes[i].bytes}
		if lookedInto {
			s.fetch.Want = store.WantOnly(r.only[ref.Page])
		}
		if r.sizes[i].early && s.item.content != (content{}) {
			s.fetch.Size = 0
		}
		if !t.Add(s.fetch) {
			r.reader.cache.abandon(s.item)
			break
		}
		steps = append(steps, s)
	}
	return t, steps
}

// reserve takes room for a trip among those of the other queries. Where there
// is none, a trip waits only for pages whose size it knows, so that a question
// with a small answer never queues behind large ones.
func (r *Reader) reserve(ctx context.Context, t *store.Trip) (release func(), err error) {
	const unreservedBytes = 32 << 10
	if release, reserved := r.Redis.TryReserve(t.SizedBytes + t.UnsizedBytes); reserved {
		return release, nil
	}
	if t.UnsizedBytes = min(t.UnsizedBytes, unreservedBytes); t.SizedBytes <= unreservedBytes {
		return func() {}, nil
	}
	return r.Redis.Reserve(ctx, t.SizedBytes)
}

// finish returns the users of a page that Redis has answered for.
func (r *pageReading) finish(ctx context.Context, ref store.Ref, s step, now time.Time) (bitpage.Parts, error) {
	err := s.fetch.Err
	switch {
	case s.fetch.Damaged:
		_ = r.reader.NoteLoss(ctx, r.found.Meta.Epoch, r.reader.LossOf(ref.Bucket)) // or else the next query does
	case err != nil:
	case !now.Before(s.item.expires):
		err = redisrun.Advise(redisrun.Stale, "the query took so long that the start of its window has expired: ask again", errors.New(s.fetch.At.Name))
	case s.fetch.Lane.Folded < s.item.folded:
		err = redisrun.Fail(redisrun.Stale, errors.New("a failover has undone a fold"))
	case s.fetch.Lane.KeepRevision > r.found.Policy.KeepRevision: // the page may have been discarded
		err = r.reader.CheckKeepPolicy(ctx, &r.found, ref.Page.Lane, s.fetch.Lane.KeepRevision)
	}
	if err != nil {
		return nil, err
	}
	r.checkLane(ctx, ref.Page.Lane, s.fetch.Lane.Epoch)
	r.reader.cache.noteRead(ref.Page.Lane, s.fetch.Lane)
	lane, head := &r.lanes[ref.Page.Lane], s.fetch.Lane.Head
	if !slices.Contains(lane.heads, head) {
		lane.heads = append(lane.heads, head)
	}
	var read content
	if !ref.Shared {
		read.page = s.fetch.Copy()
	}
	return r.reader.cache.fill(nil, s.item, read, head), nil
}
