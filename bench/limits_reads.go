package main

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/rollcall/rollcall/aggregator"
)

const (
	mostDormantBytes = 1e6
	mostRepeatShare  = 0.1
	repeatArrivals   = 1000 // marks a second
)

// findDormant asks for the user whose last day takes the longest search.
func (a archiveRun) findDormant(ctx context.Context) error {
	const title = "last seen of a user of the first day alone"
	a.rig.progress("limits: %s", title)
	id, firstDay := user{number: a.dormant()}.String(), a.startOf(0)
	first, read, err := a.rig.firstAnswers(ctx, coldProcesses, a.options(), exactly(0), func(agg *aggregator.Aggregator) counter {
		return wrongCells([]int{int(firstDay.Unix())}, func(ctx context.Context) ([]int, error) {
			sightings, err := agg.LastSeen(ctx, aggregator.Period("all"), []string{id})
			return []int{int(sightings.Seen[id].At.Truncate(24 * time.Hour).Unix())}, err
		})
	})
	if err != nil {
		return fmt.Errorf("%s: %w", title, err)
	}
	a.figures.add(title, mean(first.latencies), unmeasured, unmeasured, unmeasured, unmeasured)
	a.results.atMostIn(inBytes, title+": bytes read", read.bytes, mostDormantBytes)
	return nil
}

// askAgain has one sidecar answer the same question twice, as for a dashboard that refreshes.
func (a archiveRun) askAgain(ctx context.Context) error {
	today := &a.days[len(a.days)-1]
	arriving, err := newArrivals(ctx, a.timeline, a.spread, func(_ context.Context, users []uint32) error {
		today.addNumbers(users)
		clear(a.tables)
		return nil
	})
	if err != nil {
		return err
	}
	figures := a.results.table(fmt.Sprintf("One sidecar is asked again while %s marks a second arrive", withCommas(repeatArrivals)),
		column{"first time", inSeconds}, column{"read", inBytes}, column{"second time", inSeconds}, column{"read again", inBytes})
	a.results.note("Bytes read by a sidecar are all that Redis sent meanwhile, to the writers too.")
	for _, current := range []func() wholeQuestion{a.wholeCount, func() wholeQuestion { return a.wholeTable(newCohorts) }} {
		title := current().title
		a.rig.progress("limits: %s, twice", title)
		first, again, err := a.askTwice(ctx, arriving, current)
		if err != nil {
			return fmt.Errorf("%s, twice: %w", title, err)
		}
		figures.add(title, first.seconds, first.read, again.seconds, again.read)
		a.results.atMostIn(inFraction, title+", repeated: bytes read / the first time's", again.read/first.read, mostRepeatShare)
	}
	return nil
}

// answer is a sidecar's, with what it cost.
type answer struct {
	cells         []int
	seconds, read float64
}

func (a archiveRun) askTwice(ctx context.Context, arriving *arrivals, current func() wholeQuestion) (first, again answer, err error) {
	s, err := a.startSidecar(ctx, a.rig.redisURL)
	if err != nil {
		return first, again, err
	}
	defer s.kill()
	before := current()
	ask := func(into *answer) error {
		work, err := a.rig.workDuring(ctx, func() error {
			return timed(&into.seconds, func() (err error) { into.cells, err = s.cells(ctx, before.path); return err })
		})
		into.read = work.sent
		return err
	}
	if err = ask(&first); err == nil {
		err = checkCells(first.cells, before.want)
	}
	if err != nil {
		return first, again, err
	}
	err = arriving.during(ctx, repeatArrivals, &a.days[len(a.days)-1], func(judge) error {
		// Long enough for every writer to have flushed, however fast the answer is.
		return cmp.Or(sleep(ctx, defaultFlushInterval*3/2), ask(&again))
	})
	if err != nil {
		return first, again, err
	}
	// The bounds would let a stale answer pass, which the exact one after them does not.
	after := current()
	return first, again, cmp.Or(checkCellsBetween(again.cells, before.want, after.want), s.check(ctx, after.question))
}
