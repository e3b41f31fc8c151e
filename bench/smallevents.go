package main

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/rollcall/rollcall/aggregator"
)

// SmallEvents is many events with a few users each. A seat is one user's place
// in one event; they are numbered from 0, so that traffic can be made of them.
type SmallEvents struct {
	Count, Users, Spread int
	Draw                 int // another number seats other users
}

func eventName(event int) string { return "course:" + strconv.Itoa(event) }

func (e SmallEvents) String() string {
	return fmt.Sprintf("%s events of %s users over %s IDs", withCommas(e.Count), withCommas(e.Users), withCommas(e.Spread))
}

func (e SmallEvents) seats() int { return e.Count * e.Users }

// seat draws from the whole spread, so now and then two seats of an event have one user.
func (e SmallEvents) seat(number int) (event int, id uint32) {
	return number / e.Users, uint32(scramble(uint64(e.Draw)<<32|uint64(number)) % uint64(e.Spread))
}

// usersOf returns the users in those of an event's seats that are taken.
func (e SmallEvents) usersOf(event int, taken func(seat int) bool) (ids []string) {
	for seat := event * e.Users; seat < (event+1)*e.Users; seat++ {
		if _, id := e.seat(seat); taken(seat) {
			ids = append(ids, user{number: id}.String())
		}
	}
	return ids
}

func everySeat(int) bool { return true }

// share returns the marks of one of so many equal parts of the seats.
func (e SmallEvents) share(part, parts int) (batch []aggregator.Marks) {
	for event := range e.Count {
		if ids := e.usersOf(event, func(seat int) bool { return seat%parts == part }); len(ids) > 0 {
			batch = append(batch, aggregator.Marks{Event: eventName(event), IDs: ids})
		}
	}
	return batch
}

// checkEvent compares an event's listed users and their number with the truth.
func checkEvent(ctx context.Context, agg *aggregator.Aggregator, name string, window aggregator.Window, ids []string) error {
	event, err := agg.Event(name)
	if err != nil {
		return err
	}
	set, err := event.Active(ctx, window)
	if err != nil {
		return err
	}
	var got []string
	for id, err := range set.IDs(ctx) {
		if err != nil {
			return err
		}
		got = append(got, id)
	}
	want := sparseSet(ids)
	if err := cmp.Or(checkUsers(sparseSet(got), want), checkCount(set.Count(), want.count())); err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return nil
}

// closedDayMemory marks every seat in the course of the timeline's day, and
// returns Redis's memory once that day's minutes and hours have expired.
func (e SmallEvents) closedDayMemory(ctx context.Context, line *timeline, patience time.Duration, results *report) (float64, error) {
	const hours, pastHoursRetention = 24, 9 * 24 * time.Hour
	midnight := line.clock.Now()
	// Two hours of the next day follow, in which upkeep finishes with this one.
	for hour := range hours + 2 {
		if err := line.feedBatch(ctx, midnight.Add(time.Duration(hour)*time.Hour), e.share(hour, hours)...); err != nil {
			return 0, err
		}
	}
	if err := cmp.Or(line.skip(ctx, pastHoursRetention), line.settle(ctx, patience, results)); err != nil {
		return 0, err
	}
	for event := range e.Count {
		if err := checkEvent(ctx, line.feeder, eventName(event), dayOf(midnight), e.usersOf(event, everySeat)); err != nil {
			return 0, err
		}
	}
	return line.rig.memoryOf(ctx, line.namespace+":*")
}

// lastMidnight is where a timeline for closedDayMemory starts.
var lastMidnight = timelineEnd.Truncate(24 * time.Hour)

func dayOf(at time.Time) aggregator.Window { return aggregator.Period(at.Format(time.DateOnly)) }
