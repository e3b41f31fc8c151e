package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/config"
	"github.com/rollcall/rollcall/internal/store"
	"github.com/rollcall/rollcall/internal/store/compact"
)

const (
	// daysWithHours is how many days reach into the time for which hours are kept.
	daysWithHours = 9
	// hoursBeforeMinutes is how many of today's hours end before the last two hours begin.
	hoursBeforeMinutes = 8
)

// visit is profiles that are active at one time.
type visit struct {
	at       time.Time
	profiles []uint32
}

// filler writes a history into Redis, by a clock that stands at historyEnd.
type filler struct {
	*history
	marker    *aggregator.Aggregator
	store     *store.Store
	compactor *compact.Compactor
	// places has each user's bit, counted through the pages in the order of pageAt. It is nil for integer IDs.
	places []uint32
}

// fill draws the marks up to historyEnd, and gives them to the model, rollcall and the peers.
func (h *history) fill(ctx context.Context) (err error) {
	clock := config.NewManualClock(historyEnd)
	f := &filler{history: h, store: store.New(h.bed.rdb, store.Config{Prefix: h.namespace(), Now: clock.Now})}
	f.compactor = compact.New(f.store)
	if f.marker, err = h.newAggregator(ctx, h.bed.rdb, clock); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, f.marker.Close(ctx)) }()

	steps := []func(context.Context) error{f.fillEarlierDays, f.fillGroups, f.fillToday, f.compactor.Summarize, f.fillSortedSets}
	for _, step := range steps {
		if err := step(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (f *filler) fillEarlierDays(ctx context.Context) error {
	// Marking hundreds of millions of users would take minutes, so busy days are written as they are stored.
	write := f.mark
	if f.tenants == 0 && f.days > 1 {
		write = f.writeClosedDay
		if err := f.placeNames(ctx); err != nil {
			return err
		}
	}
	for left := f.days; left > 1; left-- {
		hours := 1
		if left <= daysWithHours {
			hours = 24
		}
		active := sample(f.population.on(1-float64(left)/float64(f.days)), f.perDay, f.random)
		visits := f.spread(active, startOfLast(left), hours)
		if err := cmp.Or(write(ctx, visits), f.note(ctx, visits)); err != nil {
			return err
		}
	}
	return nil
}

func (f *filler) fillToday(ctx context.Context) error {
	f.today = sample(f.population.on(1), f.perDay, f.random)
	if f.days > 0 {
		visits := f.spread(f.today, startOfLast(1), hoursBeforeMinutes)
		if err := cmp.Or(f.mark(ctx, visits), f.note(ctx, visits)); err != nil {
			return err
		}
	}
	for left := f.minutes; left > 0; left-- {
		minute := historyEnd.Truncate(time.Minute).Add(time.Duration(1-left) * time.Minute)
		visits := []visit{{minute, sample(f.today, f.perMinute, f.random)}}
		f.noteOnline(visits[0].profiles)
		if err := cmp.Or(f.mark(ctx, visits), f.note(ctx, visits)); err != nil {
			return err
		}
	}
	return nil
}

// spread gives each profile one of the first so many hours of a day.
func (f *filler) spread(profiles []uint32, day time.Time, hours int) []visit {
	visits := make([]visit, hours)
	for hour := range visits {
		visits[hour].at = day.Add(time.Duration(hour) * time.Hour)
	}
	for _, profile := range profiles {
		hour := f.random.IntN(hours)
		visits[hour].profiles = append(visits[hour].profiles, profile)
	}
	return visits
}

// mark gives rollcall the visits in one flush, and then does what its background tasks would do in time.
func (f *filler) mark(ctx context.Context, visits []visit) error {
	var batch []aggregator.Marks
	for _, v := range visits {
		batch = append(batch, f.marksOf(v.profiles, v.at)...)
	}
	if err := f.marker.MarkBatchSync(ctx, batch...); err != nil {
		return err
	}
	return cmp.Or(f.compactor.Fold(ctx, bitpage.AllLanes), f.compactor.Pack(ctx))
}

// note gives the model and the peers' bitmaps and sets visits that lie in one bitmap.
// It writes that whole, since one that SETBIT has grown can take up to twice the memory.
func (f *filler) note(ctx context.Context, visits []visit) error {
	var all []uint32
	for _, v := range visits {
		f.model.add(v.profiles, v.at)
		all = append(all, v.profiles...)
	}
	pipe := f.bed.rdb.Pipeline()
	f.addToDaySets(ctx, pipe, all, visits[0].at)
	if slices.Contains(f.peers, bitmaps) {
		key := f.bitmapKey(visits[0].at)
		pipe.Set(ctx, key+":added", f.bitmapOf(f.usersOf(all)), 0)
		pipe.BitOpOr(ctx, key, key, key+":added")
		pipe.Del(ctx, key+":added")
	}
	_, err := pipe.Exec(ctx)
	return err
}

// fillGroups marks all members of each group on the first day, as an import would.
func (f *filler) fillGroups(ctx context.Context) error {
	if !f.groups {
		return nil
	}
	for event, isMember := range groups {
		members := f.usersOf(membersAmong(distinctIDs(f.profiles, f.profiles), isMember))
		for users := range slices.Chunk(members, 500_000) {
			marks := aggregator.Marks{Event: event, At: startOfLast(f.days), IDs: mapSlice(users, f.idOf)}
			if err := f.marker.MarkBatchSync(ctx, marks); err != nil {
				return err
			}
		}
	}
	return nil
}

func (f *filler) fillSortedSets(ctx context.Context) error {
	if !slices.Contains(f.peers, sortedSets) {
		return nil
	}
	var seen []uint32
	for profile, marks := range f.model {
		if len(marks) > 0 {
			seen = append(seen, uint32(profile))
		}
	}
	for some := range slices.Chunk(seen, 100_000/f.copies) {
		pipe := f.bed.rdb.Pipeline()
		f.addToSortedSets(ctx, pipe, some)
		if _, err := pipe.Exec(ctx); err != nil {
			return err
		}
	}
	return nil
}

// placeNames gets all who will come into the dictionary, by a mark in an event of its own, and reads their bits.
func (f *filler) placeNames(ctx context.Context) error {
	if !f.uuids {
		return nil
	}
	f.places = make([]uint32, f.profiles*f.copies)
	for users := range slices.Chunk(f.usersOf(slices.Concat(f.population.regulars, f.population.passing)), 100_000) {
		ids := mapSlice(users, f.idOf)
		if err := f.marker.MarkBatchSync(ctx, aggregator.Marks{Event: "signup", At: startOfLast(f.days), IDs: ids}); err != nil {
			return err
		}
		var inLane [bitpage.Lanes][]uint32
		for i, id := range ids {
			lane := bitpage.NameLane(id)
			inLane[lane] = append(inLane[lane], users[i])
		}
		for lane, users := range inLane {
			if err := f.readPlaces(ctx, bitpage.Lane(lane), users); err != nil {
				return err
			}
		}
	}
	return nil
}

func (f *filler) readPlaces(ctx context.Context, lane bitpage.Lane, users []uint32) error {
	if len(users) == 0 {
		return nil
	}
	ordinals, err := f.bed.rdb.HMGet(ctx, f.store.Keys.Ordinals(lane), mapSlice(users, f.idOf)...).Result()
	if err != nil {
		return err
	}
	for i, text := range ordinals {
		ordinal, err := strconv.Atoi(fmt.Sprint(text))
		if err != nil {
			return fmt.Errorf("the ordinal of %s: %w", f.idOf(users[i]), err)
		}
		page := ordinal/bitpage.Bits*bitpage.Partitions + lane.Partition()
		f.places[users[i]] = uint32(page*bitpage.Bits + ordinal%bitpage.Bits)
	}
	return nil
}

// pageAt numbers the pages that the users can be in.
func (f *filler) pageAt(n int) bitpage.Page {
	if f.uuids {
		return bitpage.Page{Lane: bitpage.PartitionLane(n % bitpage.Partitions), Number: uint16(n / bitpage.Partitions)}
	}
	return bitpage.SmallBit(uint32(n * bitpage.Bits)).Page
}

// writeClosedDay writes the packed pages for one day, and for its hours if the visits are in several.
func (f *filler) writeClosedDay(ctx context.Context, visits []visit) error {
	var all []uint32
	for _, v := range visits {
		all = append(all, v.profiles...)
		if len(visits) > 1 {
			if err := f.writePacked(ctx, calendar.Hour, v); err != nil {
				return err
			}
		}
	}
	return f.writePacked(ctx, calendar.Day, visit{visits[0].at, all})
}

// writePacked writes one bucket of the default event, and of each group.
func (f *filler) writePacked(ctx context.Context, tier calendar.Tier, v visit) error {
	for event, profiles := range f.byEvent(v.profiles) {
		if err := f.writePackedEvent(ctx, event, tier, visit{v.at, profiles}); err != nil {
			return err
		}
	}
	return nil
}

// writePackedEvent writes the keys of one bucket and their entries in the registry, as docs/storage.md describes them.
func (f *filler) writePackedEvent(ctx context.Context, event string, tier calendar.Tier, v visit) error {
	const wordsInPage = bitpage.Bits / 64
	var pages [][]uint64
	for _, place := range f.usersOf(v.profiles) {
		if f.uuids {
			place = f.places[place]
		}
		for len(pages) <= int(place/bitpage.Bits) {
			pages = append(pages, make([]uint64, wordsInPage))
		}
		pages[place/bitpage.Bits][place%bitpage.Bits/64] |= 1 << (place % 64)
	}

	bucket := calendar.Calendar{Zone: time.UTC}.Buckets(v.at.Unix())[tier]
	days := startOfLast(f.days).Format("20060102 ") + historyEnd.Format("20060102")
	pipe := f.bed.rdb.Pipeline()
	for n, words := range pages {
		users := roaring.FromDense(words, false)
		if users.IsEmpty() {
			continue
		}
		ref := store.Ref{Event: event, Page: f.pageAt(n), Bucket: bucket}
		pipe.HSet(ctx, f.store.Keys.Registry(ref.Event), fmt.Sprint(ref.Page.Lane, ":", ref.Page.Number), days)
		pipe.Set(ctx, f.store.Keys.Packed(ref.Location()), bitpage.EncodePacked(users), oneDay)
	}
	_, err := pipe.Exec(ctx)
	return err
}
