package api

import (
	"context"
	"maps"
	"slices"
	"strconv"

	"github.com/rollcall/rollcall/aggregator"
)

// This file has what the queries need that can answer by event.

// byEventParam comes last among a query's parameters, so that the other arguments of a generated client keep their places.
func byEventParam(description, help string) Param {
	return Param{Name: "by", Schema: oneOf("event"), Description: description, Help: help, Switch: "by-event"}
}

// IsByEvent reports whether the answer is to have each of a pattern's events apart.
func (p Params) IsByEvent() bool { return p.Get("by") == "event" }

// Series answers GET /v1/series.
type Series struct {
	Points []Point `json:"points"`
	aggregator.Coverage
}

// Point is a point of a series. Counts is nil unless it was asked for.
type Point struct {
	aggregator.Point
	Counts map[string]int `json:"counts,omitzero"`
}

func askSeries(ctx context.Context, r Request) (Series, error) {
	if r.Params.IsByEvent() {
		return askSeriesByEvent(ctx, r)
	}
	series, err := r.Event.RollingSeries(ctx, r.Window, r.Params.Step(), r.Params.Int("rolling"))
	reply := Series{Points: make([]Point, len(series.Points)), Coverage: series.Coverage}
	for i, point := range series.Points {
		reply.Points[i].Point = point
	}
	return reply, err
}

func askSeriesByEvent(ctx context.Context, r Request) (Series, error) {
	if r.Params.Int("rolling") > 1 {
		return Series{}, Errorf(BadRequest, "a rolling series has no counts by event; "+
			"leave out rolling, or ask for each event's rolling series by itself")
	}
	breakdown, err := r.Event.SeriesByEvent(ctx, r.Window, r.Params.Step())
	reply := Series{Points: make([]Point, len(breakdown.Points)), Coverage: breakdown.Coverage}
	for i, point := range breakdown.Points {
		reply.Points[i] = Point(point)
	}
	return reply, err
}

func printSeries(series Series, params Params) Printout {
	if params.IsByEvent() {
		return printSeriesByEvent(series, params.Event())
	}
	plain := aggregator.Series{Coverage: series.Coverage}
	for _, point := range series.Points {
		plain.Points = append(plain.Points, point.Point)
	}
	return printFields(plain)
}

// printSeriesByEvent gives each point a row for each event that has users. For people, a pattern's own row comes first.
// CSV has the pattern's count as a column instead, so that a sum over its rows counts no event twice.
func printSeriesByEvent(series Series, selector string) Printout {
	printout := Printout{
		Table:       [][]string{{"from", "to", "event", "count", "partial"}},
		CSV:         [][]string{{"from", "to", "event", "count", "partial", "union"}},
		TextColumns: []string{"event"},
	}
	for _, point := range series.Points {
		from, to, union := FormatTime(point.From), FormatTime(point.To), strconv.Itoa(point.Users)
		if _, isListed := point.Counts[selector]; !isListed {
			printout.Table = append(printout.Table, []string{from, to, selector, union, yesOrBlank(point.Partial)})
		}
		for _, event := range slices.Sorted(maps.Keys(point.Counts)) {
			count := strconv.Itoa(point.Counts[event])
			printout.Table = append(printout.Table, []string{from, to, event, count, yesOrBlank(point.Partial)})
			printout.CSV = append(printout.CSV, []string{from, to, event, count, strconv.FormatBool(point.Partial), union})
		}
	}
	return printout
}

func askLastSeen(ctx context.Context, r Request) (Sightings, error) {
	var found aggregator.Sightings
	var err error
	if r.Params.IsByEvent() { // always up to date, which any max_age allows
		found, err = r.Event.LastSeenByEvent(ctx, r.Window, r.IDs)
	} else {
		found, err = r.Event.LastSeenCached(ctx, r.Window, r.IDs, r.MaxAge)
	}
	found.AsOf = r.asOf(found.AsOf, found.Coverage)
	return sightingsOf(r.IDs, found), err
}
