package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/config"
)

const oneDay = 24 * time.Hour

// historyEnd is where the marks of every history end, and its clock begins to run. It is in the middle
// of an hour, so that a window needs several tiers. Its minute is open, and the one before has closed.
var historyEnd = time.Date(2026, time.March, 20, 10, 30, 45, 0, time.UTC)

// peerData is a way in which peers keep a history. Its value labels its keys.
type peerData string

const (
	sortedSets peerData = "sorted sets" // one for each event, which scores each user by when they were last seen
	bitmaps    peerData = "bitmaps"     // one for each day, or without days for each minute, by the users' numbers
	daySets    peerData = "sets"        // one for each tenant and day
)

// historyPlan describes the marks of a history.
//
// A plain map of every mark would not fit in memory. So marks are drawn for
// profiles, the model holds those, and each profile stands for several users who
// are always active together. User number n has the profile n % profiles.
type historyPlan struct {
	name    string
	days    int  // the last of them is today; with 0 there are only the minutes
	minutes int  // the last of them is still open
	tenants int  // each profile's marks also go into its tenant's event
	groups  bool // and into the events of its groups
	uuids   bool // a user's ID is a UUID, and otherwise their number
	peers   []peerData
	rounds  int

	copies    int // users of each profile
	profiles  int
	perDay    int // profiles that are active on each day
	perMinute int // those of today's who are active in each minute
	perFlush  int // profiles that another process marks before each round
	// flushRate is how many more such flushes come each second, in the background.
	flushRate int
}

// history is the workload in which rollcall, the peers and the model hold the same marks, and are asked about them.
type history struct {
	historyPlan
	bed      *testbed
	workload *workload

	// The rest exists while the workload is open.
	clock      runningClock
	population population
	members    [][]uint32 // the profiles of each tenant
	today      []uint32
	writer     *aggregator.Aggregator
	reader     *reader
	// stopFlushing ends the flushes in the background, and returns the error of any that failed.
	stopFlushing func() error

	// mu guards what follows, and is held throughout a flush.
	mu      sync.Mutex
	random  *rand.Rand
	model   model
	online  []uint32 // the profiles of about the last 5 minutes
	flushes []flushTimes
}

// flushTimes is the time that a flush's marks have in the model, and when Redis had them all.
type flushTimes struct{ marked, landed time.Time }

// runningClock goes at the machine's pace, and read historyEnd at its start.
type runningClock struct{ start time.Time }

func (c runningClock) Now() time.Time { return historyEnd.Add(time.Since(c.start)) }
func (runningClock) OnJump(func())    {}

func newHistory(bed *testbed, plan historyPlan) *history {
	h := &history{historyPlan: plan, bed: bed}
	h.workload = &workload{name: plan.name, description: h.describe(), open: h.open, close: h.close}
	return h
}

func (h *history) describe() string {
	users := func(profiles int) string { return withCommas(profiles * h.copies) }
	text := users(h.profiles) + " users"
	if h.tenants > 0 {
		text += fmt.Sprintf(" in %s tenants", withCommas(h.tenants))
	}
	if h.groups {
		text += ", of whom a third have a paid plan and one in a hundred is staff"
	}
	text += ": "
	if h.days > 0 {
		text += fmt.Sprintf("%s on each of %d days, and ", users(h.perDay), h.days)
	}
	text += fmt.Sprintf("%s in each of the last %d minutes.\nAnother process flushes %s users before each round",
		users(h.perMinute), h.minutes, users(h.perFlush))
	if h.flushRate > 0 {
		text += fmt.Sprintf(", and %d times a second in the background", h.flushRate)
	}
	return text + "."
}

// startOfLast returns the start of the last so many days.
func startOfLast(days int) time.Time { return historyEnd.Truncate(oneDay).AddDate(0, 0, 1-days) }

func (h *history) idOf(number uint32) string {
	if !h.uuids {
		return strconv.Itoa(int(number))
	}
	return uuidOf(number)
}

