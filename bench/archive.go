package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/rollcall/rollcall/aggregator"
)

const (
	// regular is the ID of a user who is active on every day of an archive.
	regular = 1
	// One ID in visitorEvery is active on at most one day. Without such IDs a long
	// count would equal the whole spread even if it had skipped half of the days.
	visitorEvery = 16
)

// archive is a timeline with users on each of its days, the last of which is timelineEnd's.
type archive struct {
	*timeline
	perDay, spread int
	days           []exactSet
	tables         map[cohortKind][][]int // worked out when first needed
}

// onArchive gives work an archive that is still empty.
func (r *rig) onArchive(ctx context.Context, days, perDay, spread int, work func(*archive) error) error {
	return r.onTimeline(ctx, timelineEnd.AddDate(0, 0, -1), func(line *timeline) error {
		return work(&archive{line, perDay, spread, make([]exactSet, days), map[cohortKind][][]int{}})
	})
}

func (a *archive) timeOf(day int) time.Time { return timelineEnd.AddDate(0, 0, day+1-len(a.days)) }

// dormant is a visitor of the first day, from the middle of the spread.
func (a *archive) dormant() uint32 { return uint32(a.spread/2 - a.spread/2%(visitorEvery*len(a.days))) }

// draw adds a day's users to the truth, and returns them in about ascending order, which is the fastest to mark.
func (a *archive) draw(day int) []uint32 {
	users := ascendingIDs(a.perDay, a.spread, rand.New(rand.NewPCG(uint64(day), 1)))
	for i, id := range users {
		if id%visitorEvery == 0 && int(id/visitorEvery)%len(a.days) != day {
			users[i]++
		}
	}
	users[0] = regular
	if day == 0 {
		users = append(users, a.dormant())
	}
	a.days[day].addNumbers(users)
	return users
}

// fillPast back-fills the old days, which writes only the tiers that are still
// kept, and packed at once. Yesterday is marked live, so that there is something to pack.
func (a *archive) fillPast(ctx context.Context) error {
	yesterday := len(a.days) - 2
	for day := range yesterday {
		if err := a.feedBatch(ctx, a.clock.Now(), aggregator.Marks{At: a.timeOf(day), IDs: idsOfNumbers(a.draw(day)...)}); err != nil {
			return err
		}
	}
	return a.feed(ctx, a.timeOf(yesterday), a.draw(yesterday), 1)
}

// turnDay marks today's users, and packs yesterday's.
func (a *archive) turnDay(ctx context.Context) error {
	return a.feed(ctx, timelineEnd, a.draw(len(a.days)-1), 1)
}

// question is a request to the sidecar and the numbers in its right answer.
type question struct {
	path string
	want []int
}

func (a *archive) countSince(day int) question {
	var users exactSet
	for _, later := range a.days[day:] {
		users.addBitmap(later.bitmap)
	}
	window := "period=all"
	if day > 0 {
		window = "from=" + a.timeOf(day).Format(time.DateOnly)
	}
	return question{"/v1/active/count?" + window, []int{users.count()}}
}

func (a *archive) retentionSince(day int, kind cohortKind) question {
	if a.tables[kind] == nil {
		a.rig.progress("working out the exact table of %s users", kind)
		a.tables[kind] = exactRetention(a.days, kind)
	}
	q := question{path: fmt.Sprintf("/v1/retention?cohort=%s&from=%s", kind, a.timeOf(day).Format(time.DateOnly))}
	for _, returned := range a.tables[kind][day:] {
		q.want = append(append(q.want, returned[0]), returned...) // the size comes first
	}
	return q
}

// checkErased wants the regular gone from every day, and everyone else still counted.
func (a *archive) checkErased(ctx context.Context) error {
	id := user{number: regular}.String()
	sightings, err := a.feeder.LastSeen(ctx, aggregator.Period("all"), []string{id})
	if err != nil {
		return err
	}
	if sighting, found := sightings.Seen[id]; found {
		return fmt.Errorf("%w: user %s was erased, but is last seen at %v", errWrongAnswer, id, sighting.At)
	}
	series, err := a.feeder.Series(ctx, aggregator.Between(a.timeOf(0), time.Time{}), aggregator.Day)
	if err != nil {
		return err
	}
	return checkCells(mapSlice(series.Points, func(p aggregator.Point) int { return p.Users }),
		mapSlice(a.days, func(day exactSet) int { return day.count() - 1 }))
}
