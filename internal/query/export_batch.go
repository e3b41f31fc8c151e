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
	"github.com/rollcall/rollcall/internal/store"
	"github.com/rollcall/rollcall/internal/store/read"
)

// A batch ends once it is past any of these, and so takes seconds and megabytes however long the export is.
var (
	batchSteps = 512
	batchKeys  = 32 << 10
	batchBytes = int64(16 << 20)
)

// exportUsersBytes is the memory of an exportUsers, apart from the event's name and the users.
const exportUsersBytes = 96

var errBatchFull = errors.New("the batch is full")

// exportKey is what an export is sorted by: the start of a step, and then the event.
// The empty event is before all others.
type exportKey struct {
	start int64
	event string
}

func (k exportKey) compare(other exportKey) int {
	if k.start != other.start {
		return cmp.Compare(k.start, other.start)
	}
	return strings.Compare(k.event, other.event)
}

// exportUsers is some users of one event in one step and one page. They are in few or in many.
type exportUsers struct {
	key  exportKey
	page bitpage.Page
	few  bitpage.Offsets
	many *roaring.Bitmap
}

func (u exportUsers) compare(other exportUsers) int {
	if order := u.key.compare(other.key); order != 0 {
		return order
	}
	return u.page.Compare(other.page)
}

// exportBatch is an export's users from one key up to another, from one look at the buffer and at Redis.
type exportBatch struct {
	reading     *Reading
	from, until exportKey
	found       []exportUsers // in no order, and not all of them between the keys
	coverage    Coverage
}

func (x *exporter) readBatch(ctx context.Context, attempt *Attempt, from exportKey) (*exportBatch, error) {
	cal := &attempt.Calendar
	var steps []store.Source
	for cover := range cal.ExportSteps(calendar.Span{Start: from.start, End: x.span.End}, x.unit) {
		steps = append(steps, store.Source{Event: x.selector, Cover: cover})
		if len(steps) == batchSteps {
			break
		}
	}
	oldest := steps[0].Buckets[0]
	if oldest.Start < cal.Oldest(oldest.Tier, attempt.Now).Start {
		return nil, fault.New(fault.ErrTooOld, "the %s from %s expired meanwhile; start later, or use a coarser step",
			oldest.Tier, cal.Time(oldest.Start).Format(time.RFC3339))
	}

	r, err := attempt.Read(ctx, steps, Scope{IDs: x.ids, Bytes: batchBytes})
	if err != nil {
		return nil, err
	}
	batch := &exportBatch{reading: r, from: from}
	if err := batch.addStored(ctx, batch.plan(steps)); err != nil {
		return nil, err
	}
	batch.coverage, err = r.Coverage(ctx, x.span)
	if err != nil {
		return nil, err
	}
	batch.addPending(steps)
	return batch, nil
}

// plan ends the batch at a step by which it has enough keys, and returns its sources. For a pattern, each
// step has the pattern itself, for its sheets, and then its events that have keys of their own.
func (b *exportBatch) plan(steps []store.Source) (sources []store.Source) {
	keys := 0
	for _, step := range steps {
		if keys >= batchKeys {
			break
		}
		b.until = exportKey{start: step.End}
		sources = append(sources, step)
		if !ident.IsPattern(step.Event) {
			keys += b.keysOf(step)
			continue
		}
		keys += bitpage.Slots * b.keysOf(step)
		for _, event := range b.reading.stored.Owners(step) {
			if b.from.compare(exportKey{step.Start, event}) > 0 {
				continue // an earlier batch has had it
			}
			own := store.Source{Event: event, Cover: step.Cover}
			sources = append(sources, own)
			keys += max(1, b.keysOf(own))
		}
	}
	return sources
}

// keysOf estimates how many keys an event takes, or one slot of a pattern's sheets.
func (b *exportBatch) keysOf(source store.Source) int {
	pages := slices.DeleteFunc(b.reading.stored.Pages(source.Event, source.Buckets), b.reading.ignores)
	return len(pages) * len(source.Buckets)
}

