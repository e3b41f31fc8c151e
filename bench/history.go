package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/config"
	"github.com/rollcall/rollcall/internal/store"
	"github.com/rollcall/rollcall/internal/store/compact"
	"github.com/rollcall/rollcall/internal/testkit"
)

// historyEnd is the present of every history. It is in the middle of an hour, so
// that a window needs several tiers. Its minute is open, and the one before has closed.
var historyEnd = time.Date(2026, time.March, 20, 10, 30, 45, 0, time.UTC)

// peerData is a way in which peers keep a history. Its value labels its keys.
type peerData string

const (
	sortedSets peerData = "sorted sets" // one for each event, which scores each user by when they were last seen
	bitmaps    peerData = "bitmaps"     // one for each step; only for integer IDs in a single event
)

// historyPlan describes the marks of a history.
//
// A plain map of every mark would not fit in memory. So marks are drawn for
// profiles, the model holds those, and each profile stands for several users who
// are always active together. User number n has the profile n % profiles.
type historyPlan struct {
	name   string
	step   time.Duration // a minute or a day
	steps  int           // the last of them is still open
	events int           // each profile belongs to one of so many events; 0 is the default event alone
	uuids  bool          // a user's ID is a UUID, and otherwise their number
	peers  []peerData
	rounds int

	copies   int // users of each profile
	profiles int
	perStep  int // profiles that are active in each step, drawn afresh
	perFlush int // profiles that another process marks before each round
}

// history is the workload in which rollcall, the peers and the model hold the
// same marks, and are asked about them. Its clock stands still at historyEnd.
type history struct {
	historyPlan
	bed      *testbed
	workload *workload

	// These exist while the workload is open.
	random *rand.Rand
	model  *testkit.Model
	clock  *config.ManualClock
	writer *aggregator.Aggregator
	reader *aggregator.Aggregator // is asked the questions; each comparison has a new one
	asked  []uint32               // the users whom this round's question is about
}

func newHistory(bed *testbed, plan historyPlan) *history {
	h := &history{historyPlan: plan, bed: bed}
	h.workload = &workload{name: plan.name, description: h.describe(), open: h.open, close: h.close}
	return h
}

func (h *history) describe() string {
	text := fmt.Sprintf("%s with %s users in each, out of %s", h.stepsText(h.steps),
		withCommas(h.perStep*h.copies), withCommas(h.profiles*h.copies))
	if h.events > 0 {
		text += fmt.Sprintf(", in %s events", withCommas(h.events))
	}
	return text + fmt.Sprintf(". A flush adds %s users to the last, for the peers too.", withCommas(h.perFlush*h.copies))
}

func (h *history) stepsText(steps int) string {
	if h.step == time.Minute {
		return fmt.Sprint(steps, " minutes")
	}
	return fmt.Sprint(steps, " days")
}

// startOf returns the start of a step. The first is number 0.
func (h *history) startOf(step int) time.Time {
	return historyEnd.Truncate(h.step).Add(time.Duration(step+1-h.steps) * h.step)
}

// since returns the start of the last so many steps.
func (h *history) since(steps int) time.Time { return h.startOf(h.steps - steps) }

func (h *history) window(steps int) aggregator.Window {
	return aggregator.Between(h.since(steps), time.Time{})
}

func (h *history) idOf(number uint32) string {
	if !h.uuids {
		return strconv.Itoa(int(number))
	}
	high, low := scramble(uint64(number)), scramble(^uint64(number))
	return fmt.Sprintf("%08x-%04x-%04x-%04x-%012x", high>>32, high>>16&0xffff, high&0xffff, low>>48, low&(1<<48-1))
}

// profileOf returns the ID that a user has in the model.
func (h *history) profileOf(number uint32) string { return strconv.Itoa(int(number) % h.profiles) }

// usersOf returns all the users of some profiles.
func (h *history) usersOf(profiles []uint32) []uint32 {
	var users []uint32
	for nth := range uint32(h.copies) {
		for _, profile := range profiles {
			users = append(users, nth*uint32(h.profiles)+profile)
		}
	}
	return users
}

// parseProfiles reads IDs of the model.
func parseProfiles(ids []string) []uint32 {
	return mapSlice(ids, func(id string) uint32 { return userOf(id).number })
}

// key returns the name of one of the peers' keys.
func (h *history) key(data peerData, name string) string {
	return h.bed.namespace(string(data)) + ":" + name
}

// bitmapKeys returns those of the last so many steps, oldest first.
func (h *history) bitmapKeys(steps int) []string {
	var keys []string
	for step := h.steps - steps; step < h.steps; step++ {
		keys = append(keys, h.key(bitmaps, strconv.Itoa(step)))
	}
	return keys
}

func (h *history) namespace() string { return h.bed.namespace(string(viaRollcall)) }

func (h *history) newAggregator(ctx context.Context) (*aggregator.Aggregator, error) {
	useClock := func(c *config.Config) { c.Clock = h.clock }
	return openAggregator(ctx, h.bed.rdb, aggregator.WithPrefix(h.namespace()), useClock)
}

