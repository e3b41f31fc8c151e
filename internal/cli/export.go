package cli

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"time"

	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/importer"
	"github.com/rollcall/rollcall/internal/wire"
)

// stepsPerSeries is how many steps are counted in one request, so that empty ones need not be listed.
const stepsPerSeries = 500

type exportCommand struct {
	windowFlags `embed:""`

	Event  string `help:"The event to export, or a pattern such as 'course:*'. Default: every event."`
	Step   string `default:"day" enum:"minute,hour,day,week,month" help:"One row per user and minute, hour, day, week or month."`
	Limit  int    `ambient:"" default:"100000" help:"IDs fetched per request."`
	Client client `embed:""`
	JSON   bool   `ambient:"" xor:"format" help:"Print JSON Lines."`
	CSV    bool   `ambient:"" xor:"format" help:"Print CSV, which is the default."`
}

type exportedRow struct {
	ID    string `json:"id"`
	Time  string `json:"time"`
	Event string `json:"event"`
}

// export is one run of the command.
type export struct {
	*exportCommand
	namespace importer.Namespace
	events    []string
	term      console
}

// wholeRows takes one row a write and never flushes part of one. If a failed export
// ended within a row, import would read the cut-off event name as another event.
type wholeRows struct{ buffer *bufio.Writer }

func (w wholeRows) Write(row []byte) (int, error) {
	if len(row) > w.buffer.Available() {
		if err := w.buffer.Flush(); err != nil {
			return 0, err
		}
	}
	return w.buffer.Write(row)
}

func (e *exportCommand) Run(ctx context.Context, term console) error {
	window, err := calendar.ParseWindow(e.Last, e.From, e.To, e.Period)
	if err != nil {
		return err
	}
	namespace, now, err := e.Client.namespace(ctx)
	if err != nil {
		return err
	}
	run := export{exportCommand: e, namespace: namespace, term: term}
	if run.events, err = e.Client.eventsOf(ctx, term, cmp.Or(e.Event, "*")); err != nil {
		return err
	}
	steps, err := exportSteps(namespace, window, e.Step, now)
	if err != nil {
		return err
	}
	if len(steps) > 0 {
		edges := edgeCheck{term: term, calendar: namespace.Calendar, now: now}
		edges.span(scope{windowFlags: e.windowFlags}, spanOf(steps), e.Step)
	}
	// Buffered, so that an export that fails at once prints no header, which would look like an empty export.
	out := bufio.NewWriterSize(term.out, 64<<10)
	run.term.out = wholeRows{out}
	if !e.JSON {
		if err := importer.WriteCSV(out, importer.ExportHeader); err != nil {
			return err
		}
	}
	for some := range slices.Chunk(steps, stepsPerSeries) {
		if err := run.printSteps(ctx, some); err != nil {
			return fmt.Errorf("the export is incomplete: %w", err)
		}
	}
	return out.Flush()
}

// printSteps goes oldest first, since the oldest step is the next to expire.
func (e export) printSteps(ctx context.Context, steps []exportStep) error {
	occupied, err := e.eventsWithUsers(ctx, steps)
	if err != nil {
		return err
	}
	for i, step := range steps {
		for _, span := range step {
			for _, event := range occupied[i] {
				if err := e.printUsers(ctx, event, span); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

// eventsWithUsers returns, for each step, the events that have users in it.
func (e export) eventsWithUsers(ctx context.Context, steps []exportStep) ([][]string, error) {
	occupied := make([][]string, len(steps))
	for _, event := range e.events {
		query := e.query(event, spanOf(steps))
		query.Set("step", e.Step)
		var series wire.Series
		if err := e.Client.get(ctx, "/v1/series", query, &series); err != nil {
			return nil, err
		}
		if len(series.Points) != len(steps) {
			return nil, errors.New("the server counts other steps than expected; run the same version as the server")
		}
		e.term.warn(series.Warnings)
		for i, point := range series.Points {
			if point.Count > 0 {
				occupied[i] = append(occupied[i], event)
			}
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

func (e export) printRows(ids []string, at, event string) error {
	escapedEvent := importer.Escape(event)
	for _, id := range ids {
		var err error
		if e.JSON {
			err = e.term.printJSON(exportedRow{id, at, event})
		} else {
			err = importer.WriteCSV(e.term.out, []string{importer.Escape(id), at, escapedEvent})
		}
		if err != nil {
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
