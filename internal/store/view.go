package store

import (
	"context"
	"slices"
	"strconv"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/rollcall/rollcall/internal/calendar"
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
	checked [Lanes]bool
}

// View reads the meta and the events' registry entries.
func (s *Store) View(ctx context.Context, events ...string) (*View, error) {
	found, err := s.survey(ctx, false, events...)
	if err != nil {
		return nil, err
	}
	s.cache.sweep(s.config.Now())
	return &View{store: s, found: found, lostAt: found.lostAt()}, nil
}

// Pages returns the pages in which the event has had users during the buckets.
func (v *View) Pages(event string, buckets []calendar.Bucket) []Page {
	var pages []Page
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
func (v *View) AppendRefs(refs []Ref, event string, page Page, buckets []calendar.Bucket) []Ref {
	span := v.found.registry[event][page]
	for _, bucket := range buckets {
		if span.holds(bucket.Date) {
			refs = append(refs, Ref{event, page, bucket})
		}
	}
	return refs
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

// Read returns the content of each page, or an error if any cannot be read.
// Where only has a page, its content is exact for those offsets alone.
func (v *View) Read(ctx context.Context, refs []Ref, only Pages) ([]Content, error) {
	probes := map[Page]string{}
	for page, offsets := range only {
		if offsets.GetCardinality() <= maxProbes {
			probes[page] = probeFor(offsets)
		}
	}
	contents := make([]Content, 0, len(refs))
	for some := range slices.Chunk(refs, PagesPerTrip) {
		cached, pages := make([]cachedPage, len(some)), make([]*fetching, len(some))
		for i, ref := range some {
			at := ref.location()
			cached[i] = v.store.cache.get(at)
			cached[i].expires = v.found.Expires(ref.Bucket)
			pages[i] = &fetching{at: at, packed: cached[i].packed, want: cached[i].stamp}
			if probe, few := probes[ref.Page]; few {
				pages[i].want = probe
			}
		}
		v.store.fetch(ctx, pages, &v.Dictionary)
		for i, page := range pages {
			if page.err != nil {
				return nil, page.err
			}
			v.checkLane(ctx, page.at.lane, page.epoch)
			var probed *roaring.Bitmap
			if _, few := probes[some[i].Page]; few {
				probed = only[some[i].Page]
			}
			content, err := v.content(page, cached[i], probed)
			if err != nil {
				return nil, err
			}
			contents = append(contents, v.Dictionary.mask(some[i].Page, content))
		}
	}
	return contents, nil
}

func (v *View) content(page *fetching, cached cachedPage, probed *roaring.Bitmap) (Content, error) {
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
		if plain, err = decodePlain(page.plain); err != nil {
			return Content{}, badKey(v.store.keys.plain(page.at), err)
		}
		fresh.plain, fresh.stamp = plain, page.stamp
	}
	if fresh != cached {
		v.store.cache.put(page.at, fresh)
	}
	return Content{Packed: page.packed.users, Plain: plain}, nil
}

func (v *View) checkLane(ctx context.Context, lane Lane, epoch string) {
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
