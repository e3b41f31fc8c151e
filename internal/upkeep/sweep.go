package upkeep

import (
	"cmp"
	"context"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/ident"
	"github.com/rollcall/rollcall/internal/reader"
	"github.com/rollcall/rollcall/internal/redisrun"
	"github.com/rollcall/rollcall/internal/store"
)

// maxSweeps at once bound the memory that erases take, here and in Redis.
const maxSweeps = 3

// sweep clears one user's bit in every page.
//
// It looks at each tier by itself, since a flush that failed half way may have
// left a user in a minute but not in its day. Hours and minutes that only a
// writer with a wrong clock can have filled are too many to try, so it finds
// those through the day or hour that holds the user.
type sweep struct {
	*eraser
	found store.Survey
	bit   bitpage.Bit
	// expected holds the minutes and the hours that exist by this clock or by Redis's.
	expected [calendar.Day][]calendar.Bucket
	days     []calendar.Bucket
	// slots has an event of each slot whose sheets may hold the user, and the days of all such events.
	slots  [bitpage.Slots]slotDays
	damage error // one bad key does not keep the user in all the others
}

type slotDays struct {
	event string
	store.Days
}

func (e *eraser) sweep(ctx context.Context, bit bitpage.Bit) error {
	// Read after the erase was logged, so it lists every event that may hold the user.
	found, err := e.WholeList(ctx)
	if found.Meta == nil || redisrun.StopsWork(err) {
		return err
	}
	s := &sweep{eraser: e, found: found, bit: bit, days: e.StoredDays(found, store.Days{}), damage: err}
	for tier := range calendar.Day {
		for _, now := range []time.Time{e.Now(), found.RedisTime} {
			s.expected[tier] = append(s.expected[tier], found.Stored(tier, now)...)
		}
		slices.SortFunc(s.expected[tier], byStart)
		s.expected[tier] = slices.Compact(s.expected[tier])
	}
	const eventsPerTrip = 256
	for events := range slices.Chunk(append(found.EventNames, ident.DefaultEvent), eventsPerTrip) {
		if err := s.clearEvents(ctx, events); err != nil {
			return err
		}
	}
	for _, slot := range s.slots {
		if err := s.clear(ctx, s.appendRefs(nil, store.Ref{Event: slot.event, Page: bit.Page, Sheet: true}, slot.Days)); err != nil {
			return err
		}
	}
	return s.damage
}

// appendRefs appends a page in every bucket of the days that is looked at directly.
func (s *sweep) appendRefs(refs []store.Ref, like store.Ref, days store.Days) []store.Ref {
	for _, tier := range [...][]calendar.Bucket{s.expected[calendar.Minute], s.expected[calendar.Hour], s.days} {
		refs = store.AppendRefs(refs, like, days.Among(tier))
	}
	return refs
}

var everyDay = store.Days{Last: math.MaxInt32}

func byStart(a, b calendar.Bucket) int { return cmp.Compare(a.Start, b.Start) }

// tolerate keeps a bad key for the end, and returns any other error.
func (s *sweep) tolerate(err error) error {
	if redisrun.StopsWork(err) {
		return err
	}
	s.damage = cmp.Or(s.damage, err)
	return nil
}

func (s *sweep) clearEvents(ctx context.Context, events []string) error {
	found, err := s.WholeSurvey(ctx, events...)
	if half := len(events) / 2; redisrun.CauseOf(err) == redisrun.BadKey && half > 0 {
		if err := s.clearEvents(ctx, events[:half]); err != nil {
			return err
		}
		return s.clearEvents(ctx, events[half:])
	} else if err != nil {
		return s.tolerate(err)
	}
	var refs []store.Ref
	for i, event := range events {
		own, inSheets := found.Registry[event][s.bit.Page], found.Registry[event][store.InSheets]
		if last := max(own.Last, inSheets.Last); last > s.days[len(s.days)-1].Date {
			s.days = s.StoredDays(s.found, store.Days{Last: last})
		}
		if event == ident.DefaultEvent { // one event is cheap enough to search without trusting the registry
			if own = everyDay; found.Format == store.Format2 {
				inSheets = everyDay
			}
		}
		if slot := &s.slots[bitpage.SlotOf(event)]; inSheets != (store.Days{}) {
			slot.event, slot.Days = event, slot.Widened(inSheets)
		}
		refs = s.appendRefs(refs, store.Ref{Event: event, Page: s.bit.Page}, own)
		if len(refs) >= reader.PagesPerTrip || i == len(events)-1 {
			if err := s.clear(ctx, refs); err != nil {
				return err
			}
			refs = refs[:0]
		}
	}
	return nil
}