func (h *history) profileOf(number uint32) uint32 { return number % uint32(h.profiles) }

// usersOf returns all the users of some profiles.
func (h *history) usersOf(profiles []uint32) []uint32 {
	users := make([]uint32, 0, len(profiles)*h.copies)
	for nth := range uint32(h.copies) {
		for _, profile := range profiles {
			users = append(users, nth*uint32(h.profiles)+profile)
		}
	}
	return users
}

func (h *history) idsOf(profiles []uint32) []string { return mapSlice(h.usersOf(profiles), h.idOf) }

// key returns the name of one of the peers' keys.
func (h *history) key(data peerData, name string) string {
	return h.bed.namespace(string(data)) + ":" + name
}

func (h *history) bitmapStep() time.Duration {
	if h.days == 0 {
		return time.Minute
	}
	return oneDay
}

func (h *history) bitmapKey(at time.Time) string {
	return h.key(bitmaps, strconv.FormatInt(at.Truncate(h.bitmapStep()).Unix(), 10))
}

// bitmapOf returns a plain bitmap of some users that has room for all.
func (h *history) bitmapOf(users []uint32) []byte {
	bitmap := make([]byte, (h.profiles*h.copies+7)/8)
	for _, number := range users {
		bitmap[number/8] |= 0x80 >> (number % 8)
	}
	return bitmap
}

// bitmapKeys returns those of a span, oldest first.
func (h *history) bitmapKeys(s span) []string {
	var keys []string
	from, to := s.edges(h.clock.Now())
	for at := from; at.Before(to); at = at.Add(h.bitmapStep()) {
		keys = append(keys, h.bitmapKey(at))
	}
	return keys
}

func (h *history) namespace() string { return h.bed.namespace(string(viaRollcall)) }

func (h *history) newAggregator(ctx context.Context, rdb *redis.Client, clock config.Clock) (*aggregator.Aggregator, error) {
	useClock := func(c *config.Config) { c.Clock = clock }
	return openAggregator(ctx, rdb, aggregator.WithPrefix(h.namespace()), useClock)
}

func (h *history) open(ctx context.Context) (err error) {
	h.random = rand.New(rand.NewPCG(1, 1))
	h.model = make(model, h.profiles)
	h.population = newPopulation(h.profiles)
	if h.tenants > 0 {
		h.members = make([][]uint32, h.tenants)
		for profile := range uint32(h.profiles) {
			tenant := tenantOf(profile, h.tenants)
			h.members[tenant] = append(h.members[tenant], profile)
		}
	}
	if err := h.fill(ctx); err != nil {
		return err
	}

	h.clock = runningClock{time.Now()}
	if h.writer, err = h.newAggregator(ctx, h.bed.rdb, h.clock); err != nil {
		return err
	}
	if h.reader, err = openReader(ctx, h); err != nil {
		return err
	}
	if h.flushRate > 0 {
		h.startFlushing(ctx)
	}
	return nil
}

func (h *history) close(ctx context.Context) error {
	var errs []error
	if h.stopFlushing != nil {
		errs = append(errs, h.stopFlushing())
	}
	if h.reader != nil {
		errs = append(errs, h.reader.close(ctx))
	}
	if h.writer != nil {
		errs = append(errs, h.writer.Close(ctx))
	}
	// So that the next workload's collections need not scan them.
	h.model, h.members, h.reader, h.writer = nil, nil, nil, nil
	return errors.Join(append(errs, h.bed.removeKeys(ctx, h.bed.prefix))...)
}

func (h *history) startFlushing(ctx context.Context) {
	stop := make(chan none)
	done := make(chan error, 1)
	go func() {
		ticker := time.NewTicker(time.Second / time.Duration(h.flushRate))
		defer ticker.Stop()
		var err error
		for err == nil {
			select {
			case <-ticker.C:
				err = h.flush(ctx)
			case <-stop:
				done <- nil
				return
			}
		}
		done <- err
	}()
	h.stopFlushing = func() error {
		close(stop)
		return <-done
	}
}

