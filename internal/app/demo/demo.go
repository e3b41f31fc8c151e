// Package demo fills an aggregator with simulated users, so that the dashboard
// has something to show before any service sends marks.
package demo

import (
	"context"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/rollcall/rollcall/aggregator"
)

const (
	historyDays = 63

	// Older history is marked by the hour, and then by the day. Little finer
	// is kept by default, and each bucket costs time at the start.
	byMinuteFor = 3 * time.Hour
	byHourFor   = 9 * 24 * time.Hour

	// A user in a visit makes a request this often, and one to their course this often.
	requestInterval = 10 * time.Second
	lessonInterval  = 4 * time.Minute
	liveInterval    = time.Second
)

// Simulation is a made-up app's traffic.
type Simulation struct {
	agg   *aggregator.Aggregator
	users population

	day     int        // the latest whose visits have been drawn
	pending []appVisit // drawn, and not over by marked
	marked  time.Time

	connected map[appVisit]func() // each ends its connection
}

// Seed delivers the history up to now, as far back as the namespace keeps it.
func Seed(ctx context.Context, agg *aggregator.Aggregator, now time.Time) (*Simulation, error) {
	settings, err := agg.Settings(ctx)
	if err != nil {
		return nil, err
	}
	now = now.In(settings.Zone)
	s := &Simulation{
		agg:   agg,
		users: population{launch: startOfDay(now).AddDate(0, 0, -historyDays)},
		day:   -1,

		connected: map[appVisit]func(){},
		// The margin leaves out a day that would expire while it is delivered.
		marked: startOfDay(now.Add(time.Minute - min(settings.Keep.Days, (historyDays+1)*24*time.Hour))),
	}
	for s.marked.Before(now) {
		// A week at a time bounds the buffer.
		until := s.marked.AddDate(0, 0, 7)
		if until.After(now) {
			until = now
		}
		if err := agg.MarkBatchSync(ctx, s.advance(until, now)...); err != nil {
			return nil, err
		}
	}
	return s, nil
}

// Run marks and connects the simulated users as they come and go, until ctx ends.
func (s *Simulation) Run(ctx context.Context) {
	var consumer sync.WaitGroup
	defer consumer.Wait()
	consumer.Go(func() { s.consumeArrivals(ctx) })
	ticks := time.Tick(liveInterval)
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
			now := time.Now().In(s.marked.Location())
			_ = s.agg.MarkBatch(s.advance(now, now)...) // the aggregator counts refusals, and the dashboard shows them
			s.connect(now)
		}
	}
}

// consumeArrivals keeps up an arrival group for the dashboard to show.
func (s *Simulation) consumeArrivals(ctx context.Context) {
	handle := func(context.Context, aggregator.Arrival) error { return nil }
	_ = s.agg.Arrivals(ctx, "forgetting-curves", 30*time.Minute, handle) // the demo can do without it
}

// connect gives each visit that is going on a connection to its course, and ends those of the others.
func (s *Simulation) connect(now time.Time) {
	for visit, disconnect := range s.connected {
		if !now.Before(visit.end) {
			disconnect()
			delete(s.connected, visit)
		}
	}
	for _, visit := range s.pending {
		if visit.start.Before(now) && now.Before(visit.end) && s.connected[visit] == nil {
			course, _ := s.agg.Event(courseOf(visit.user)) // the names are valid
			s.connected[visit] = course.Connect(int64(visit.user))
		}
	}
}

// advance returns the marks from where the last call ended up to until.
func (s *Simulation) advance(until, now time.Time) []aggregator.Marks {
	for s.users.launch.AddDate(0, 0, s.day+1).Before(until) {
		s.day++
		s.pending = append(s.pending, s.users.visits(s.day)...)
	}

	type bucket struct {
		event string
		start time.Time
	}
	users := map[bucket][]string{}
	mark := func(event string, at time.Time, user int) {
		if !at.Before(s.marked) && at.Before(until) {
			key := bucket{event, coarsen(at, now)}
			users[key] = append(users[key], strconv.Itoa(user))
		}
	}
	for _, visit := range s.pending {
		if !visit.start.Before(until) {
			continue
		}
		if now.Sub(visit.end) < byMinuteFor {
			for at := visit.start; at.Before(visit.end); at = at.Add(requestInterval) {
				mark(aggregator.DefaultEvent, at, visit.user)
			}
			for at := visit.start; at.Before(visit.end); at = at.Add(lessonInterval) {
				mark(courseOf(visit.user), at, visit.user)
			}
		} else {
			mark(aggregator.DefaultEvent, visit.start, visit.user)
			mark(courseOf(visit.user), visit.start, visit.user)
		}
		mark(planOf(visit.user), visit.start, visit.user)
		if isStaff(visit.user) {
			mark(staffEvent, visit.start, visit.user)
		}
		mark(aggregator.DefaultEvent, visit.end, visit.user)
		if visit.goal != "" {
			mark(visit.goal, visit.end, visit.user)
		}
	}
	s.pending = slices.DeleteFunc(s.pending, func(visit appVisit) bool { return visit.end.Before(until) })
	s.marked = until

	batch := make([]aggregator.Marks, 0, len(users))
	for key, ids := range users {
		batch = append(batch, aggregator.Marks{Event: key.event, At: key.start, IDs: ids})
	}
	return batch
}

// coarsen moves a time to the start of its minute, hour or day, by its age.
func coarsen(at, now time.Time) time.Time {
	switch age := now.Sub(at); {
	case age < byMinuteFor:
		return at.Truncate(time.Minute)
	case age < byHourFor:
		midnight := startOfDay(at)
		return midnight.Add(at.Sub(midnight).Truncate(time.Hour))
	}
	return startOfDay(at)
}

func startOfDay(t time.Time) time.Time {
	year, month, day := t.Date()
	return time.Date(year, month, day, 0, 0, 0, 0, t.Location())
}
