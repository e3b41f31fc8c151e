package httpapi

import (
	"bufio"
	"context"
	"errors"

	"github.com/gin-gonic/gin"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/api"
)

// restoreReadAhead is about what sockets hold. A proxy that has sent a backup of this size is waiting
// for the reply already, so it is read before any wait for Redis, which lets progress begin.
const restoreReadAhead = 8 << 20

// restore relies on the aggregator to merge nothing until the whole backup has arrived and is sound.
func (a handlers) restore(c *gin.Context) error {
	p, err := readParams(c.Request.URL.RawQuery, "partial")
	if err != nil {
		return err
	}
	partial, err := p.boolean("partial")
	if err != nil {
		return err
	}
	restore := a.agg.Restore
	if partial {
		restore = a.agg.RestorePartial
	}
	// The work reads the request's body, so the request has to last as long, hang-up or not.
	request := c.Request
	c.Request = request.WithContext(context.WithoutCancel(request.Context()))
	defer func() { c.Request = request }()

	body := bufio.NewReaderSize(openUpload(c), restoreReadAhead)
	return operate(c, "the restore", func(ctx context.Context) (any, error) {
		_, _ = body.Peek(restoreReadAhead) // an error comes again at the next read
		if _, err := a.agg.Settings(ctx); err != nil {
			return nil, err
		}
		restored, err := restore(ctx, body)
		// The conflict is the backup's, not the server's, so trying again would not help.
		if errors.Is(err, aggregator.ErrConflict) {
			return nil, api.Errorf(api.BadRequest, "%v", err)
		}
		return api.Restored{
			Began: timeReply(restored.Began), Marks: restored.Marks, TooOld: restored.TooOld, TooOldDays: restored.TooOldDays, Erased: restored.Erased,
			ErasesUnknown: restored.ErasesUnknown,
		}, err
	})
}