// addStored ends the batch early if it grows too large. Within a step, only what is
// outside sheets counts for that, since the next batch has to read the step's sheets again.
func (b *exportBatch) addStored(ctx context.Context, sources []store.Source) error {
	var allBytes, ownKeysBytes int64
	current := 0
	// enter moves on to a source, or ends the batch just before it.
	enter := func(next int) error {
		source := sources[next]
		if source.Start != sources[current].Start && allBytes >= batchBytes {
			b.until = exportKey{start: source.Start}
			return errBatchFull
		}
		if next != current && ownKeysBytes >= batchBytes {
			b.until = exportKey{source.Start, source.Event}
			return errBatchFull
		}
		current = next
		return nil
	}
	plan := read.Plan{Sources: sources, Order: read.SourceBySource, Only: b.reading.only, SkipCache: true}
	plan.Visit = func(page bitpage.Page, source int, parts bitpage.Parts) error {
		if err := enter(source); err != nil {
			return err
		}
		if len(parts) > 0 {
			key := exportKey{sources[source].Start, sources[source].Event}
			added := b.add(exportUsers{key: key, page: page, many: bitpage.Union(parts)})
			allBytes += added
			ownKeysBytes += added
		}
		return nil
	}
	plan.VisitEvents = func(page bitpage.Page, source int, events read.UsersByEvent, _ read.EventLog) error {
		if err := enter(source); err != nil {
			return err
		}
		for event, users := range events {
			allBytes += b.add(exportUsers{key: exportKey{sources[source].Start, event}, page: page, few: users})
		}
		return nil
	}
	err := b.reading.stored.Read(ctx, plan)
	if errors.Is(err, errBatchFull) {
		return nil
	}
	return err
}

func (b *exportBatch) addPending(steps []store.Source) {
	endsAfter := func(step store.Source, minute int64) int { return cmp.Compare(step.End, minute+1) }
	for event, pages := range b.reading.pending {
		if ident.IsPattern(event) || !ident.Selects(steps[0].Event, event) {
			continue
		}
		for page, minutes := range pages {
			for _, pending := range minutes {
				// The marks of a filter's group may be in no step, and so may those for a date.
				i, _ := slices.BinarySearchFunc(steps, pending.minute, endsAfter)
				if i < len(steps) && pending.isIn(&steps[i].Cover) {
					b.add(exportUsers{key: exportKey{steps[i].Start, event}, page: page, many: pending.offsets})
				}
			}
		}
	}
}

// add keeps the users who matter, and returns their bytes.
func (b *exportBatch) add(users exportUsers) int64 {
	if b.reading.ignores(users.page) {
		return 0
	}
	if only := b.reading.onlyUsers()[users.page]; only != nil {
		if users.many != nil {
			users.many = roaring.And(users.many, only)
		} else {
			users.few = users.few.Among(only)
		}
	}
	if mask := b.reading.Mask(users.page); users.many != nil {
		users.many = mask.Apply(users.many)
	} else {
		users.few = mask.ApplyToFew(users.few)
	}
	bytes := int64(exportUsersBytes + len(users.key.event) + len(users.few))
	if users.many != nil && !users.many.IsEmpty() {
		bytes += ident.BitmapHeapBytes(users.many)
	} else if users.few == "" {
		return 0
	}
	b.found = append(b.found, users)
	return bytes
}

// rows yields each user of each key once, in the order of a listing.
func (b *exportBatch) rows() iter.Seq[exportRow] {
	return func(yield func(exportRow) bool) {
		found := slices.DeleteFunc(b.found, func(users exportUsers) bool {
			return users.key.compare(b.from) < 0 || users.key.compare(b.until) >= 0
		})
		slices.SortFunc(found, exportUsers.compare)
		for len(found) > 0 {
			first := &found[0]
			same := 1
			for same < len(found) && found[same].compare(*first) == 0 {
				same++
			}
			for offset := range offsetsOf(found[:same]) {
				if !yield(exportRow{key: &first.key, bit: bitpage.Bit{Page: first.page, Offset: offset}}) {
					return
				}
			}
			found = found[same:]
		}
	}
}

// offsetsOf yields the union of users of one page. Most are alone and few, and need no bitmap.
func offsetsOf(found []exportUsers) iter.Seq[uint32] {
	if few := found[0].few; len(found) == 1 && few != "" {
		return func(yield func(uint32) bool) {
			for i := range few.Len() {
				if !yield(few.At(i)) {
					return
				}
			}
		}
	}
	parts := make(bitpage.Parts, len(found))
	for i, users := range found {
		parts[i] = users.many
		if users.many == nil {
			parts[i] = users.few.Bitmap()
		}
	}
	return roaring.Values(bitpage.Union(parts))
}
