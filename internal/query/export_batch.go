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

// exportKey is where an event's users of one step come in an export. The empty event is before all others.
type exportKey struct {
	start int64
	event string
}

func (p exportKey) compare(other exportKey) int {
	if p.start != other.start {
		return cmp.Compare(p.start, other.start)
	}
	return strings.Compare(p.event, other.event)
}

// exportUsers is some users of a place in one page, in either form.
type exportUsers struct {
	exportKey
	page bitpage.Page
	few  bitpage.Offsets
	many *roaring.Bitmap
}

func (p exportUsers) compare(other exportUsers) int {
	if order := p.exportKey.compare(other.exportKey); order != 0 {
		return order
	}
	return p.page.Compare(other.page)
}

// exportBatch is an export's users from one place up to another, from one look at the buffer and at Redis.
type exportBatch struct {
	*Reading
	from, until exportKey
	pieces      []exportUsers
	coverage    Coverage
}

func (x *exporter) readBatch(ctx context.Context, m Attempt, from exportKey) (*exportBatch, error) {
	var steps []source
	for cover := range m.ExportSteps(calendar.Span{Start: from.start, End: x.span.End}, x.step) {
		if steps = append(steps, source{Event: x.selector, Cover: cover}); len(steps) == batchSteps {
			break
		}
	}
	if oldest := steps[0].Buckets[0]; oldest.Start < m.Oldest(oldest.Tier, m.now).Start {
		return nil, fault.New(fault.ErrTooOld, "the %s from %s expired meanwhile; start later, or use a coarser step", oldest.Tier, m.Time(oldest.Start).Format(time.RFC3339))
	}
	r, err := x.read(ctx, m, steps, Scope{ids: x.ids, bytes: batchBytes})
	if err != nil {
		return nil, err
	}
	b := &exportBatch{Reading: r, from: from}
	if b.coverage, err = r.coverage(ctx, x.span, b.takeStored(ctx, b.plan(steps))); err != nil {
		return nil, err
	}
	b.takePending(steps)
	return b, nil
}

// plan returns, step by step, a pattern for its sheets and then its events that have keys of their own.
func (b *exportBatch) plan(steps []source) (sources []source) {
	keys := 0
	for _, step := range steps {
		if keys >= batchKeys {
			break
		}
		b.until, sources = exportKey{start: step.End}, append(sources, step)
		if !ident.IsPattern(step.Event) {
			keys += b.keysOf(step)
			continue
		}
		keys += bitpage.Slots * b.keysOf(step)
		for _, event := range b.view.Owners(step) {
			if own := (source{Event: event, Cover: step.Cover}); b.from.compare(exportKey{step.Start, event}) <= 0 {
				sources, keys = append(sources, own), keys+max(1, b.keysOf(own))
			}
		}
	}
	return sources
}

// keysOf estimates how many keys an event takes, or one slot of a pattern's sheets.
func (b *exportBatch) keysOf(s source) int {
	pages := slices.DeleteFunc(b.view.Pages(s.Event, s.Buckets), func(page bitpage.Page) bool { return b.only != nil && b.only[page] == nil })
	return len(pages) * len(s.Buckets)
}

// takeStored ends the batch early if it grows too large. Within a step, only what is
// outside sheets counts for that, since the next batch has to read the step's sheets again.
func (b *exportBatch) takeStored(ctx context.Context, sources []source) error {
	var bytes, ownBytes int64
	current := 0
	enter := func(source int) error {
		s := sources[source]
		isNewStep := s.Start != sources[current].Start
		switch {
		case isNewStep && bytes >= batchBytes:
			b.until = exportKey{start: s.Start}
		case source != current && ownBytes >= batchBytes:
			b.until = exportKey{s.Start, s.Event}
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
		added := b.add(exportUsers{exportKey: exportKey{sources[source].Start, sources[source].Event}, page: page, many: bitpage.Union(parts)})
		bytes, ownBytes = bytes+added, ownBytes+added
		return nil
	}
	plan.VisitEvent = func(page bitpage.Page, source int, event string, users bitpage.Offsets) error {
		err := enter(source)
		if err == nil {
			bytes += b.add(exportUsers{exportKey: exportKey{sources[source].Start, event}, page: page, few: users})
		}
		return err
	}
	err := b.view.Read(ctx, plan)
	if errors.Is(err, errBatchFull) {
		return nil
	}
	return err
}

func (b *exportBatch) takePending(steps []source) {
	for event, pages := range b.local {
		if ident.IsPattern(event) {
			continue
		}
		for page, parts := range pages {
			for _, part := range parts {
				next, _ := slices.BinarySearchFunc(steps, part.minute+1, func(s source, after int64) int { return cmp.Compare(s.Start, after) })
				b.add(exportUsers{exportKey: exportKey{steps[next-1].Start, event}, page: page, many: part.offsets})
			}
		}
	}
}

// add keeps the users that matter, and returns their bytes.
func (b *exportBatch) add(p exportUsers) int64 {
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
func (b *exportBatch) rows() iter.Seq[exportRow] {
	return func(yield func(exportRow) bool) {
		pieces := slices.DeleteFunc(b.pieces, func(p exportUsers) bool { return p.exportKey.compare(b.from) < 0 || p.exportKey.compare(b.until) >= 0 })
		slices.SortFunc(pieces, exportUsers.compare)
		for len(pieces) > 0 {
			same := 1
			for same < len(pieces) && pieces[same].compare(pieces[0]) == 0 {
				same++
			}
			for offset := range offsetsOf(pieces[:same]) {
				if !yield(exportRow{&pieces[0].exportKey, bitpage.Bit{Page: pieces[0].page, Offset: offset}}) {
					return
				}
			}
			pieces = pieces[same:]
		}
	}
}

// offsetsOf yields the union of pieces of one page. Most are alone and have a few users, which need no bitmap.
func offsetsOf(pieces []exportUsers) iter.Seq[uint32] {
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
