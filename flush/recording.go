package flush

import (
	"context"

	"github.com/rollcall/rollcall/internal/buffer"
	"github.com/rollcall/rollcall/internal/flushapi"
	"github.com/rollcall/rollcall/internal/redisrun"
	"github.com/rollcall/rollcall/internal/store/write"
)

// recordingWriter is the writer of a store that lives in memory. A mark counts as delivered only once it is
// on disk too. It is recorded after the store has taken it, so that no refused mark comes back at a restart.
type recordingWriter struct {
	flushapi.Writer
	record func([]buffer.Entry) error
}

func (w recordingWriter) Write(ctx context.Context, entries []buffer.Entry) write.Outcome {
	outcome := w.Writer.Write(ctx, entries)
	if len(outcome.Landed) == 0 {
		return outcome
	}
	if err := w.record(outcome.Landed); err != nil {
		outcome.Failed = append(outcome.Failed, outcome.Landed...)
		outcome.Landed = nil
		outcome.Err = redisrun.Advise(redisrun.DiskFailed, "the data folder cannot be written, so marks wait in memory: make room on its disk", err)
	}
	return outcome
}
