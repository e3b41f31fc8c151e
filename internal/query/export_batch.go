package query

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/fault"
	"github.com/rollcall/rollcall/internal/ident"
	"github.com/rollcall/rollcall/internal/store/read"
)

// A batch ends once it is past any of these, and so takes seconds and megabytes however long the export is.
var (
	batchSteps = 512
	batchKeys  = 32 << 10
	batchBytes = int64(16 << 20)
)

const pieceBytes = 96 // apart from the event's name and the users

var errBatchFull = errors.New("the batch is full")

// place is where an event's users of one step come in an export. The empty event is before all others.
type place struct {
	start int64
	event string
}

func (p place) compare(other place) int {
	if p.start != other.start {
		return cmp.Compare(p.start, other.start)
	}
	return strings.Compare(p.event, other.event)
}

// piece is some users of a place in one page, in either form.
type piece struct {
	place
	page bitpage.Page
	few  bitpage.Offsets
	many *roaring.Bitmap
}

func (p piece) compare(other piece) int {
	if order := p.place.compare(other.place); order != 0 {
		return order
	}
	return p.page.Compare(other.page)
}

// batch is an export's users from one place up to another, from one look at the buffer and at Redis.
type batch struct {
	*reading
	from, until place
	pieces      []piece
	coverage    Coverage
}

func (x *export) readBatch(ctx context.Context, m moment, from place) (*batch, error) {
	var steps []source
	for cover := range m.ExportSteps(calendar.Span{Start: from.start, End: x.span.End}, x.step) {
		if steps = append(steps, source{Event: x.selector, Cover: cover}); len(steps) == batchSteps {
			break
		}
	}
	if oldest := steps[0].Buckets[0]; oldest.Start < m.Oldest(oldest.Tier, m.now).Start {
		return nil, fault.New(fault.ErrTooOld, "the %s from %s expired meanwhile; start later, or use a coarser step", oldest.Tier, m.Time(oldest.Start).Format(time.RFC3339))
	}
	r, err := x.read(ctx, m, steps, scope{ids: x.ids, bytes: batchBytes})
	if err != nil {
		return nil, err
	}
	b := &batch{reading: r, from: from}
	if b.coverage, err = r.coverage(ctx, x.span, b.takeStored(ctx, b.plan(steps))); err != nil {
		return nil, err
	}
	b.takePending(steps)
	return b, nil
}

// plan returns, step by step, a pattern for its sheets and then its events that have keys of their own.
func (b *batch) plan(steps []source) (sources []source) {
	keys := 0
	for _, step := range steps {
		if keys >= batchKeys {
			break
		}
		b.until, sources = place{start: step.End}, append(sources, step)
		if !ident.IsPattern(step.Event) {
			keys += b.keysOf(step)
			continue
		}
		keys += bitpage.Slots * b.keysOf(step)
		for _, event := range b.view.Owners(step) {
			if own := (source{Event: event, Cover: step.Cover}); b.from.compare(place{step.Start, event}) <= 0 {
				sources, keys = append(sources, own), keys+max(1, b.keysOf(own))
			}
		}
	}
	return sources
}

// keysOf estimates how many keys an event takes, or one slot of a pattern's sheets.
func (b *batch) keysOf(s source) int {
	pages := slices.DeleteFunc(b.view.Pages(s.Event, s.Buckets), func(page bitpage.Page) bool { return b.only != nil && b.only[page] == nil })
	return len(pages) * len(s.Buckets)
}

// takeStored ends the batch early if it grows too large. Within a step, only what is
// outside sheets counts for that, since the next batch has to read the step's sheets again.
func (b *batch) takeStored(ctx context.Context, sources []source) error {
	var bytes, ownBytes int64
	current := 0
	enter := func(source int) error {
		s := sources[source]
		isNewStep := s.Start != sources[current].Start
		switch {
		case isNewStep && bytes >= batchBytes:
			b.until = place{start: s.Start}
		case source != current && ownBytes >= batchBytes:
			b.until = place{s.Start, s.Event}
		default:
			current = source
			return nil
		}
		return errBatchFull
	}
	plan := read.Plan{Sources: sources, Order: read.SourceBySource, Only: b.only, SkipCache: true}
	plan.Visit = func(page bitpage.Page, source int, parts bitpage.Parts) error {
		if err := enter(source); err != nil || len(parts) == 0 {
			return err
		}
		added := b.add(piece{place: place{sources[source].Start, sources[source].Event}, page: page, many: bitpage.Union(parts)})
		bytes, ownBytes = bytes+added, ownBytes+added
		return nil
	}
	plan.VisitEvent = func(page bitpage.Page, source int, event string, users bitpage.Offsets) error {
		err := enter(source)
		if err == nil {
			bytes += b.add(piece{place: place{sources[source].Start, event}, page: page, few: users})
		}
		return err
	}
	err := b.view.Read(ctx, plan)
	if errors.Is(err, errBatchFull) {
		return nil
	}
	return err
}

func (b *batch) takePending(steps []source) {
	for event, pages := range b.local {
		if ident.IsPattern(event) {
			continue
		}
		for page, parts := range pages {
			for _, part := range parts {
				next, _ := slices.BinarySearchFunc(steps, part.minute+1, func(s source, after int64) int { return cmp.Compare(s.Start, after) })
				b.add(piece{place: place{steps[next-1].Start, event}, page: page, many: part.offsets})
			}
		}
	}
}

// add keeps the users that matter, and returns their bytes.
func (b *batch) add(p piece) int64 {
	switch only := b.only[p.page]; {
	case b.only == nil:
	case only == nil:
		return 0
	case p.many != nil:
		p.many = roaring.And(p.many, only)
	default:
		p.few = p.few.Among(only)
	}
	bytes := int64(pieceBytes + len(p.event) + len(p.few))
	if p.many != nil && !p.many.IsEmpty() {
		bytes += ident.BitmapHeapBytes(p.many)
	} else if p.few == "" {
		return 0
	}
	b.pieces = append(b.pieces, p)
	return bytes
}

// rows yields each user of each place once, in the order of a listing.
func (b *batch) rows() iter.Seq[row] {
	return func(yield func(row) bool) {
		pieces := slices.DeleteFunc(b.pieces, func(p piece) bool { return p.place.compare(b.from) < 0 || p.place.compare(b.until) >= 0 })
		slices.SortFunc(pieces, piece.compare)
		for len(pieces) > 0 {
			same := 1
			for same < len(pieces) && pieces[same].compare(pieces[0]) == 0 {
				same++
			}
			for offset := range offsetsOf(pieces[:same]) {
				if !yield(row{&pieces[0].place, bitpage.Bit{Page: pieces[0].page, Offset: offset}}) {
					return
				}
			}
			pieces = pieces[same:]
		}
	}
}

// offsetsOf yields the union of pieces of one page. Most are alone and have a few users, which need no bitmap.
func offsetsOf(pieces []piece) iter.Seq[uint32] {
	if few := pieces[0].few; len(pieces) == 1 && few != "" {
		return func(yield func(uint32) bool) {
			for i := range few.Len() {
				if !yield(few.At(i)) {
					return
				}
			}
		}
	}
	parts := make(bitpage.Parts, len(pieces))
	for i, p := range pieces {
		if parts[i] = p.many; p.many == nil {
			parts[i] = p.few.Bitmap()
		}
	}
	return roaring.Values(bitpage.Union(parts))
}
