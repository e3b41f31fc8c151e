package httpapi

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/api"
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
	writer  http.ResponseWriter
	control *http.ResponseController
	unwatch func() bool
	// patience is for each write.
	patience time.Duration

	mu     sync.Mutex
	ending bool // the deadline is final
}

// openStream returns a stream that the caller must close. When ctx ends, a stalled write fails.
func openStream(ctx context.Context, writer http.ResponseWriter) *stream {
	writer.Header().Set("Content-Type", api.StreamType)
	writer.Header().Set("Cache-Control", "no-store, no-transform")
	writer.Header().Set("X-Accel-Buffering", "no") // or nginx would hold events back
	s := &stream{writer: writer, control: http.NewResponseController(writer), patience: writePatience}
	s.unwatch = context.AfterFunc(ctx, s.end)
	return s
}

func (s *stream) send(f *frame) error {
	// No deadline may pass between writes, since that would reset an HTTP/2 stream.
	defer s.setDeadline(time.Time{}, false)
	for part := range slices.Chunk(f.text, writeBytes) {
		s.setDeadline(time.Now().Add(s.patience), false)
		if _, err := s.writer.Write(part); err != nil {
			return err
		}
	}
	return s.control.Flush()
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

// frame is one server-sent event or comment. Streams share frames, so none is ever changed.
type frame struct {
	text   []byte
	err    error             // what it reports, if that is an error
	change aggregator.Change // what it reports, if it is shared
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
