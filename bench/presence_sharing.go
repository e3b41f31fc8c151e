package main

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/rollcall/rollcall/aggregator"
)

const (
	// sameLoad allows for a poll more at either end of a run, and for upkeep.
	sameLoad = 1.2
	// listenedShare divides the marks and users, since each stream keeps a map of them all.
	listenedShare = 20
)

// listener checks what a stream or a watcher has after a flush.
type listener func(flushed time.Time) error

// compareListeners has one follower with one listener and another with many, at
// once so that both follow the same marks, and returns what each has asked of Redis.
func (s *presenceSuite) compareListeners(ctx context.Context, sc *scene, listen func(f *follower, number int) (listener, error), afterMarks func()) (used [2]usage, err error) {
	var listeners []listener
	for _, count := range []int{1, s.Listeners} {
		f, err := sc.follow(ctx)
		if err != nil {
			return used, err
		}
		some := make([]listener, count)
		if err := inParallel(count, func(i int) (err error) { some[i], err = listen(f, i); return err }); err != nil {
			return used, err
		}
		listeners = append(listeners, some...)
	}
	before := mapSlice(sc.followers, func(f *follower) usage { return f.used.reading() })
	if err := sc.markFor(ctx, s.Duration, nothing); err != nil {
		return used, err
	}
	if err := sleep(ctx, 2*s.Flush); err != nil { // for the last marks to be read
		return used, err
	}
	for i, f := range sc.followers {
		used[i] = f.used.reading().since(before[i])
	}
	flushed := time.Now()
	afterMarks()
	return used, inParallel(len(listeners), func(i int) error { return listeners[i](flushed) })
}

func (s *presenceSuite) tabulateListeners(results *report, title, kind string, used [2]usage) {
	figures := results.table(fmt.Sprintf("What a process asks of Redis in %v, %s", s.Duration, title),
		column{"round trips", inNumber}, column{"commands", inNumber}, column{"read", inBytes})
	for i, name := range []string{"one", withCommas(s.Listeners)} {
		figures.add(kind+": "+name, used[i].trips, used[i].commands, used[i].bytes)
	}
	results.atMost(withCommas(s.Listeners)+" "+kind+": commands / those of one", used[1].commands/used[0].commands, sameLoad)
	results.atMost(withCommas(s.Listeners)+" "+kind+": bytes read / those of one", used[1].bytes/used[0].bytes, sameLoad)
}

func (s *presenceSuite) compareStreams(ctx context.Context, r *rig, results *report) error {
	plan := WorkerPlan{Rate: 1 + s.Rate/listenedShare, Traffic: TrafficPlan{Users: 1 + s.Users/listenedShare, Spread: s.Spread, Skew: 1}}
	return s.onScene(ctx, r, plan, nil, func(sc *scene) error {
		var want exactSet
		used, err := s.compareListeners(ctx, sc, func(f *follower, _ int) (listener, error) {
			m, err := openMirror(ctx, f)
			return func(flushed time.Time) error { return m.check(ctx, flushed, &want) }, err
		}, func() { sc.marked(&want) })
		s.tabulateListeners(results, "for streams that each have a Live of their own", "streams", used)
		return err
	})
}

func (s *presenceSuite) compareWatchers(ctx context.Context, r *rig, results *report) error {
	events := s.smallEvents()
	// Half of the seats are taken in every minute so far.
	isRegular := func(seat int) bool { return seat%2 == 0 }
	past := func(line *timeline, at time.Time) error { return line.feedBatch(ctx, at, events.share(0, 2)...) }
	plan := WorkerPlan{
		Rate: 1 + s.Rate/listenedShare, Tracker: TrackerPlan{Events: events},
		Traffic: TrafficPlan{Users: events.seats(), Spread: events.seats()},
	}
	return s.onScene(ctx, r, plan, past, func(sc *scene) error {
		var seats exactSet
		isTaken := func(seat int) bool { return isRegular(seat) || seats.has(uint32(seat)) }
		used, err := s.compareListeners(ctx, sc, func(f *follower, number int) (listener, error) {
			watcher, err := f.watch(ctx, eventName(number), s.Flush)
			return func(flushed time.Time) error {
				count, err := countAfter(ctx, flushed, watcher.Count)
				return cmp.Or(err, checkCount(count.Users, sparseSet(events.usersOf(number, isTaken)).count()))
			}, err
		}, func() { sc.marked(&seats) })
		s.tabulateListeners(results, "for watchers of different events among "+withCommas(s.Events), "watchers", used)
		return err
	})
}

// watch returns once the watcher has a count.
func (f *follower) watch(ctx context.Context, name string, interval time.Duration) (*aggregator.Watcher, error) {
	event, err := f.Event(name)
	if err != nil {
		return nil, err
	}
	watcher := event.Watch(online, interval)
	_, err = countAfter(ctx, time.Time{}, watcher.Count)
	return watcher, err
}