// open lives through the last day, and back-fills what is older. That way Redis
// holds no minutes of old days, which would not expire while the clock stands still.
func (h *history) open(ctx context.Context) (err error) {
	h.random = rand.New(rand.NewPCG(1, 1))
	h.model = &testkit.Model{}
	h.clock = config.NewManualClock(historyEnd.AddDate(0, 0, -1))
	h.writer, err = h.newAggregator(ctx)
	if err != nil {
		return err
	}
	// An aggregator folds and packs by the real clock, so the history has to do that for it.
	compactor := compact.New(store.New(h.bed.rdb, store.Config{Prefix: h.namespace(), Now: h.clock.Now}))
	for step := range h.steps {
		at := historyEnd.Add(h.startOf(step).Sub(h.since(1)))
		h.clock.Advance(max(0, at.Sub(h.clock.Now())))
		if err := h.deliver(ctx, step, at, h.draw(step, h.perStep)); err != nil {
			return err
		}
		if err := cmp.Or(compactor.Fold(ctx, bitpage.AllLanes), compactor.Pack(ctx)); err != nil {
			return err
		}
	}
	return nil
}

func (h *history) close(ctx context.Context) error {
	var errs []error
	for _, agg := range []*aggregator.Aggregator{h.reader, h.writer} {
		if agg != nil {
			errs = append(errs, agg.Close(ctx))
		}
	}
	h.model = nil // so that the next workload's collections need not scan it
	return errors.Join(append(errs, h.bed.removeKeys(ctx, h.bed.prefix))...)
}

// draw makes so many profiles active in a step of the model, and returns their users by event.
func (h *history) draw(step, profiles int) map[string][]uint32 {
	byEvent := map[string][]uint32{}
	for _, profile := range ascendingIDs(profiles, h.profiles, h.random) {
		event := aggregator.DefaultEvent
		if h.events > 0 {
			event = eventName(int(profile) % h.events)
		}
		h.model.Add(event, h.startOf(step), h.profileOf(profile))
		byEvent[event] = append(byEvent[event], profile)
	}
	for event, active := range byEvent {
		byEvent[event] = h.usersOf(active)
	}
	return byEvent
}

// deliver gives the peers, and then rollcall, the users of each event in one step.
func (h *history) deliver(ctx context.Context, step int, at time.Time, byEvent map[string][]uint32) error {
	var batch []aggregator.Marks
	pipe := h.bed.rdb.Pipeline()
	for _, event := range slices.Sorted(maps.Keys(byEvent)) {
		ids := mapSlice(byEvent[event], h.idOf)
		batch = append(batch, aggregator.Marks{Event: event, At: at, IDs: ids})
		if slices.Contains(h.peers, sortedSets) {
			score := float64(h.startOf(step).Unix())
			members := mapSlice(ids, func(id string) redis.Z { return redis.Z{Score: score, Member: id} })
			pipe.ZAdd(ctx, h.key(sortedSets, event), members...)
		}
		if slices.Contains(h.peers, bitmaps) {
			h.addToBitmap(ctx, pipe, h.key(bitmaps, strconv.Itoa(step)), byEvent[event])
		}
	}
	if _, err := pipe.Exec(ctx); err != nil {
		return err
	}
	return h.writer.MarkBatchSync(ctx, batch...)
}

// addToBitmap writes a whole bitmap, since one that SETBIT has grown can take up to twice the memory.
func (h *history) addToBitmap(ctx context.Context, pipe redis.Pipeliner, key string, users []uint32) {
	bitmap := make([]byte, (h.profiles*h.copies+7)/8)
	for _, number := range users {
		bitmap[number/8] |= 0x80 >> (number % 8)
	}
	added := key + ":added"
	pipe.Set(ctx, added, bitmap, 0)
	pipe.BitOpOr(ctx, key, key, added)
	pipe.Del(ctx, added)
}

// drawAsked picks the users to ask about. A third are online, a third were
// active in some step, and a third are anybody, so that many of those never came.
func (h *history) drawAsked(count int) {
	h.asked = nil
	if count == 0 {
		return
	}
	online := parseProfiles(h.model.Users("*", h.since(1), testkit.Forever))
	seen := parseProfiles(h.model.Everybody("*"))
	for i := range count {
		profile := h.random.Uint32N(uint32(h.profiles))
		switch i % 3 {
		case 0:
			profile = seen[h.random.IntN(len(seen))]
		case 1:
			profile = online[h.random.IntN(len(online))]
		}
		h.asked = append(h.asked, h.random.Uint32N(uint32(h.copies))*uint32(h.profiles)+profile)
	}
}

// memory compares what the history takes in Redis.
func (h *history) memory() comparison {
	bytesOf := func(namespace string) measurement {
		return func(ctx context.Context) (float64, error) { return h.bed.memoryOf(ctx, namespace) }
	}
	return comparison{
		workload: h.workload,
		question: "Redis memory",
		unit:     inBytes,
		rounds:   1,
		rollcall: bytesOf(h.namespace()),
		peers: mapSlice(h.peers, func(data peerData) contender {
			return contender{string(data), bytesOf(h.bed.namespace(string(data)))}
		}),
	}
}
