package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strconv"
	"time"

	"github.com/rollcall/rollcall/internal/ident"
	"github.com/rollcall/rollcall/internal/importer"
	"github.com/rollcall/rollcall/internal/wire"
)

// importBatchRows fits the server's 8 MiB for all but the longest IDs and events. A request that is too large is halved.
const importBatchRows = 10_000

type importCommand struct {
	File        string              `arg:"" help:"CSV with a header, JSON Lines or a JSON array. - is standard input; a name that ends in .gz is unpacked."`
	IDColumn    string              `required:"" placeholder:"NAME" help:"The column of user IDs. In JSON, a.b is the key b inside a."`
	TimeColumn  string              `required:"" placeholder:"NAME" help:"The column of times: RFC 3339, 2026-01-02 15:04:05, dates, or Unix seconds or milliseconds."`
	ClockColumn string              `placeholder:"NAME" help:"The column of times of day, where --time-column has only dates."`
	Event       string              `xor:"event" placeholder:"NAME" help:"The event to mark. Default: active."`
	EventColumn string              `xor:"event" placeholder:"NAME" help:"The column of events."`
	TimeFormat  importer.TimeFormat `placeholder:"FORMAT" help:"How times are written, for strftime, such as %d/%m/%Y."`
	TimeZone    zone                `placeholder:"ZONE" help:"IANA zone of times without an offset. Default: the namespace's."`
	Encoding    importer.Encoding   `placeholder:"NAME" help:"The encoding of a file without a byte-order mark, such as windows-1252. Default: UTF-8."`
	SkipBadRows bool                `help:"Go on after a bad row, and report how many were skipped and why."`
	ExactIDs    bool                `name:"exact-ids" help:"Take IDs as written, even with spaces around them, looking like 42.0, or standing for nobody like NULL and -."`
	Wait        duration            `ambient:"" default:"10m" placeholder:"DURATION" help:"How long to wait for a server that is busy or whose buffer is full."`
	Client      client              `embed:""`
	Format      format              `embed:""`
}

// importTally is how far an import has come.
type importTally struct {
	imported         int
	skips            importer.Skips
	earliest, latest time.Time // of the rows that were read; zero before the first
}

func (i *importCommand) Run(ctx context.Context, term console) error {
	if i.Event != "" {
		if err := ident.CheckEvent(i.Event); err != nil {
			return err
		}
	}
	input, err := openInput(i.File, term, "importing")
	if err != nil {
		return err
	}
	defer input.close()

	namespace, _, err := i.Client.namespace(ctx)
	// A token that may only mark cannot ask, but can still import.
	if err != nil && refusalCode(err) != wire.Forbidden {
		return err
	}
	warn := func(message string) {
		input.progress.clear()
		term.report("warning: " + message)
	}
	rows := importer.Read(input.content, importer.Options{
		Columns:    importer.Columns{ID: i.IDColumn, Time: i.TimeColumn, Clock: i.ClockColumn, Event: i.EventColumn},
		Event:      i.Event,
		Encoding:   i.Encoding,
		TimeFormat: i.TimeFormat,
		Zone:       i.TimeZone.location,
		ExactIDs:   i.ExactIDs,
		Namespace:  namespace,
		Warn:       warn,
	})
	sender := &rowSender{client: i.Client, namespace: namespace, patience: time.Duration(i.Wait), warn: warn, limit: importBatchRows}

	tally, err := i.load(ctx, rows, sender)
	input.progress.clear()
	for _, skip := range tally.skips {
		term.report(fmt.Sprintf("skipped %s %s; the first is %v", countOf(skip.Rows, "row"), skip.First.Cause, skip.First))
	}
	switch {
	case err != nil && tally.imported > 0:
		return fmt.Errorf("%s: %w; the first %d rows are in Redis, and importing them again is safe", input.name, err, tally.imported)
	case err != nil:
		return fmt.Errorf("%s: %w", input.name, err)
	case tally.imported == 0 && slices.ContainsFunc(tally.skips, isOfBadRows):
		return fmt.Errorf("%s: every row was skipped, so nothing was imported", input.name)
	}
	// Days are the namespace's, unless the token may not ask for its zone.
	return tally.print(term, i.Format, cmp.Or(namespace.Zone, i.TimeZone.location, time.UTC))
}

func isOfBadRows(skip importer.Skip) bool { return skip.First.Cause != importer.NoUser }

func (i *importCommand) load(ctx context.Context, rows iter.Seq2[importer.Row, error], sender *rowSender) (importTally, error) {
	var tally importTally
	batch := make([]importer.Row, 0, importBatchRows)
	send := func() error {
		sent, err := sender.send(ctx, batch)
		tally.imported, batch = tally.imported+sent, batch[:0]
		return err
	}
	for row, err := range rows {
		bad, isBadRow := errors.AsType[*importer.RowError](err)
		switch {
		case isBadRow && (i.SkipBadRows || bad.Cause == importer.NoUser):
			tally.skips.Add(bad)
		case isBadRow:
			return tally, fmt.Errorf("%w (--skip-bad-rows leaves such rows out)", err)
		case err != nil:
			return tally, err
		default:
			batch = append(batch, row)
			tally.note(row.At)
		}
		if len(batch) == importBatchRows {
			if err := send(); err != nil {
				return tally, err
			}
		}
	}
	err := send()
	return tally, err
}

func (t *importTally) note(at time.Time) {
	if t.earliest.IsZero() || at.Before(t.earliest) {
		t.earliest = at
	}
	if t.latest.IsZero() || at.After(t.latest) {
		t.latest = at
	}
}

// importSummary is what an import prints as JSON.
type importSummary struct {
	Imported int    `json:"imported"`
	Skipped  int    `json:"skipped"`
	First    string `json:"first,omitempty"`
	Last     string `json:"last,omitempty"`
}

func (t *importTally) print(term console, as format, zone *time.Location) error {
	s := importSummary{Imported: t.imported, Skipped: t.skips.Rows()}
	line := "imported " + countOf(s.Imported, "row")
	if s.Skipped > 0 {
		line += fmt.Sprintf(", skipped %d", s.Skipped)
	}
	if s.Imported > 0 {
		s.First, s.Last = t.earliest.In(zone).Format(time.DateOnly), t.latest.In(zone).Format(time.DateOnly)
		last, _ := time.Parse(time.DateOnly, s.Last) // in UTC, where no clock change moves the next day
		// On standard error, since scripts read the line and the CSV by position.
		defer term.report(fmt.Sprintf("note: the rows are from %s through %s; ask about them with --from %[1]s --to %[3]s",
			s.First, s.Last, last.AddDate(0, 0, 1).Format(time.DateOnly)))
	}
	return as.print(term, s, [][]string{{"imported", "skipped"}, {strconv.Itoa(s.Imported), strconv.Itoa(s.Skipped)}}, line)
}
