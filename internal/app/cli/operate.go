package cli

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"

	"github.com/go-json-experiment/json"

	"github.com/rollcall/rollcall/internal/api"
)

// operation is a request that may take any time.
type operation struct {
	doing        string // what the progress bar says
	method, path string
	query        api.Params

	// The body is one of these, or there is none.
	json   any
	upload io.Reader

	// onNoContent is set for a route that answers 204 where it sends no events. It gets that reply's header.
	onNoContent func(http.Header)
}

// operate is call without a time limit, and with the server's progress on a terminal.
// It asks for progress elsewhere too, since a proxy gives up on a server that is silent.
func (c client) operate(ctx context.Context, term console, op operation, reply any) error {
	body := op.upload
	contentType := api.BackupType
	if op.json != nil {
		encoded, err := json.Marshal(op.json)
		if err != nil {
			return err
		}
		body = bytes.NewReader(encoded)
		contentType = jsonType
	}
	progress := newProgressBar(term, op.doing, false)
	defer progress.close()
	if op.upload == nil { // which has a bar of its own
		progress.set(0, 0)
	}
	request, err := c.newRequest(ctx, op.method, op.path, op.query, body, contentType)
	if err != nil {
		return err
	}
	request.Header.Set("Accept", api.StreamType+", "+jsonType)
	response, err := c.do(request)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode == http.StatusNotFound || response.StatusCode == http.StatusMethodNotAllowed {
		return noOperation(op.method, op.path)
	}
	switch {
	case isStream(response):
		// Silence is no failure here: a proxy may hold the events back while the work goes well.
		stream := &eventStream{body: response.Body, lines: bufio.NewReader(response.Body)}
		return followOperation(stream, progress, reply)
	case op.onNoContent == nil:
		return c.readReply(response, reply)
	case response.StatusCode == http.StatusNoContent:
		op.onNoContent(response.Header)
		return nil
	}
	return c.failureOf(response)
}

// followOperation shows an operation's progress, and decodes its last event into reply.
func followOperation(stream *eventStream, progress *progressBar, reply any) error {
	for {
		name, data, err := stream.next()
		if err != nil {
			return fmt.Errorf("%w, so the outcome is unknown; "+
				"the server may go on with the work, and repeating the command is safe", err)
		}
		if name != api.ProgressEvent && name != api.EndEvent && name != api.TroubleEvent {
			continue
		}
		var event struct {
			api.Progress
			api.Failure
		}
		if err := json.Unmarshal([]byte(data), &event); err != nil {
			return fmt.Errorf("the server's %s event is malformed: %w", name, err)
		}
		switch {
		case name == api.ProgressEvent:
			progress.set(event.Done, event.Total)
		case event.Error != nil:
			return withCode(event.Error)
		case name == api.TroubleEvent:
			return fmt.Errorf("the server's %s event has no error", name)
		default:
			return json.Unmarshal([]byte(data), reply)
		}
	}
}

func noOperation(method, path string) error {
	return fmt.Errorf("the server has no route %s %s; "+
		"check --server, upgrade it, or in an embedding app call httpapi.RegisterOperations (%s)",
		method, path, api.NotFound)
}
