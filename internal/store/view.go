package store

import (
	"cmp"
	"context"
	"errors"
	"sort"
	"strconv"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/redisrun"
)

// maxProbes is the most bits of a plain page that are read one by one.
const maxProbes = 32

// View reads pages for one query. It is not safe for concurrent use.
type View struct {
	// Dictionary says which ordinals Read returns. Until it is set, none.
	Dictionary Dictionary

	store   *Store
	found   survey
	lostAt  int64
	checked [bitpage.Lanes]bool
}

// View reads the meta and the events' registry entries.
func (s *Store) View(ctx context.Context, events ...string) (*View, error) {
	found, err := s.wholeSurvey(ctx, events...)
	if err != nil {
		return nil, err
	}
	s.cache.sweep(s.config.Now())
	return &View{store: s, found: found, lostAt: found.time("lost_at")}, nil
}

// Pages returns the pages in which the event has had users during the buckets.
func (v *View) Pages(event string, buckets []calendar.Bucket) []bitpage.Page {
	var pages []bitpage.Page
	for page, span := range v.found.registry[event] {
		if len(buckets) > 0 && span.first <= buckets[len(buckets)-1].Date && buckets[0].Date <= span.last {
			pages = append(pages, page)
		}
	}
	return pages
}

// Knows reports whether the event is in the registry.
func (v *View) Knows(event string) bool { return len(v.found.registry[event]) > 0 }

// AppendRefs appends the event's page in those of the buckets where it can exist.
func (v *View) AppendRefs(refs []Ref, event string, page bitpage.Page, buckets []calendar.Bucket) []Ref {
	return appendRefs(refs, event, page, v.found.registry[event][page].among(buckets))
}

// among returns those of some ascending buckets that lie within the days.
func (d days) among(buckets []calendar.Bucket) []calendar.Bucket {
	first := sort.Search(len(buckets), func(i int) bool { return buckets[i].Date >= d.first })
	end := sort.Search(len(buckets), func(i int) bool { return buckets[i].Date > d.last })
	return buckets[first:max(first, end)]
}

func appendRefs(refs []Ref, event string, page bitpage.Page, buckets []calendar.Bucket) []Ref {
	for _, bucket := range buckets {
		refs = append(refs, Ref{event, page, bucket})
	}
	return refs
}

// Doubts is [Store.Doubts], with the evictions that other processes have seen. Call it after reading.
func (v *View) Doubts(ctx context.Context) Doubts {
	doubts := v.store.Doubts(ctx)
	doubts.EvictedAt = max(doubts.EvictedAt, v.found.time("evicted_at"))
	return doubts
}

// LostAt is the time before which history may be missing, or 0. Reading can move it.
func (v *View) LostAt() int64 { return v.lostAt }

// Content is the users of a page: the union of its bitmaps, which are shared
// and must not be changed.
type Content struct{ Packed, Plain *roaring.Bitmap }

// AppendTo appends the bitmaps that exist.
func (c Content) AppendTo(bitmaps []*roaring.Bitmap) []*roaring.Bitmap {
	for _, users := range [...]*roaring.Bitmap{c.Packed, c.Plain} {
		if users != nil {
			bitmaps = append(bitmaps, users)
		}
	}
	return bitmaps
}

// Read hands visit the content of each page in order, one round trip's worth at
// a time, and fails if any cannot be read. Where only has a page, its content
// is exact for those offsets alone. Visit must not read pages itself.
func (v *View) Read(ctx context.Context, refs []Ref, only bitpage.Pages, visit func([]Content) error) error {
	r := pageReading{View: v, refs: refs, sizes: make([]pageSize, len(refs)), probes: map[bitpage.Page]probe{}}
	for page, offsets := range only {
		if offsets.GetCardinality() <= maxProbes {
			r.probes[page] = probe{probeFor(offsets), offsets.Clone()}
		}
	}
	for len(r.refs) > 0 {
		if err := r.readTrip(ctx, visit); err != nil {
			return err
		}
	}
	return nil
}

// pageReading is what is left of one Read.
type pageReading struct {
	*View
	refs   []Ref
	sizes  []pageSize
	probes map[bitpage.Page]probe
}

type pageSize struct {
	bytes int // 0 until Redis has told
	// early is set for a page that came ahead of its turn, and so is in the cache unless that is full.
	early bool
}

type probe struct {
	want    string
	offsets *roaring.Bitmap
}

