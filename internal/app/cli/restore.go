package cli

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strconv"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/api"
)

type restoreCommand struct {
	File    string      `arg:"" help:"The backup. - is standard input; a name that ends in .gz is unpacked."`
	Partial bool        `help:"Leave out the days that the namespace's retention is too short for. Without it, such a backup is refused."`
	Client  client      `embed:""`
	Format  formatFlags `embed:""`
}

func (r *restoreCommand) Run(ctx context.Context, term console) error {
	input, err := openInput(r.File, term, "sending")
	if err != nil {
		return err
	}
	defer input.close()
	upload := &restoreUpload{input: input, failed: make(chan error, 1)}
	request := operation{doing: "restoring", method: http.MethodPost, path: "/v1/restore", upload: upload}
	if r.Partial {
		request.query = api.Params{"partial": {"true"}}
	}
	var reply aggregator.Restored
	if err := r.Client.operate(ctx, term, request, &reply); err != nil {
		select {
		case err = <-upload.failed:
		default:
		}
		return fmt.Errorf("%s: %w", input.name, err)
	}
	lines := []string{
		fmt.Sprintf("restored %s from the backup of %s", api.CountOf(reply.Marks, "mark"), api.FormatTime(reply.Began)),
	}
	if reply.TooOld > 0 {
		lines = append(lines, fmt.Sprintf("left out %d as too old for their tier, %d of them in days",
			reply.TooOld, reply.TooOldDays))
	}
	if reply.Erased > 0 {
		lines = append(lines, fmt.Sprintf("left out %d as erased since", reply.Erased))
	}
	if reply.ErasesUnknown {
		lines = append(lines, "erases and drops that the source made since then are unknown here, "+
			"and have been undone: make them again")
	}
	row := []string{api.FormatTime(reply.Began)}
	for _, count := range []int64{reply.Marks, reply.TooOld, reply.TooOldDays, reply.Erased} {
		row = append(row, strconv.FormatInt(count, 10))
	}
	row = append(row, strconv.FormatBool(reply.ErasesUnknown))
	header := []string{"began", "marks", "too_old", "too_old_days", "erased", "erases_unknown"}
	return r.Format.print(term, reply, [][]string{header, row}, lines...)
}

// restoreUpload keeps a failure to read the file, which would otherwise pass for the server's.
type restoreUpload struct {
	input  *input
	failed chan error // the HTTP client reads on a goroutine of its own
}

func (u *restoreUpload) Read(p []byte) (int, error) {
	n, err := u.input.content.Read(p)
	if err != nil {
		u.input.progress.close() // the server's progress takes its place
	}
	if err != nil && err != io.EOF && len(u.failed) == 0 { // only the bare io.EOF ends a body
		u.failed <- fmt.Errorf("it cannot be read to its end (%w), and nothing was restored", err)
	}
	return n, err
}
