package flush

import (
	"context"
	"time"

	"go.uber.org/zap"

	"github.com/rollcall/rollcall/internal/redisrun"
)

// clockTick is how late a mark can be put into the minute before.
const clockTick = 100 * time.Millisecond

// keepTime does for the marking path what that path has no time for: reading
// the clock, and logging.
func (f *flusher) keepTime(ctx context.Context) {
	var episodes uint64
	for redisrun.Sleep(ctx, clockTick) {
		f.buffer.Tick()
		if stats := f.buffer.Stats(); stats.FullEpisodes > episodes {
			episodes = stats.FullEpisodes
			f.log.Error("the buffer is full, so new marks are refused: restore Redis, or raise --max-buffer (WithMaxBuffer)",
				zap.Int("pending_marks", stats.Pending.Marks), zap.Int64("pending_bytes", stats.Pending.Bytes))
		}
	}
}