// flush has the other process deliver some marks. Most are for users who have been here
// today. A tenth are for anybody, so that lapsed users return and new ones come.
func (h *history) flush(ctx context.Context) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	profiles := sample(h.today, h.perFlush, h.random)
	for i := range profiles {
		if h.random.IntN(10) == 0 {
			profiles[i] = h.random.Uint32N(uint32(h.profiles))
		}
	}
	at := h.clock.Now()
	if err := h.record(ctx, profiles, at); err != nil {
		return err
	}
	if err := h.writer.MarkBatchSync(ctx, h.marksOf(profiles, at)...); err != nil {
		return err
	}
	h.flushes = append(h.flushes, flushTimes{at, h.clock.Now()})
	return nil
}

// landedBy returns a time before which all the model's marks were in Redis at another. It needs mu.
func (h *history) landedBy(moment time.Time) time.Time {
	for _, flush := range slices.Backward(h.flushes) {
		if !flush.landed.After(moment) {
			return flush.marked.Add(1)
		}
	}
	return historyEnd
}

// record gives the model and the peers new marks. It needs mu.
func (h *history) record(ctx context.Context, profiles []uint32, at time.Time) error {
	h.model.add(profiles, at)
	h.noteOnline(profiles)
	pipe := h.bed.rdb.Pipeline()
	if slices.Contains(h.peers, sortedSets) {
		h.addToSortedSets(ctx, pipe, profiles)
	}
	h.addToDaySets(ctx, pipe, profiles, at)
	if slices.Contains(h.peers, bitmaps) {
		for _, number := range h.usersOf(profiles) {
			pipe.SetBit(ctx, h.bitmapKey(at), int64(number), 1)
		}
	}
	_, err := pipe.Exec(ctx)
	return err
}

func (h *history) noteOnline(profiles []uint32) {
	h.online = append(h.online, profiles...)
	h.online = h.online[max(0, len(h.online)-5*h.perMinute):]
}

// byEvent returns the profiles that go into each event.
func (h *history) byEvent(profiles []uint32) map[string][]uint32 {
	events := map[string][]uint32{aggregator.DefaultEvent: profiles}
	if h.tenants > 0 {
		for _, profile := range profiles {
			event := eventName(tenantOf(profile, h.tenants))
			events[event] = append(events[event], profile)
		}
	}
	if h.groups {
		for event, isMember := range groups {
			events[event] = membersAmong(profiles, isMember)
		}
	}
	return events
}

func (h *history) marksOf(profiles []uint32, at time.Time) (batch []aggregator.Marks) {
	for event, active := range h.byEvent(profiles) {
		batch = append(batch, aggregator.Marks{Event: event, At: at, IDs: h.idsOf(active)})
	}
	return batch
}

// addToSortedSets scores the users of some profiles by their last marks in the model.
func (h *history) addToSortedSets(ctx context.Context, pipe redis.Pipeliner, profiles []uint32) {
	for event, active := range h.byEvent(profiles) {
		pipe.ZAdd(ctx, h.key(sortedSets, event), mapSlice(h.usersOf(active), func(number uint32) redis.Z {
			marks := h.model[h.profileOf(number)]
			return redis.Z{Score: float64(marks[len(marks)-1] / int64(time.Second)), Member: h.idOf(number)}
		})...)
	}
}

// drawUsers picks users to ask about. A third are online, a third have come at some
// time, of whom half have lapsed, and a third never came. It needs mu.
func (h *history) drawUsers(count int) []uint32 {
	cameOnce := [][]uint32{h.population.regulars, h.population.passing, h.population.passing}
	users := make([]uint32, count)
	for i := range users {
		group := [][]uint32{h.online, cameOnce[h.random.IntN(3)], h.population.strangers}[h.random.IntN(3)]
		profile := group[h.random.IntN(len(group))]
		users[i] = h.random.Uint32N(uint32(h.copies))*uint32(h.profiles) + profile
	}
	return users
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
