package cli

import (
	"context"
	"fmt"
	"os"
	"time"

	"github.com/rollcall/rollcall/internal/importer"
)

// importBatchRows keeps a request under the server's 8 MiB even when every row
// has a minute of its own, the longest event and the longest, fully escaped ID.
const importBatchRows = 10_000

type importCommand struct {
	File       string `arg:"" help:"A comma-separated file with a header row."`
	IDColumn   string `required:"" placeholder:"NAME" help:"The column of user IDs."`
	TimeColumn string `required:"" placeholder:"NAME" help:"The column of times: Unix seconds or RFC 3339."`
	Event      string `help:"The event to mark. Default: active."`
	Client     client `embed:""`
}

func (i *importCommand) Run(ctx context.Context, term console) error {
	file, err := os.Open(i.File)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()

	rows := importer.ReadCSV(file, importer.Columns{ID: i.IDColumn, Time: i.TimeColumn})
	imported := 0
	for batch, err := range importer.Batches(rows, importBatchRows) {
		if err == nil {
			err = i.deliver(ctx, batch)
		}
		if err != nil && imported > 0 {
			return fmt.Errorf("%s: %w; the first %d rows are in Redis, and importing them again is safe", i.File, err, imported)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", i.File, err)
		}
		imported += batch.Rows
	}
	return term.printLines(fmt.Sprintf("imported %d rows", imported))
}

func (i *importCommand) deliver(ctx context.Context, batch importer.Batch) error {
	marks := make([]marksRequest, 0, len(batch.IDsByMinute))
	for minute, ids := range batch.IDsByMinute {
		marks = append(marks, marksRequest{IDs: ids, Event: i.Event, At: minute.Format(time.RFC3339)})
	}
	if _, err := i.Client.postMarks(ctx, true, marks...); err != nil {
		return fmt.Errorf("lines %d to %d: %w", batch.FirstLine, batch.LastLine, err)
	}
	return nil
}
