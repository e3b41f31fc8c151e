package httpapi

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/api"
)

func (h handlers) backup(c *gin.Context) error {
	if _, err := h.onlyParams(c); err != nil {
		return err
	}
	return sendBackup(c, h.agg.Backup)
}

func sendBackup(c *gin.Context, write func(context.Context, io.Writer) error) error {
	out := &download{writer: c.Writer, control: http.NewResponseController(c.Writer)}
	out.allowUntil(time.Time{})
	// Writes of one size get whole through compression that waits for a minimum length.
	buffered := bufio.NewWriterSize(out, writeBytes)
	err := write(c.Request.Context(), buffered)
	if err == nil {
		err = buffered.Flush()
	}
	if err == nil || !c.Writer.Written() {
		out.allowUntil(time.Now().Add(writePatience))
		return err
	}
	_ = c.Error(err)
	breakOff(c.Writer) // even a client that does not look for the end marker must see a failure
	return nil
}

// download is a backup on its way to the client. A deadline for each write replaces the server's WriteTimeout.
type download struct {
	writer  gin.ResponseWriter
	control *http.ResponseController
}

func (d *download) Write(data []byte) (written int, err error) {
	if !d.writer.Written() {
		d.writer.Header().Set("Content-Type", api.BackupType)
		d.writer.Header().Set("Content-Disposition", `attachment; filename="rollcall.backup"`)
		d.writer.Header().Set("Cache-Control", "no-store")
		d.writer.Header().Set("X-Accel-Buffering", "no") // or nginx would keep a copy on its disk
	}
	// No deadline may pass between writes, since that would reset an HTTP/2 stream.
	defer d.allowUntil(time.Time{})
	for written < len(data) {
		part := data[written:min(written+writeBytes, len(data))]
		if bytes.HasPrefix(part, gzipMagic) {
			part = part[:1]
		}
		d.allowUntil(time.Now().Add(writePatience))
		// The count is not used, since gin-contrib/gzip adds to it what it has held back.
		if _, err := d.writer.Write(part); err != nil {
			return written, err
		}
		written += len(part)
	}
	return written, nil
}

func (d *download) allowUntil(deadline time.Time) {
	// Middleware may hide the connection, which leaves the server's own deadline in force.
	_ = d.control.SetWriteDeadline(deadline)
}

// restoreReadAhead is how much of a backup is read before any wait for Redis. It is about what sockets hold, so
// a proxy that has sent that much is already waiting for the reply, and progress can begin only once it is read.
const restoreReadAhead = 8 << 20

// restore merges the backup in the request's body.
// It relies on the aggregator to merge nothing until the whole backup has arrived and is sound.
func (h handlers) restore(c *gin.Context) error {
	p, err := api.ReadParams(c.Request.URL.RawQuery, "partial")
	if err != nil {
		return err
	}
	partial, err := p.ParseBool("partial")
	if err != nil {
		return err
	}
	restore := h.agg.Restore
	if partial {
		restore = h.agg.RestorePartial
	}
	// The work reads the request's body, so the request has to last as long, hang-up or not.
	request := c.Request
	c.Request = request.WithContext(context.WithoutCancel(request.Context()))
	defer func() { c.Request = request }()

	body := bufio.NewReaderSize(openUpload(c), restoreReadAhead)
	return operate(c, "the restore", func(ctx context.Context) (aggregator.Restored, error) {
		_, _ = body.Peek(restoreReadAhead) // an error comes again at the next read
		if _, err := h.agg.Settings(ctx); err != nil {
			return aggregator.Restored{}, err
		}
		restored, err := restore(ctx, body)
		// The conflict is the backup's, not the server's, so trying again would not help.
		if errors.Is(err, aggregator.ErrConflict) {
			return aggregator.Restored{}, api.Errorf(api.BadRequest, "%v", err)
		}
		restored.Began = restored.Began.Truncate(time.Second)
		return restored, err
	}, replyJSON)
}
