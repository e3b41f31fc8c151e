package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/config"
	"github.com/rollcall/rollcall/internal/store"
	"github.com/rollcall/rollcall/internal/store/compact"
	"github.com/rollcall/rollcall/internal/testkit/redisproc"
)

// steadyPlan describes marks that come at an even rate into a day that has many already.
type steadyPlan struct {
	events int
	// usersEach is how many users an event has when the measuring begins. Each mark is for any event and any user.
	usersEach int
	users     int
	uuids     bool
}

// steadyLoad is the workload in which the bytes that Redis appends to its AOF are compared.
// Those are also what it sends to each replica. It goes by a simulated clock, on a server of its own.
type steadyLoad struct {
	bed                *testbed
	workload           *workload
	perSecond, seconds int
}

func newSteadyLoad(bed *testbed, perSecond, seconds int) steadyLoad {
	description := fmt.Sprintf("Bytes a mark, as one process takes %s marks a second for %d simulated seconds, "+
		"with its folding and packing.\nEach mark is for any user in any event, and the events have their users from earlier that day.",
		withCommas(perSecond), seconds)
	return steadyLoad{bed, &workload{name: "Appended to the AOF", description: description}, perSecond, seconds}
}

func (s steadyLoad) perMark(plan steadyPlan) comparison {
	question := fmt.Sprintf("%s events of %s", withCommas(plan.events), withCommas(plan.usersEach))
	if plan.events == 1 {
		question = "one event of " + withCommas(plan.usersEach)
	}
	kind := "integer IDs"
	if plan.uuids {
		kind = "UUIDs"
	}
	onNewServer := func(run func(*steadyRun, context.Context) (float64, error)) measurement {
		return func(ctx context.Context) (float64, error) { return s.onNewServer(ctx, plan, run) }
	}
	return comparison{
		workload: s.workload,
		question: fmt.Sprintf("%s, out of %s %s", question, withCommas(plan.users), kind),
		unit:     inBytes,
		rounds:   1,
		rollcall: onNewServer((*steadyRun).rollcall),
		peers:    []contender{{viaZadd.String(), onNewServer((*steadyRun).zadd)}},
	}
}

func (s steadyLoad) onNewServer(
	ctx context.Context, plan steadyPlan, run func(*steadyRun, context.Context) (float64, error),
) (_ float64, err error) {
	dir, err := os.MkdirTemp(s.bed.tempDir, "aof")
	if err != nil {
		return 0, err
	}
	defer os.RemoveAll(dir)
	server, err := redisproc.Start(dir, "--appendonly", "yes", "--appendfsync", "no", "--auto-aof-rewrite-percentage", "0")
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, server.Kill()) }()
	rdb, err := newClient("redis://" + server.Addr())
	if err != nil {
		return 0, err
	}
	defer rdb.Close()

	ids := make([]string, 0, plan.users)
	if plan.uuids { // they are made once, since each is marked many times
		for number := range uint32(plan.users) {
			ids = append(ids, uuidOf(number))
		}
	}
	return run(&steadyRun{load: s, plan: plan, rdb: rdb, uuids: ids, random: rand.New(rand.NewPCG(1, 1))}, ctx)
}

// steadyRun is one contender's turn.
type steadyRun struct {
	load   steadyLoad
	plan   steadyPlan
	rdb    *redis.Client
	uuids  []string
	random *rand.Rand
}

func (r *steadyRun) idOf(number uint32) string {
	if r.plan.uuids {
		return r.uuids[number]
	}
	return strconv.Itoa(int(number))
}

func (r *steadyRun) drawMark() (event, id string) {
	return eventName(r.random.IntN(r.plan.events)), r.idOf(r.random.Uint32N(uint32(r.plan.users)))
}

// bytesEach returns what work appends for each of so many marks.
func (r *steadyRun) bytesEach(ctx context.Context, marks int, work func() error) (float64, error) {
	size := func() (float64, error) {
		info := r.rdb.InfoMap(ctx, "persistence")
		bytes, err := strconv.ParseFloat(info.Item("Persistence", "aof_current_size"), 64)
		return bytes, cmp.Or(info.Err(), err)
	}
	before, err := size()
	if err := cmp.Or(err, work()); err != nil {
		return 0, err
	}
	after, err := size()
	return (after - before) / float64(marks), err
}

// zadd needs no long run, since each mark costs the same.
func (r *steadyRun) zadd(ctx context.Context) (float64, error) {
	pipe := r.rdb.Pipeline()
	for second := range r.load.perSecond {
		event, id := r.drawMark()
		pipe.ZAdd(ctx, event, redis.Z{Score: float64(historyEnd.Unix() + int64(second)), Member: id})
	}
	return r.bytesEach(ctx, pipe.Len(), func() error {
		_, err := pipe.Exec(ctx)
		return err
	})
}

func (r *steadyRun) rollcall(ctx context.Context) (_ float64, err error) {
	clock := config.NewManualClock(historyEnd)
	agg, err := openAggregator(ctx, r.rdb, func(c *config.Config) { c.Clock = clock })
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, agg.Close(ctx)) }()
	// An aggregator starts its tasks by the machine's clock, so they are run here as often as it would.
	compactor := compact.New(store.New(r.rdb, store.Config{Prefix: config.Default().Prefix, Now: clock.Now}))
	if err := r.fillDay(ctx, agg); err != nil {
		return 0, err
	}
	if err := cmp.Or(compactor.Fold(ctx, bitpage.AllLanes), compactor.Pack(ctx)); err != nil {
		return 0, err
	}

	var want exactSet
	bytes, err := r.bytesEach(ctx, r.load.perSecond*r.load.seconds, func() (err error) {
		for second := 1; second <= r.load.seconds && err == nil; second++ {
			err = r.markForASecond(ctx, agg, &want)
			clock.Advance(time.Second)
			if second%5 == 0 {
				err = cmp.Or(err, compactor.FoldAll(ctx))
			}
			if second%60 == 0 {
				err = cmp.Or(err, compactor.Pack(ctx))
			}
		}
		return err
	})
	if err != nil {
		return 0, err
	}
	return bytes, verifyRollcall(ctx, agg, aggregator.Between(historyEnd, time.Time{}), &want)
}

// fillDay also marks each UUID once, since a name costs about 100 bytes more when it is first seen.
func (r *steadyRun) fillDay(ctx context.Context, agg *aggregator.Aggregator) error {
	const marksInFlush = 500_000
	earlier := historyEnd.Add(-3 * time.Hour)
	batch := []aggregator.Marks{{At: earlier, IDs: r.uuids}}
	for event := range r.plan.events {
		ids := mapSlice(ascendingIDs(r.plan.usersEach, r.plan.users, r.random), r.idOf)
		batch = append(batch, aggregator.Marks{Event: eventName(event), At: earlier, IDs: ids})
		if len(batch)*r.plan.usersEach >= marksInFlush || event == r.plan.events-1 {
			if err := agg.MarkBatchSync(ctx, batch...); err != nil {
				return err
			}
			batch = nil
		}
	}
	return nil
}

func (r *steadyRun) markForASecond(ctx context.Context, agg *aggregator.Aggregator, marked *exactSet) error {
	batch := make([]aggregator.Marks, r.load.perSecond)
	for i := range batch {
		event, id := r.drawMark()
		batch[i] = aggregator.Marks{Event: event, IDs: []string{id}}
		marked.add(userOf(id))
	}
	return agg.MarkBatchSync(ctx, batch...)
}
