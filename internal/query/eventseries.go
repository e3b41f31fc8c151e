package query

import (
	"context"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/ident"
	"github.com/rollcall/rollcall/internal/redisrun"
	"github.com/rollcall/rollcall/internal/store"
	"github.com/rollcall/rollcall/internal/store/read"
)

// StepCounts is the number of a pattern's users in one step, and that of each event which has any.
type StepCounts struct {
	Users int
	Each  map[string]int
}

// EventCount returns how many events a selector of the reading has, in the registry or pending. A name counts as one.
func (r *Reading) EventCount(selector string) int {
	if !ident.IsPattern(selector) {
		return 1
	}
	count := r.stored.EventCount(selector)
	for event := range r.pendingEventsOf(selector) {
		if !r.stored.Knows(event) {
			count++
		}
	}
	return count
}

// CountStepsByEvent counts the users of each of a pattern's steps, event by event.
//
// For a step that is over, the cache keeps each page's counts. The running step changes with every flush,
// so it is counted as a list of events is, from users whom the journal keeps current.
func (r *Reading) CountStepsByEvent(ctx context.Context, steps []store.Source) ([]StepCounts, error) {
	if len(steps) == 0 {
		return nil, nil
	}
	// A count takes about this much in its step's map and in the totals, and its event may be a source.
	const countBytes = 128
	if err := r.reserveMore(ctx, len(steps)*r.EventCount(steps[0].Event)*countBytes); err != nil {
		return nil, err
	}

	last := steps[len(steps)-1]
	if last.End <= r.attempt.Now.Unix() {
		return r.countClosedSteps(ctx, steps)
	}
	counts, err := r.countClosedSteps(ctx, steps[:len(steps)-1])
	if err != nil {
		return nil, err
	}
	running, err := r.countRunningStep(ctx, last)
	return append(counts, running), err
}

func (r *Reading) countRunningStep(ctx context.Context, step store.Source) (StepCounts, error) {
	counter := newEventCounter(step.Cover)
	counter.groups = []string{step.Event}
	counter.plan()
	if err := counter.read(ctx, r); err != nil {
		return StepCounts{}, err
	}
	// The union comes last, so that marks which land meanwhile cannot leave it below one of its events.
	users, err := r.count(ctx, []store.Source{step})
	return StepCounts{Users: users, Each: counter.counts}, err
}

func (r *Reading) countClosedSteps(ctx context.Context, steps []store.Source) ([]StepCounts, error) {
	if len(steps) == 0 {
		return nil, nil
	}
	s := closedSteps{reading: r, totals: newEventTotals(r.stored.Events(steps[0].Event), len(steps))}
	sum := stepSum[*pageCounts]{
		name: "count by event", count: s.count, add: s.totals.add, addWhole: s.totals.addWhole, bytes: (*pageCounts).bytes,
	}
	if err := sum.run(ctx, r, steps); err != nil {
		return nil, err
	}
	return s.totals.byStep(), nil
}

// closedSteps is one query's work on the steps that are over.
type closedSteps struct {
	reading *Reading
	totals  *eventTotals
}

// count reads some pages of some steps, and calls visit with the counts of each.
func (s closedSteps) count(
	ctx context.Context, steps []store.Source, pages []bitpage.Page, visit func(page bitpage.Page, step int, counts *pageCounts),
) error {
	r := s.reading
	plan := read.Plan{Pages: pages, SkipResults: true}
	var stepOfSource []int
	for step, source := range steps {
		// The events with keys of their own come first, so that the visit to the step's sheets has all its users.
		for _, event := range append(r.stored.Owners(source), source.Event) {
			plan.Sources = append(plan.Sources, store.Source{Event: event, Cover: source.Cover})
			stepOfSource = append(stepOfSource, step)
		}
	}

	outsideSheets := map[string]bitpage.Parts{}
	plan.Visit = func(_ bitpage.Page, source int, users bitpage.Parts) error {
		if len(users) > 0 {
			outsideSheets[plan.Sources[source].Event] = users
		}
		return nil
	}
	plan.VisitEvents = func(page bitpage.Page, source int, inSheets read.UsersByEvent, _ read.EventLog) error {
		defer clear(outsideSheets)
		s.addPending(outsideSheets, plan.Sources[source], page)
		visit(page, stepOfSource[source], s.totals.countPage(inSheets, outsideSheets, r.Mask(page)))
		return redisrun.Diagnose(ctx.Err())
	}
	return r.stored.Read(ctx, plan)
}

// addPending adds each event's undelivered marks in one page of a step to its users.
func (s closedSteps) addPending(users map[string]bitpage.Parts, source store.Source, page bitpage.Page) {
	r := s.reading
	if len(r.appendPending(nil, source, page)) == 0 {
		return
	}
	for event := range r.pendingEventsOf(source.Event) {
		if parts := r.appendPending(users[event], store.Source{Event: event, Cover: source.Cover}, page); len(parts) > 0 {
			users[event] = parts
		}
	}
}
