package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"runtime"
	"strings"
	"time"

	"github.com/DataDog/datadog-go/v5/statsd"

	"github.com/rollcall/rollcall/aggregator"
)

type namesSuite struct {
	Active    int           `default:"100000" help:"IDs of each kind that are marked again and again."`
	Users     int           `default:"1000000" help:"UUIDs that each minute's users are drawn from."`
	PerMinute int           `default:"10000" help:"Users a minute."`
	PackWait  time.Duration `default:"60s" help:"Longest wait for closed buckets to be packed."`
}

func (*namesSuite) name() string { return "names" }

func (s *namesSuite) check() error {
	if s.PerMinute > s.Users {
		return fmt.Errorf("--per-minute is %d but --users is %d: lower the one or raise the other", s.PerMinute, s.Users)
	}
	return cmp.Or(positive("--active", s.Active), positive("--per-minute", s.PerMinute))
}

func (s *namesSuite) run(ctx context.Context, r *rig, results *report) error {
	for _, step := range []func(context.Context, *timeline, *report) error{s.compareRepeats, s.compareIntegers, s.countRoundTrips, s.compareMemory} {
		err := r.onTimeline(ctx, lastMinutes(longWindow, timelineEnd)[0], func(line *timeline) error { return step(ctx, line, results) })
		if err != nil {
			return err
		}
	}
	return nil
}

// uuidOf is distinct for each number, and looks random.
func uuidOf(number int) string {
	high, low := scramble(uint64(number)), scramble(^uint64(number))
	return fmt.Sprintf("%08x-%04x-%04x-%04x-%012x", high>>32, high>>16&0xffff, high&0xffff, low>>48, low&(1<<48-1))
}

// newUUIDs adds count UUIDs to the truth and returns them.
func newUUIDs(truth *exactSet, count int) []string {
	ids := make([]string, count)
	for i := range ids {
		ids[i] = uuidOf(len(truth.names))
		truth.add(user{name: ids[i]})
	}
	return ids
}

type nopCloser struct{ io.Writer }

func (nopCloser) Close() error { return nil }

func (s *namesSuite) compareRepeats(ctx context.Context, line *timeline, results *report) error {
	line.rig.progress("names: repeat marks")
	// Aggregating in the client, and never sending during the run, is its best case.
	peer, err := statsd.NewWithWriter(nopCloser{io.Discard},
		statsd.WithClientSideAggregation(), statsd.WithAggregationInterval(time.Hour), statsd.WithoutTelemetry(), statsd.WithoutOriginDetection())
	if err != nil {
		return err
	}
	var truth exactSet
	ids := newUUIDs(&truth, s.Active)
	marks := []func(string) error{line.feeder.MarkString, func(id string) error { return peer.Set("active", id, nil, 1) }}
	for _, id := range ids {
		err = cmp.Or(err, marks[0](id), marks[1](id))
	}
	// As with requests: in another order, and each a fresh copy that is at hand in the cache.
	rand.New(rand.NewPCG(1, 1)).Shuffle(len(ids), func(i, j int) { ids[i], ids[j] = ids[j], ids[i] })
	for i := range ids {
		ids[i] = strings.Clone(ids[i])
	}
	if err := cmp.Or(err, line.feeder.Flush(ctx)); err != nil {
		return errors.Join(err, peer.Close())
	}

	const rounds = 21
	seconds := make([][]float64, len(marks))
	for range rounds {
		for i, mark := range marks {
			began := time.Now()
			for _, id := range ids {
				if failure := mark(id); failure != nil {
					err = failure
				}
			}
			seconds[i] = append(seconds[i], time.Since(began).Seconds()/float64(len(ids)))
		}
	}
	allocations := allocationsPer(len(ids), func(i int) { err = cmp.Or(err, marks[0](ids[i])) })
	if err := cmp.Or(err, peer.Close(), checkWindow(ctx, line.feeder, aggregator.Last(time.Minute), &truth)); err != nil {
		return err
	}
	figures := results.table("A repeat mark among "+withCommas(s.Active)+" UUIDs", column{"time", inSeconds})
	figures.add("rollcall MarkString", median(seconds[0]))
	figures.add("datadog-go Set", median(seconds[1]))
	results.atLeast("repeat MarkString: faster than datadog-go's Set", median(seconds[1])/median(seconds[0]), 2)
	results.note("A repeat MarkString makes %.2f allocations.", allocations)
	return nil
}