// readTrip visits the pages up to the first for which the trip had no room.
func (r *pageReading) readTrip(ctx context.Context, visit func([]Content) error) error {
	t := r.store.newTrip()
	var cached []cachedPage
	for i, ref := range r.refs {
		page := &fetching{at: ref.location(), bytes: r.sizes[i].bytes}
		known := r.store.cache.get(page.at)
		page.packed, page.want = known.packed, cmp.Or(r.probes[ref.Page].want, known.stamp)
		if r.sizes[i].early && known.bytes > 0 {
			page.bytes = 0
		}
		if !t.add(page) {
			break
		}
		known.expires = r.found.Expires(ref.Bucket)
		cached = append(cached, known)
	}
	release, err := r.store.reserve(ctx, t)
	if err != nil {
		return err
	}
	defer release()
	r.store.fetch(ctx, t, &r.Dictionary)

	contents, now := make([]Content, 0, len(t.pages)), r.store.config.Now()
	for i, page := range t.pages {
		ref := r.refs[i]
		if page.unread {
			r.sizes[i] = pageSize{bytes: page.bytes}
			continue
		}
		content, err := r.content(page, cached[i], r.probes[ref.Page].offsets)
		if page.damaged {
			_ = r.store.noteLoss(ctx, r.found.epoch, r.store.lossOf(ref.Bucket)) // or else the next query does
		} else if err == nil && !now.Before(cached[i].expires) {
			err = redisrun.Advise(redisrun.Stale, "the query took so long that the start of its window has expired: ask again", errors.New(page.at.name))
		}
		if err != nil {
			return err
		}
		r.checkLane(ctx, page.at.lane, page.epoch)
		if r.sizes[i].early = len(contents) < i; !r.sizes[i].early {
			contents = append(contents, r.Dictionary.mask(ref.Page, content))
		}
	}
	r.refs, r.sizes = r.refs[len(contents):], r.sizes[len(contents):]
	return visit(contents)
}

// reserve takes room for a trip among those of the other queries. Where there
// is none, a trip waits only for pages whose size it knows, so that a question
// with a small answer never queues behind large ones.
func (s *Store) reserve(ctx context.Context, t *trip) (release func(), err error) {
	const unreservedBytes = 32 << 10
	if release, reserved := s.TryReserve(t.sized + t.spare); reserved {
		return release, nil
	}
	if t.spare = min(t.spare, unreservedBytes); t.sized <= unreservedBytes {
		return func() {}, nil
	}
	return s.Reserve(ctx, t.sized)
}

func (v *View) content(page *fetching, cached cachedPage, probed *roaring.Bitmap) (Content, error) {
	if page.err != nil {
		return Content{}, page.err
	}
	fresh := cached
	fresh.packed = page.packed
	var plain *roaring.Bitmap
	switch {
	case probed != nil:
		plain = probeResult(probed, page.plain)
	case page.plainSame:
		plain = cached.plain
	case page.plain == "":
		fresh.plain, fresh.stamp = nil, ""
	default:
		var err error
		if plain, err = bitpage.DecodePlain(page.plain); err != nil {
			page.damaged = true
			return Content{}, v.store.BadKey(v.store.keys.plain(page.at), err)
		}
		fresh.plain, fresh.stamp = plain, page.stamp
	}
	if fresh != cached {
		v.store.cache.put(page.at, fresh)
	}
	return Content{Packed: page.packed.Users, Plain: plain}, nil
}

func (v *View) checkLane(ctx context.Context, lane bitpage.Lane, epoch string) {
	if !v.checked[lane] {
		v.checked[lane] = true
		// If the loss cannot be recorded, this reply warns all the same and the next one tries again.
		lostAt, _ := v.store.noteLane(ctx, v.found, lane, epoch)
		v.lostAt = max(v.lostAt, lostAt)
	}
}

func probeFor(offsets *roaring.Bitmap) string {
	probe := []byte{'?'}
	for offset := range roaring.Values(offsets) {
		probe = append(strconv.AppendUint(probe, uint64(offset), 10), ' ')
	}
	return string(probe)
}

func probeResult(offsets *roaring.Bitmap, bits string) *roaring.Bitmap {
	var found *roaring.Bitmap
	for i := range len(bits) {
		if bits[i] == '1' {
			if found == nil {
				found = roaring.New()
			}
			offset, _ := offsets.Select(uint32(i)) // there is one bit for each offset
			found.Add(offset)
		}
	}
	return found
}
