package httpapi

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/rollcall/rollcall/internal/api"
	"github.com/rollcall/rollcall/internal/live"
)

const (
	// A client has writePatience to take each writeBytes, however large the frame is.
	writePatience = 30 * time.Second
	writeBytes    = 64 << 10

	// endPatience is for all that is left to write once a stream is to end.
	endPatience = time.Second
)

// stream is a reply of server-sent events. A deadline for each write replaces the server's WriteTimeout.
type stream struct {
	writer  gin.ResponseWriter
	control *http.ResponseController
	unwatch func() bool
	// patience is for each write.
	patience time.Duration

	mu     sync.Mutex
	ending bool // the deadline is final
}

// openStream returns a stream that the caller must close. When ctx ends, a stalled write fails.
func openStream(ctx context.Context, writer gin.ResponseWriter) *stream {
	writer.Header().Set("Content-Type", api.StreamType)
	writer.Header().Set("Cache-Control", "no-store, no-transform")
	writer.Header().Set("X-Accel-Buffering", "no") // or nginx would hold events back
	s := &stream{writer: writer, control: http.NewResponseController(writer), patience: writePatience}
	s.unwatch = context.AfterFunc(ctx, s.end)
	s.setDeadline(time.Now().Add(s.patience), false)
	beginStream(writer)
	return s
}

// frameWriters gather the pieces of a frame into few writes. An idle stream holds none.
var frameWriters = sync.Pool{New: func() any { return bufio.NewWriterSize(nil, writeBytes) }}

func (s *stream) send(f *frame) error {
	// No deadline may pass between writes, since that would reset an HTTP/2 stream.
	defer s.setDeadline(time.Time{}, false)
	writer := frameWriters.Get().(*bufio.Writer)
	defer frameWriters.Put(writer)
	writer.Reset(s)
	defer writer.Reset(nil)

	f.writeTo(writer)
	if err := writer.Flush(); err != nil {
		return err
	}
	flushThrough(s.writer)
	return nil
}

// Write gives the client time for each writeBytes of the text.
func (s *stream) Write(text []byte) (int, error) {
	written := 0
	for part := range slices.Chunk(text, writeBytes) {
		s.setDeadline(time.Now().Add(s.patience), false)
		n, err := s.writer.Write(part)
		written += n
		if err != nil {
			return written, err
		}
	}
	return written, nil
}

func (s *stream) end() { s.setDeadline(time.Now().Add(endPatience), true) }

// close leaves the writer to the server, which still has the reply's end to write.
func (s *stream) close() {
	s.unwatch()
	s.end()
}

func (s *stream) setDeadline(deadline time.Time, final bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.ending {
		s.ending = final
		// Middleware may hide the connection, which leaves the server's own deadline in force.
		_ = s.control.SetWriteDeadline(deadline)
	}
}

// frame is one server-sent event or comment.
type frame struct {
	text []byte
	// lists belong between the brackets of the first empty arrays in the text. Streams share them.
	lists []live.IDList
	err   error // what it reports, if that is an error
}

// writeTo leaves any error for the writer's Flush to report.
func (f *frame) writeTo(writer *bufio.Writer) {
	rest := f.text
	for _, list := range f.lists {
		inside := bytes.Index(rest, []byte("[]")) + 1
		_, _ = writer.Write(rest[:inside])
		for piece := range list.JSON() {
			_, _ = writer.Write(piece)
		}
		rest = rest[inside:]
	}
	_, _ = writer.Write(rest)
}

var keepAlive = &frame{text: []byte(": keep-alive\n\n")}

func eventFrame(name string, data any) *frame {
	// Plain fields cannot fail, and JSON escapes every line break, so one line holds it.
	line, _ := api.Marshal(data)
	return &frame{text: fmt.Appendf(nil, "event: %s\ndata: %s\n\n", name, line)}
}

func troubleFrame(err error) *frame {
	f := eventFrame(api.TroubleEvent, api.FailureOf(err))
	f.err = err
	return f
}

// lastFrame says why a stream ends. It is a comment, since a trouble event would promise a later change.
// A client connects again, and is refused if the cause remains.
func lastFrame(err error) *frame {
	return &frame{text: fmt.Appendf(nil, ": ended (%s): %q\n\n", api.FailureOf(err).Error.Code, err), err: err}
}