// clear takes the user out of the pages, and again where a packed one has changed meanwhile.
func (s *sweep) clear(ctx context.Context, refs []store.Ref) error {
	user := roaring.BitmapOf(s.bit.Offset)
	for attempt := 0; len(refs) > 0; attempt++ {
		if attempt == redisrun.MaxConflicts {
			return redisrun.ErrConflict
		}
		redisrun.BackOff(ctx, attempt)
		pages, refOf := make([]*reader.Fetch, len(refs)), make(map[*reader.Fetch]store.Ref, len(refs))
		for i, ref := range refs {
			at := ref.Location()
			pages[i] = &reader.Fetch{At: at, Want: reader.WantBits(at, user, true)}
			refOf[pages[i]] = ref
		}
		refs = nil
		err := reader.FetchEach(ctx, s.Store, pages, func(pages []*reader.Fetch) error {
			changed, err := s.clearRead(ctx, pages, refOf)
			refs = append(refs, changed...)
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// clearRead clears finer buckets before the coarser ones that lead to them, so
// that an erase which is cut short finds them again.
func (s *sweep) clearRead(ctx context.Context, pages []*reader.Fetch, refOf map[*reader.Fetch]store.Ref) (changed []store.Ref, err error) {
	var swaps []swap
	var finer []store.Ref
	var mirrored []int64
	for _, page := range pages {
		ref := refOf[page]
		if page.Damaged {
			_ = s.NoteLoss(ctx, s.found.Epoch, s.LossOf(ref.Bucket)) // or else the next query does
		}
		if err := s.tolerate(page.Err); err != nil {
			return nil, err
		}
		value := s.without(page)
		if page.Err != nil || (page.Plain != "1" && value == nil) {
			continue
		}
		if swaps = append(swaps, swap{page, value}); ref.Bucket.Tier > calendar.Minute {
			finer = store.AppendRefs(finer, ref, s.unexpected(ref.Bucket))
		} else if ref.Event == ident.DefaultEvent || ref.Sheet {
			mirrored = append(mirrored, ref.Bucket.Start)
		}
	}
	if err := cmp.Or(s.clear(ctx, finer), s.clearBridge(ctx, mirrored)); err != nil {
		return nil, err
	}
	runs := slices.Collect(redisrun.Split(swaps, swap.load))
	steps, job := make([]redisrun.Call, len(runs)), ""
	if s.id == "" {
		job = strconv.Itoa(int(s.bit.Page.Base() + s.bit.Offset))
	}
	for n, some := range runs {
		steps[n] = s.step("clear", []string{s.Keys.Erasing(s.lane)}, s.bit.Offset, job)
		for _, page := range some {
			if steps[n].Keys = append(steps[n].Keys, s.Keys.Packed(page.At)); !page.At.Sheet {
				steps[n].Keys = append(steps[n].Keys, s.Keys.Plain(page.At))
			}
			steps[n].Args = append(steps[n].Args, page.Packed.Header+page.Sheet.Header, page.value, !page.At.Sheet)
		}
	}
	conflicts, err := s.run(ctx, steps...)
	for n, numbers := range conflicts {
		for _, number := range numbers {
			changed = append(changed, refOf[runs[n][number].Fetch])
		}
	}
	return changed, err
}

// without returns a packed page or a sheet without the user, or nil if it does not hold them.
func (s *sweep) without(page *reader.Fetch) []byte {
	if page.Packed.Has(s.bit.Offset) {
		return bitpage.EncodePacked(roaring.AndNot(page.Packed.Users, roaring.BitmapOf(s.bit.Offset)))
	}
	entries, held := page.Sheet.Entries(), false
	for event, users := range entries {
		entries[event] = users.Without(s.bit.Offset)
		held = held || entries[event] != users
	}
	if !held {
		return nil
	}
	return bitpage.EncodeSheet(entries)
}

// unexpected returns the next finer buckets inside one, except those that are
// looked at anyway, or have expired even by a clock that is a day slow.
func (s *sweep) unexpected(bucket calendar.Bucket) []calendar.Bucket {
	if bucket.End < s.expected[bucket.Tier-1][0].Start-int64(calendar.ClockLead.Seconds()) {
		return nil
	}
	return slices.DeleteFunc(s.found.Run(bucket.Tier-1, bucket.Span), func(inner calendar.Bucket) bool {
		_, expected := slices.BinarySearchFunc(s.expected[inner.Tier], inner, byStart)
		return expected
	})
}
