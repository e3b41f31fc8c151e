package read

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/RoaringBitmap/roaring/v2"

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
	fetch *store.Fetch
	bits  *roaring.Bitmap // those that were wanted, if not all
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
	if len(t.Pages) > 0 {
		release, err := r.reader.reserve(ctx, t)
		if err != nil {
			return err
		}
		defer release()
		store.FetchTrip(ctx, r.reader.Store, t, &r.dictionary)
	}
	pages, now := make([]step, 0, len(steps)), r.reader.Now()
	for i, s := range steps {
		if s.item != nil && s.fetch.Unread {
			r.sizes[i] = pageSize{bytes: s.fetch.Bytes}
			continue
		} else if s.item != nil {
			var err error
			if s.users, err = r.finish(ctx, r.refs[i], s, now); err != nil {
				return err
			} else if r.refs[i].Shared {
				s.sheet = s.fetch.Sheet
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
	t, steps = &store.Trip{Room: r.reader.Redis.TripBytes()}, make([]step, 0, min(len(r.refs), store.PagesPerTrip))
	var served bitpage.Parts // one array for all
	for i, ref := range r.refs {
		var s step
		before, lookedInto := len(served), r.isLookedInto(ref)
		if served, s.item = r.reader.cache.openPage(served, ref, !lookedInto && !ref.Shared && !r.once, r.found.Expires(ref.Bucket)); s.item == nil {
			steps = append(steps, step{users: served[before:]})
			continue
		}
		s.fetch = &store.Fetch{At: ref.Location(), Want: s.item.stamp, Header: s.item.header, Bytes: r.sizes[i].bytes}
		if lookedInto {
			s.bits = r.only[ref.Page].Clone() // a visit may change them
			s.fetch.Want = store.WantBits(s.fetch.At, s.bits, false)
		} else if ref.Sheet {
			s.fetch.Want = store.WholeSheet
		}
		if r.sizes[i].early && s.item.content != (content{}) {
			s.fetch.Bytes = 0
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
	if release, reserved := r.Redis.TryReserve(t.Sized + t.Unsized); reserved {
		return release, nil
	}
	if t.Unsized = min(t.Unsized, unreservedBytes); t.Sized <= unreservedBytes {
		return func() {}, nil
	}
	return r.Redis.Reserve(ctx, t.Sized)
}

// finish returns the users of a page that Redis has answered for.
func (r *pageReading) finish(ctx context.Context, ref store.Ref, s step, now time.Time) (bitpage.Parts, error) {
	read, err := r.contentOf(ref, s)
	switch {
	case s.fetch.Damaged:
		_ = r.reader.NoteLoss(ctx, r.found.Epoch, r.reader.LossOf(ref.Bucket)) // or else the next query does
	case err != nil:
	case !now.Before(s.item.expires):
		err = redisrun.Advise(redisrun.Stale, "the query took so long that the start of its window has expired: ask again", errors.New(s.fetch.At.Name))
	case s.fetch.Lane.Folded < s.item.folded:
		err = redisrun.Fail(redisrun.Stale, errors.New("a failover has undone a fold"))
	case s.fetch.Lane.KeepRevision > r.found.KeepRevision: // the page may have been discarded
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
	return r.reader.cache.fill(nil, s.item, read, head), nil
}

func (r *pageReading) contentOf(ref store.Ref, s step) (read content, err error) {
	page, read := s.fetch, s.item.content
	switch {
	case page.Err != nil:
		return read, page.Err
	case page.SameValue, ref.Shared:
	case !ref.Sheet:
		read.header, read.users = page.Packed.Header, page.Packed.Users
	default:
		read.header, read.users = page.Sheet.Header, nil
		if users := page.Sheet.Users(ref.Event); users != "" {
			read.users = users.Bitmap()
		}
	}
	switch {
	case page.SamePlain:
	case page.Plain == "":
		read.plain, read.stamp = nil, ""
	case s.bits != nil:
		read.plain = roaring.New()
		for i, offset := range s.bits.ToArray() {
			if page.Plain[i] == '1' {
				read.plain.Add(offset)
			}
		}
	default:
		if read.plain, err = bitpage.DecodePlain(page.Plain); err != nil {
			page.Damaged = true
			return read, r.reader.Redis.BadKey(r.reader.Keys.Plain(page.At), err)
		}
		read.stamp = page.Lane.Stamp
	}
	return read, nil
}
