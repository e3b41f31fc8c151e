package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"time"

	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/ident"
	"github.com/rollcall/rollcall/internal/wire"
)

// stepsPerSeries is how many steps are counted in one request, so that empty ones need not be listed.
const stepsPerSeries = 500

// isFirstRelease knows that release by a status without a format. An app may embed it for long after its operators have a newer command.
func (c client) isFirstRelease(ctx context.Context) bool {
	var status wire.ServerStatus
	return c.get(ctx, "/v1/status", nil, &status) == nil && status.Keep != nil && status.Format == 0
}

// printPaged lists each event's steps one by one, for a server without GET /v1/export.
func (e export) printPaged(ctx context.Context, span calendar.Span, step calendar.Step) error {
	events := wire.Events{Events: []string{e.Event}}
	if selector := cmp.Or(e.Event, "*"); ident.IsPattern(selector) {
		if err := cmp.Or(ident.CheckSelector(selector), e.Client.get(ctx, "/v1/events", nil, &events)); err != nil {
			return err
		}
		events.Events = slices.DeleteFunc(events.Events, func(event string) bool { return !ident.Selects(selector, event) })
		if len(events.Events) == 0 {
			e.term.warn([]wire.Warning{{Code: "unknown_event", Message: fmt.Sprintf("pattern %q matches no event that has been marked: check its spelling", selector)}})
		}
	}
	for steps := range slices.Chunk(slices.Collect(e.namespace.ExportSteps(span, step)), stepsPerSeries) {
		occupied, err := e.eventsWithUsers(ctx, events.Events, steps)
		if err != nil {
			return err
		}
		for i, events := range occupied {
			for _, event := range events {
				if err := e.printUsers(ctx, event, steps[i].Span); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

// eventsWithUsers returns, for each step, the events that may have users in it.
func (e export) eventsWithUsers(ctx context.Context, events []string, steps []calendar.Cover) ([][]string, error) {
	occupied := make([][]string, len(steps))
	for _, event := range events {
		query := e.query(event, calendar.Span{Start: steps[0].Start, End: steps[len(steps)-1].End})
		query.Set("step", e.Step)
		var series wire.Series
		if err := e.Client.get(ctx, "/v1/series", query, &series); err != nil {
			return nil, err
		}
		e.term.warn(series.Warnings)
		i := 0
		for _, point := range series.Points { // a week's stands for both its parts
			end, _ := time.Parse(time.RFC3339, point.To)
			for ; i < len(steps) && steps[i].End <= end.Unix(); i++ {
				if point.Count > 0 {
					occupied[i] = append(occupied[i], event)
				}
			}
		}
		if i < len(steps) {
			return nil, errors.New("the server counts other steps than expected; run the same version as the server")
		}
	}
	return occupied, nil
}

func (e export) printUsers(ctx context.Context, event string, span calendar.Span) error {
	query := e.query(event, span)
	query.Set("limit", strconv.Itoa(e.Limit))
	from, to := query.Get("from"), query.Get("to")
	pages := paging{}.pages(e.term, func(cursor string, page *wire.Listing) error {
		setIfGiven(query, "cursor", cursor)
		return e.Client.get(ctx, "/v1/active", query, page)
	})
	for page, err := range pages {
		if err != nil {
			return err
		}
		// The server widens a window whose tier has expired, which would put users in the wrong step.
		if page.From != from || page.To != to {
			return fmt.Errorf("the %s from %s expired meanwhile; start later, or use a coarser --step", e.Step, from)
		}
		if err := e.printRows(page.IDs, from, event); err != nil {
			return err
		}
	}
	return nil
}

func (e export) query(event string, span calendar.Span) url.Values {
	return url.Values{
		"event": {event},
		"from":  {e.namespace.Time(span.Start).Format(time.RFC3339)},
		"to":    {e.namespace.Time(span.End).Format(time.RFC3339)},
	}
}
