package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"time"

	"github.com/rollcall/rollcall/internal/api"
	"github.com/rollcall/rollcall/internal/app/importer"
	"github.com/rollcall/rollcall/internal/ident"
)

type importCommand struct {
	Files       []string            `arg:"" name:"file" help:"CSV with a header, JSON Lines or a JSON array. Several are read in turn. - is standard input; a name that ends in .gz is unpacked."`
	IDColumn    string              `required:"" placeholder:"NAME" help:"The column of user IDs. In JSON, a.b is the key b inside a."`
	TimeColumn  string              `required:"" placeholder:"NAME" help:"The column of times: RFC 3339, 2026-01-02 15:04:05, dates, or Unix seconds or milliseconds."`
	ClockColumn string              `placeholder:"NAME" help:"The column of times of day, where --time-column has only dates."`
	EventColumn string              `placeholder:"NAME" help:"The column of events."`
	Event       string              `placeholder:"NAME" help:"The event of the rows that have none. Without --event-column, the default is active."`
	TimeFormat  importer.TimeFormat `placeholder:"FORMAT" help:"How times or their dates are written, for strftime, such as %d/%m/%Y."`
	TimeZone    zone                `placeholder:"ZONE" help:"IANA zone of times without an offset. They need it unless the namespace is in UTC."`
	Encoding    importer.Encoding   `placeholder:"NAME" help:"${encoding_help}"`
	Multiline   *bool               `negatable:"" help:"${multiline_help}"`
	MissingIDs  []string            `name:"missing-id" sep:"none" placeholder:"ID" help:"An ID that stands for no user in these files, such as guest or 0. May be repeated."`
	RealIDs     []string            `name:"real-id" sep:"none" placeholder:"ID" help:"An ID that is a user although it looks like a missing value, such as guest or NA. May be repeated."`
	ExactIDs    bool                `name:"exact-ids" help:"Take IDs as written, even with spaces around them, looking like 42.0, or standing for nobody like NULL and -."`
	ExactEvents bool                `help:"Take events as written, even if they differ only in letter case, or look like a missing value such as NULL."`
	SkipBadRows bool                `help:"Go on after a bad row, and report how many were skipped and why."`
	Wait        duration            `default:"10m" placeholder:"DURATION" help:"How long to wait for a server that is busy or whose buffer is full."`
	Client      client              `embed:""`
	Format      formatFlags         `embed:""`
}

func (i *importCommand) Run(ctx context.Context, term console) error {
	if i.Event != "" {
		if err := ident.CheckEvent(i.Event); err != nil {
			return err
		}
	}
	for _, path := range i.Files {
		if err := checkTextFile(path); err != nil {
			return err
		}
	}
	namespace, _, err := i.Client.namespace(ctx)
	// A token that may only mark cannot ask, but can still import.
	if err != nil && refusalCode(err) != api.Forbidden {
		return err
	}
	options := importer.Options{
		Columns:     importer.Columns{ID: i.IDColumn, Time: i.TimeColumn, Clock: i.ClockColumn, Event: i.EventColumn},
		Encoding:    i.Encoding,
		Multiline:   i.Multiline,
		ExactIDs:    i.ExactIDs,
		RealIDs:     i.RealIDs,
		MissingIDs:  i.MissingIDs,
		Event:       i.Event,
		ExactEvents: i.ExactEvents,
		TimeFormat:  i.TimeFormat,
		Zone:        i.TimeZone.location,
		Namespace:   namespace,
	}
	// An import keeps little alive, so collecting often costs little, and leaves room for its second batch.
	defer debug.SetGCPercent(debug.SetGCPercent(25))
	sender := &rowSender{client: i.Client, patience: time.Duration(i.Wait), limit: importBatchRows}
	var tally importTally
	for _, path := range i.Files {
		err = i.importFile(ctx, term, path, options, sender, &tally)
		if err != nil {
			break
		}
	}
	tally.reportSkips(term)
	if err != nil && sender.sent > 0 {
		return fmt.Errorf("%w; the first %d rows are in Redis, and importing them again is safe", err, sender.sent)
	}
	if err != nil {
		return err
	}
	return i.printSummary(term, sender.sent, &tally, namespace.Calendar.Zone)
}

func (i *importCommand) importFile(
	ctx context.Context, term console, path string, options importer.Options, sender *rowSender, tally *importTally,
) error {
	input, err := openInput(path, term, "importing")
	if err != nil {
		return err
	}
	defer input.close()
	sender.warn = func(message string) {
		input.progress.clear()
		term.report("warning: " + message)
	}
	readErr := i.load(ctx, input, options, sender, tally)
	if err := cmp.Or(sender.wait(), readErr); err != nil {
		return fmt.Errorf("%s: %w", input.name, err)
	}
	return nil
}

func (i *importCommand) load(
	ctx context.Context, input *input, options importer.Options, sender *rowSender, tally *importTally,
) error {
	batch := newRowBatch()
	var hasGoodRows, hasBadRows bool
	for row, err := range importer.Read(input.content, options) {
		bad, isBadRow := errors.AsType[*importer.RowError](err)
		switch {
		case isBadRow && (i.SkipBadRows || bad.Cause == importer.NoUser):
			hasBadRows = hasBadRows || bad.Cause != importer.NoUser
			tally.skip(bad, input.name)
		case isBadRow:
			return fmt.Errorf("%w (--skip-bad-rows leaves such rows out)", err)
		case err != nil:
			return err
		default:
			hasGoodRows = true
			batch.add(row, options.Namespace)
			tally.note(row)
		}
		if batch.rows == importBatchRows {
			if err := sender.start(ctx, batch); err != nil {
				return err
			}
			batch = newRowBatch()
		}
	}
	if hasBadRows && !hasGoodRows {
		return errors.New("every row was skipped, so nothing was imported from it")
	}
	return sender.start(ctx, batch)
}
