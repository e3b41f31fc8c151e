package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"
)

// following is what one process costs by keeping a crowd in memory. CPU is in cores.
type following struct {
	redisCPU, ownCPU float64
	bytesPerSecond   float64
	heapPerUser      float64
	loadSeconds      float64
}

func (f following) addTo(figures *table, name string) {
	figures.add(name, f.redisCPU, f.bytesPerSecond, f.ownCPU, f.heapPerUser, f.loadSeconds)
}

func (s *presenceSuite) followCrowd(ctx context.Context, r *rig, results *report) error {
	// A tenth of the crowd has yet to come, and as many have passed by and leave as the window slides.
	crowd := distinctIDs(s.Crowd, s.Spread, 0)
	regulars, passing := crowd[s.Crowd/10:], Activity{PerMinute: s.Crowd / 10 / onlineMinutes, Spread: s.Spread}
	var fed []time.Time
	past := func(line *timeline, at time.Time) error {
		fed = append(fed, at)
		return line.feed(ctx, at, append(passing.usersAt(at), regulars...), 1)
	}
	var ours following
	var fleetCPU float64
	plan := WorkerPlan{Rate: s.Rate, Traffic: TrafficPlan{Users: s.Crowd, Spread: s.Spread}}
	err := s.onScene(ctx, r, plan, past, func(sc *scene) (err error) {
		ours, err = s.measureViewers(ctx, sc, func(got Snapshot) error {
			want := sc.marked(new(exactSet))
			want.addNumbers(regulars)
			for _, at := range fed {
				if !at.Before(got.From) {
					want.addNumbers(passing.usersAt(at))
				}
			}
			return checkIDs(got.IDs, want)
		})
		if err != nil {
			return err
		}
		alone, err := r.workDuring(ctx, func() error { return sc.markFor(ctx, s.Brief, nothing) })
		fleetCPU = alone.cpuSeconds / s.Brief.Seconds()
		ours.redisCPU = (ours.redisCPU - fleetCPU) / float64(s.Followers)
		ours.bytesPerSecond = (ours.bytesPerSecond - alone.sent/s.Brief.Seconds()) / float64(s.Followers)
		return err
	})
	if err != nil {
		return err
	}
	peer, err := s.followSortedSet(ctx, r, crowd)
	if err != nil {
		return fmt.Errorf("sorted set: %w", err)
	}
	figures := results.table(fmt.Sprintf("A process that follows %s online users, while the fleet marks %s a second", withCommas(s.Crowd), withCommas(s.Rate)),
		column{"Redis CPU", inFraction}, column{"read/s", inBytes}, column{"own CPU", inFraction}, column{"heap/user", inBytes}, column{"load", inSeconds})
	ours.addTo(figures, "rollcall")
	peer.addTo(figures, "ZRANGEBYSCORE of each interval's marks")
	results.note("A follower's Redis CPU is what %d of them add to the fleet's own %s of a core, divided among them.", s.Followers, inFraction.format(figure(fleetCPU)))
	results.atMostIn(inFraction, "following a crowd: share of a Redis core", ours.redisCPU, 0.02)
	results.atMostIn(inBytes, "following a crowd: heap per user", ours.heapPerUser, 100)
	return nil
}

// measureViewers returns Redis's CPU and bytes in all, and the other figures for one viewer.
func (s *presenceSuite) measureViewers(ctx context.Context, sc *scene, check func(Snapshot) error) (f following, err error) {
	viewers, loads := make([]*child, s.Followers), make([]float64, s.Followers)
	for i := range viewers {
		if viewers[i], err = startChild(); err != nil {
			return f, err
		}
		defer viewers[i].kill()
		if loads[i], err = ask[float64](ctx, viewers[i], "Viewer.Load", sc.plan); err != nil {
			return f, err
		}
	}
	before := mean(mapSlice(viewers, (*child).cpuSecondsSoFar))
	work, err := sc.rig.workDuring(ctx, func() error { return sc.markFor(ctx, s.Duration, nothing) })
	if err != nil {
		return f, err
	}
	seconds := s.Duration.Seconds()
	f = following{
		redisCPU: work.cpuSeconds / seconds, bytesPerSecond: work.sent / seconds, loadSeconds: median(loads),
		ownCPU: (mean(mapSlice(viewers, (*child).cpuSecondsSoFar)) - before) / seconds,
	}
	heaps := make([]float64, len(viewers))
	err = inParallel(len(viewers), func(i int) (err error) {
		if heaps[i], err = ask[float64](ctx, viewers[i], "Viewer.HeapPerUser", none{}); err != nil {
			return err
		}
		snapshot, err := ask[Snapshot](ctx, viewers[i], "Viewer.Snapshot", none{})
		return cmp.Or(err, check(snapshot))
	})
	f.heapPerUser = quantile(heaps, 1)
	return f, err
}

// followSortedSet counts only the reads: neither the fleet's ZADDs nor a map to keep the users in.
func (s *presenceSuite) followSortedSet(ctx context.Context, r *rig, crowd []uint32) (f following, err error) {
	const intervals = 10
	key, ids, now := lastSeenSet(r.namespace("last-seen")), idsOfNumbers(crowd...), time.Now()
	defer func() { err = errors.Join(err, r.remove(ctx, []string{string(key)})) }()
	perInterval := min(len(ids), 1+int(float64(s.Rate)*s.Flush.Seconds()))
	f.ownCPU, f.heapPerUser = unmeasured, unmeasured
	for interval := range intervals + 1 {
		at, marked := now.Add(time.Duration(interval)*time.Second), ids
		if interval > 0 {
			marked = ids[interval*perInterval%(len(ids)-perInterval+1):][:perInterval]
		}
		if err := key.addIDs(ctx, r.rdb, at, marked); err != nil {
			return f, err
		}
		var got []string
		began := time.Now()
		work, err := r.workDuring(ctx, func() (err error) {
			got, err = r.rdb.ZRangeArgs(ctx, redis.ZRangeArgs{Key: string(key), Start: strconv.FormatInt(at.Unix(), 10), Stop: "+inf", ByScore: true}).Result()
			return err
		})
		if interval == 0 {
			f.loadSeconds = time.Since(began).Seconds()
		} else {
			f.redisCPU += work.cpuSeconds / intervals / s.Flush.Seconds()
			f.bytesPerSecond += work.sent / intervals / s.Flush.Seconds()
		}
		if err := cmp.Or(err, checkIDs(got, setOf(marked))); err != nil {
			return f, err
		}
	}
	return f, nil
}
