package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/rollcall/rollcall/internal/api"
)

// silenceLimit notices a connection that has died without closing.
const silenceLimit = 3 * api.KeepAliveInterval

var errSilent = fmt.Errorf("the server has sent nothing for %v", silenceLimit)

// eventStream is a reply of server-sent events, as a rollcall server writes them.
type eventStream struct {
	body  io.Closer
	lines *bufio.Reader
}

// openStream returns a stream that the caller must close.
func (c client) openStream(ctx context.Context, path string, query api.Params) (*eventStream, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	silence := time.AfterFunc(silenceLimit, func() { cancel(errSilent) })
	defer silence.Stop()
	response, err := c.send(ctx, http.MethodGet, path, query, nil) //nolint:bodyclose // the stream owns the body
	if err != nil {
		cancel(nil)
		return nil, err
	}
	body := watchedBody{response.Body, silence, cancel}
	stream := &eventStream{body: body, lines: bufio.NewReader(body)}
	if !isStream(response) {
		defer stream.close()
		return nil, c.failureOf(response)
	}
	return stream, nil
}

func isStream(response *http.Response) bool {
	return response.StatusCode == http.StatusOK && strings.HasPrefix(response.Header.Get("Content-Type"), api.StreamType)
}

// next skips comments, and never returns an event that was cut short.
func (s *eventStream) next() (name, data string, err error) {
	for {
		line, err := s.lines.ReadString('\n')
		if errors.Is(err, io.EOF) {
			return "", "", errors.New("the server ended the stream")
		}
		if err != nil {
			return "", "", fmt.Errorf("the stream broke: %w", err)
		}
		line = strings.TrimRight(line, "\r\n")
		field, value, _ := strings.Cut(line, ":")
		switch {
		case line == "" && data != "":
			return name, data, nil
		case field == "event":
			name = strings.TrimSpace(value)
		case field == "data":
			data += value
		}
	}
}

func (s *eventStream) close() { _ = s.body.Close() }

// watchedBody is a body that fails once the server has been silent for too long.
// It runs the timer only during a read, since a slow standard output is not the server's silence.
type watchedBody struct {
	body    io.ReadCloser
	silence *time.Timer
	cancel  context.CancelCauseFunc
}

func (b watchedBody) Read(p []byte) (int, error) {
	b.silence.Reset(silenceLimit)
	defer b.silence.Stop()
	return b.body.Read(p)
}

func (b watchedBody) Close() error {
	defer b.cancel(nil)
	return b.body.Close()
}
