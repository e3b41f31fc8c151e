package httpapi

// This file keeps long replies right behind middleware that wraps the response writer, as compression does.

import (
	"bytes"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/rollcall/rollcall/internal/api"
)

// liftWriteDeadline reports whether writer leads to the connection.
func liftWriteDeadline(writer http.ResponseWriter) bool {
	return http.NewResponseController(writer).SetWriteDeadline(time.Time{}) == nil
}

// endOfTime returns a channel that receives shortly before a time limit that cannot be lifted. Without one it is nil.
func endOfTime(c *gin.Context) <-chan time.Time {
	ctx := c.Request.Context()
	var limits []time.Duration
	if limit, limited := timeLimitOf(ctx); limited && !liftWriteDeadline(c.Writer) {
		limits = append(limits, limit.work)
	}
	if deadline, limited := ctx.Deadline(); limited {
		limits = append(limits, lessMargin(time.Until(deadline)))
	}
	if len(limits) == 0 {
		return nil
	}
	return time.After(slices.Min(limits))
}

var errTimeIsUp = api.Errorf(api.LimitExceeded, "the app's middleware holds this reply to a time limit; "+
	"ask again, for less if it is an export, or leave the route out of middleware that wraps the response writer")

var errCannotFlush = api.Errorf(api.Internal, "the app's middleware holds back replies until they end, "+
	"as http.TimeoutHandler does, so this stream cannot be sent; leave its route out of that middleware")

// canFlush is false if the writer is known to hold back the reply. Gin's own Flush would not tell.
func canFlush(writer gin.ResponseWriter) bool {
	inner := http.ResponseWriter(writer)
	// The writer of http.TimeoutHandler is a Pusher, which Gin hands out even from behind a wrapper.
	if pusher, isWriter := writer.Pusher().(http.ResponseWriter); isWriter {
		inner = pusher
	}
	for {
		switch found := inner.(type) {
		case interface{ Unwrap() http.ResponseWriter }:
			inner = found.Unwrap()
		case http.Flusher:
			return true
		default:
			return false
		}
	}
}

// flushThrough sends what has been written. Gin's own Flush stops at a wrapper that has only an Unwrap method.
func flushThrough(writer gin.ResponseWriter) {
	writer.Flush()
	if wrapper, wraps := writer.(interface{ Unwrap() http.ResponseWriter }); wraps {
		_ = http.NewResponseController(wrapper.Unwrap()).Flush() // the next write reports a broken connection
	}
}

// emptyLines mean nothing in a stream of events, or before JSON.
var emptyLines = bytes.Repeat([]byte("\n"), 1024)

// beginStream has the reply's header passed on. Compression may wait for a minimum of text first, whatever Flush says.
func beginStream(writer gin.ResponseWriter) {
	_, _ = writer.Write(nil)
	for written := 0; !writer.Written() && written < writeBytes; written += len(emptyLines) {
		_, _ = writer.Write(emptyLines)
	}
}

// isHeldBack reports whether nothing of a stream that has begun gets through, even with a flush.
func isHeldBack(writer gin.ResponseWriter) bool {
	if writer.Written() {
		return false
	}
	flushThrough(writer)
	return writer.Size() <= 0
}

// breakOff has a client see that a reply is not whole, although its status is sent.
// Gin's recovery would swallow http.ErrAbortHandler.
func breakOff(writer gin.ResponseWriter) {
	if http.NewResponseController(writer).SetWriteDeadline(time.Unix(0, 0)) == nil {
		return
	}
	// Middleware hides the connection. After an error's status, gin-contrib/gzip leaves out the end that a client checks.
	writer.WriteHeader(http.StatusInternalServerError)
	// http.TimeoutHandler has not sent the header yet, so that can still promise more than will come.
	writer.Header().Set("Content-Length", strconv.Itoa(writer.Size()+1))
}

// gzipMagic begins no write, since gin-contrib/gzip takes such a one for compressed already, even within a reply.
var gzipMagic = []byte{0x1f, 0x8b}

// wholeReply gathers a reply for a single write. gin-contrib/gzip with a minimum length loses a short write that a long one follows.
type wholeReply struct {
	http.ResponseWriter
	body bytes.Buffer
}

func (r *wholeReply) Write(data []byte) (int, error) { return r.body.Write(data) }

// replies runs an app's code, and reports whether it has replied. Written alone misses a short reply that compression holds back.
func replies(c *gin.Context, run func()) bool {
	watched := &watchedReply{ResponseWriter: c.Writer}
	c.Writer = watched
	run()
	if c.Writer == watched { // or else the app has wrapped it
		c.Writer = watched.ResponseWriter
	}
	return watched.begun || c.Writer.Written()
}

type watchedReply struct {
	gin.ResponseWriter
	begun bool
}

func (r *watchedReply) Write(data []byte) (int, error) {
	r.begun = true
	return r.ResponseWriter.Write(data)
}

func (r *watchedReply) WriteString(text string) (int, error) { return r.Write([]byte(text)) }

func (r *watchedReply) Unwrap() http.ResponseWriter { return r.ResponseWriter }
