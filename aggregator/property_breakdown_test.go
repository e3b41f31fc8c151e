package aggregator_test

import (
	"fmt"
	"slices"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/testkit"
)

func (a asking) seriesByEvent() {
	breakdown := testkit.Get(a.handle.SeriesByEvent(ctx, a.q.window(), a.q.step))(a.t)
	series := aggregator.Series{Coverage: breakdown.Coverage}
	for _, point := range breakdown.Points {
		series.Points = append(series.Points, point.Point)
		for _, event := range a.eventsOf(keysOf(point.Counts)) {
			size, isListed := point.Counts[event]
			if isListed && size == 0 {
				a.fail("%s is listed at %v without users", event, point.From)
			}
			a.wantSize(fmt.Sprint(event, " at ", point.From), size, a.users(event, point.From, point.To))
		}
	}
	a.wantSeries(series)
}

func (a asking) lastSeenByEvent() {
	sightings := testkit.Get(a.handle.LastSeenByEvent(ctx, a.q.window(), a.q.ids))(a.t)
	a.wantSightings(a.q.event, sightings.Seen, sightings.Coverage)
	byEvent := map[string]map[string]aggregator.Sighting{}
	for id, events := range sightings.ByEvent {
		for event, sighting := range events {
			if byEvent[event] == nil {
				byEvent[event] = map[string]aggregator.Sighting{}
			}
			byEvent[event][id] = sighting
		}
	}
	for _, event := range a.eventsOf(keysOf(byEvent)) {
		a.wantSightings(event, byEvent[event], sightings.Coverage)
	}
}

// eventsOf returns the events that the question is about. It fails if an answer has listed any other.
func (a asking) eventsOf(listed []string) []string {
	events := slices.DeleteFunc(a.events(), func(event string) bool { return !testkit.Selects(a.q.event, event) })
	if others := testkit.Without(listed, events); len(others) > 0 {
		a.fail("the answer has the events %q", others)
	}
	return events
}