func allocationsPer(calls int, call func(i int)) float64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	for i := range calls {
		call(i)
	}
	runtime.ReadMemStats(&after)
	return float64(after.Mallocs-before.Mallocs) / float64(calls)
}

func (s *namesSuite) countRoundTrips(ctx context.Context, line *timeline, results *report) error {
	line.rig.progress("names: round trips")
	rdb, err := newClient(line.rig.redisURL)
	if err != nil {
		return err
	}
	defer func() { _ = rdb.Close() }()
	var used meter
	rdb.AddHook(&used)
	agg, err := openAggregator(ctx, rdb, line.options(aggregator.WithFlushInterval(time.Hour))...)
	if err != nil {
		return err
	}
	var truth exactSet
	deliver := func(names int) (perFlush float64) {
		ids, flushes, before := newUUIDs(&truth, names), agg.Stats().Flushes, used.pipelines.Load()
		err = cmp.Or(err, agg.MarkBatchSync(ctx, aggregator.Marks{IDs: ids}))
		return float64(used.pipelines.Load()-before) / float64(agg.Stats().Flushes-flushes)
	}
	deliver(100) // loads the scripts and opens the lanes
	few, many := deliver(max(s.Active/1000, 1)), deliver(s.Active)
	if err := cmp.Or(err, agg.Close(ctx), checkWindow(ctx, line.feeder, aggregator.Last(time.Minute), &truth)); err != nil {
		return err
	}
	figures := results.table("A flush of new names", column{"round trips", inNumber})
	figures.add(withCommas(max(s.Active/1000, 1))+" names", few)
	figures.add(withCommas(s.Active)+" names", many)
	results.atMost("1,000x the new names: round trips", many/few, 2)
	return nil
}

func (s *namesSuite) compareMemory(ctx context.Context, line *timeline, results *report) error {
	r, peerNamespace := line.rig, line.rig.namespace("sets")
	r.progress("names: feeding %d minutes", longWindow)
	var truth exactSet
	for _, at := range lastMinutes(longWindow, timelineEnd) {
		var ids []string
		for _, number := range distinctIDs(s.PerMinute, s.Users, uint64(at.Unix())) {
			ids = append(ids, uuidOf(int(number)))
			truth.add(user{name: ids[len(ids)-1]})
		}
		if err := cmp.Or(line.feedBatch(ctx, at, aggregator.Marks{IDs: ids}), r.rdb.SAdd(ctx, minuteKey(peerNamespace, at), ids).Err()); err != nil {
			return err
		}
	}
	if err := cmp.Or(line.settle(ctx, s.PackWait, results), checkWindow(ctx, line.feeder, windowOfLast(longWindow, timelineEnd), &truth)); err != nil {
		return err
	}
	var ours, ordinals, names, peer float64
	for pattern, bytes := range map[string]*float64{
		line.namespace + ":*": &ours, line.namespace + ":*:ordinals": &ordinals, line.namespace + ":*:names": &names, peerNamespace + ":*": &peer,
	} {
		var err error
		if *bytes, err = r.memoryOf(ctx, pattern); err != nil {
			return err
		}
	}
	figures := results.table(fmt.Sprintf("2 h at %s UUIDs a minute, drawn from %s; %s were seen", withCommas(s.PerMinute), withCommas(s.Users), withCommas(truth.count())),
		column{"Redis memory", inBytes})
	figures.add("rollcall, all tiers and the dictionary", ours)
	figures.add("the dictionary, per name", (ordinals+names)/float64(truth.count()))
	figures.add("120 Redis sets", peer)
	results.atLeast("2 h of UUIDs: less memory than Redis sets", peer/ours, 1)
	return r.removeKeys(ctx, peerNamespace+":*")
}
