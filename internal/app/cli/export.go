package cli

import (
	"bufio"
	"cmp"
	"context"
	"fmt"

	"github.com/go-json-experiment/json"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/api"
	"github.com/rollcall/rollcall/internal/app/csvtext"
	"github.com/rollcall/rollcall/internal/calendar"
)

type exportCommand struct {
	Scope  paramFlags `embed:""`
	Event  string     `help:"The event to export, or a pattern such as 'course:*'. Default: every event."`
	ID     string     `help:"Export this user alone."`
	Step   string     `default:"day" enum:"minute,hour,day,week,month" help:"One row per user and minute, hour, day, week or month."`
	Client client     `embed:""`
	JSON   bool       `xor:"format" help:"Print JSON Lines."`
	CSV    bool       `xor:"format" help:"Print CSV, which is the default."`
}

func newExportCommand() *exportCommand {
	return &exportCommand{Scope: flagsFor(api.WithFilters(api.WindowAnd()))}
}

type exportedRow struct {
	ID    string `json:"id"`
	Time  string `json:"time"`
	Event string `json:"event"`
}

// exportPrinter prints the rows of an export.
type exportPrinter struct {
	term   console
	asJSON bool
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
	params := e.Scope.given()
	params.Set("event", e.Event)
	params.Set("step", e.Step)
	params.Set("id", e.ID)
	window, windowErr := windowOf(params)
	step, stepErr := calendar.ParseStep(e.Step, calendar.Minute)
	if err := cmp.Or(windowErr, stepErr); err != nil {
		return err
	}
	namespace, now, err := e.Client.namespace(ctx)
	if err != nil {
		return err
	}
	// Only the server refuses a window, since the status may be behind a change of retention.
	span, _ := namespace.Calendar.ExportSpan(window, step, now, 0)
	if span.Start < span.End {
		edgeCheck{term: term, calendar: namespace.Calendar, now: now}.span(params, span)
	}
	// The output is buffered, so that an export that fails at once prints no header,
	// which would look like an empty export.
	out := bufio.NewWriterSize(term.out, 64<<10)
	printer := exportPrinter{term: term, asJSON: e.JSON}
	printer.term.out = wholeRows{out}
	if !e.JSON {
		if err := csvtext.WriteCSV(out, csvtext.ExportHeader); err != nil {
			return err
		}
	}
	stream, err := retryWhile(ctx, isBusy, func() (*eventStream, error) {
		return e.Client.openStream(ctx, "/v1/export", params)
	})
	if err != nil {
		return err
	}
	defer stream.close()
	if err := printer.printStream(stream); err != nil {
		return fmt.Errorf("the export is incomplete: %w", err)
	}
	return out.Flush()
}

// printStream fails unless the stream comes to its end, and has brought all the rows that the server sent.
func (e exportPrinter) printStream(stream *eventStream) error {
	rows := 0
	for {
		name, data, err := stream.next()
		if err != nil {
			return err
		}
		var event struct {
			aggregator.Exported
			api.ExportEnd
			api.Failure
		}
		if name != api.RowsEvent && name != api.EndEvent && name != api.TroubleEvent {
			continue
		}
		if err := json.Unmarshal([]byte(data), &event); err != nil {
			return fmt.Errorf("the server's %s event is malformed: %w", name, err)
		}
		switch {
		case event.Error != nil:
			return withCode(event.Error)
		case name == api.EndEvent && event.Rows != rows:
			return fmt.Errorf("the server sent %d rows, but %d arrived", event.Rows, rows)
		case name == api.EndEvent:
			return nil
		}
		e.term.warn(event.Warnings)
		for _, group := range event.Groups {
			if err := e.printRows(group.IDs, api.FormatTime(group.At), group.Event); err != nil {
				return err
			}
			rows += len(group.IDs)
		}
	}
}

func (e exportPrinter) printRows(ids []string, at, event string) error {
	escapedEvent := csvtext.Escape(event)
	for _, id := range ids {
		var err error
		if e.asJSON {
			err = e.term.printJSON(exportedRow{id, at, event})
		} else {
			err = csvtext.WriteCSV(e.term.out, []string{csvtext.Escape(id), at, escapedEvent})
		}
		if err != nil {
			return err
		}
	}
	return nil
}
