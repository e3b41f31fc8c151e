package reader

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/redisrun"
	"github.com/rollcall/rollcall/internal/store"
)

// maxProbes is the most bits of a plain page that are read one by one.
const maxProbes = 32

// read hands visit the users of each page in order, one round trip's worth at a time.
func (v *View) read(ctx context.Context, refs []store.Ref, only bitpage.Pages, visit func([]bitpage.Parts) error) error {
	r := pageReading{View: v, refs: refs, sizes: make([]pageSize, len(refs)), probes: map[bitpage.Page]probe{}}
	for page, offsets := range only {
		if offsets.GetCardinality() <= maxProbes {
			r.probes[page] = probe{ProbeFor(offsets), offsets.Clone()}
		}
	}
	for len(r.refs) > 0 {
		if err := r.readTrip(ctx, visit); err != nil {
			return err
		}
	}
	return nil
}

// pageReading is what is left of one read.
type pageReading struct {
	*View
	refs   []store.Ref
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
func (r *pageReading) readTrip(ctx context.Context, visit func([]bitpage.Parts) error) error {
	t := &trip{room: r.reader.TripBytes()}
	var cached []cachedPage
	for i, ref := range r.refs {
		page := &Fetch{At: ref.Location(), bytes: r.sizes[i].bytes}
		known := r.reader.cache.get(page.At)
		page.Packed, page.Want = known.packed, cmp.Or(r.probes[ref.Page].want, known.stamp)
		if r.sizes[i].early && known.bytes > 0 {
			page.bytes = 0
		}
		if !t.add(page) {
			break
		}
		known.expires = r.found.Expires(ref.Bucket)
		cached = append(cached, known)
	}
	release, err := r.reader.reserve(ctx, t)
	if err != nil {
		return err
	}
	defer release()
	fetch(ctx, r.reader.Store, t, &r.dictionary)

	contents, now := make([]bitpage.Parts, 0, len(t.pages)), r.reader.Now()
	for i, page := range t.pages {
		ref := r.refs[i]
		if page.Unread {
			r.sizes[i] = pageSize{bytes: page.bytes}
			continue
		}
		content, err := r.content(page, cached[i], r.probes[ref.Page].offsets)
		if page.Damaged {
			_ = r.reader.NoteLoss(ctx, r.found.Epoch, r.reader.LossOf(ref.Bucket)) // or else the next query does
		} else if err == nil && !now.Before(cached[i].expires) {
			err = redisrun.Advise(redisrun.Stale, "the query took so long that the start of its window has expired: ask again", errors.New(page.At.Name))
		}
		if err != nil {
			return err
		}
		r.checkLane(ctx, page.At.Lane, page.epoch)
		if r.sizes[i].early = len(contents) < i; !r.sizes[i].early {
			for n, users := range content {
				content[n] = r.dictionary.Mask(ref.Page, users)
			}
			contents = append(contents, content)
		}
	}
	r.refs, r.sizes = r.refs[len(contents):], r.sizes[len(contents):]
	return visit(contents)
}

// reserve takes room for a trip among those of the other queries. Where there
// is none, a trip waits only for pages whose size it knows, so that a question
// with a small answer never queues behind large ones.
func (r *Reader) reserve(ctx context.Context, t *trip) (release func(), err error) {
	const unreservedBytes = 32 << 10
	if release, reserved := r.TryReserve(t.sized + t.unsized); reserved {
		return release, nil
	}
	if t.unsized = min(t.unsized, unreservedBytes); t.sized <= unreservedBytes {
		return func() {}, nil
	}
	return r.Reserve(ctx, t.sized)
}

func (v *View) content(page *Fetch, cached cachedPage, probed *roaring.Bitmap) (bitpage.Parts, error) {
	if page.Err != nil {
		return nil, page.Err
	}
	fresh := cached
	fresh.packed = page.Packed
	var plain *roaring.Bitmap
	switch {
	case probed != nil:
		plain = probeResult(probed, page.Plain)
	case page.plainSame:
		plain = cached.plain
	case page.Plain == "":
		fresh.plain, fresh.stamp = nil, ""
	default:
		var err error
		if plain, err = bitpage.DecodePlain(page.Plain); err != nil {
			page.Damaged = true
			return nil, v.reader.BadKey(v.reader.Keys.Plain(page.At), err)
		}
		fresh.plain, fresh.stamp = plain, page.stamp
	}
	if fresh != cached {
		v.reader.cache.put(page.At, fresh)
	}
	return slices.DeleteFunc(bitpage.Parts{page.Packed.Users, plain}, func(users *roaring.Bitmap) bool { return users == nil }), nil
}

// ProbeFor is what to want of a plain key for some of its bits alone.
func ProbeFor(offsets *roaring.Bitmap) string {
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
