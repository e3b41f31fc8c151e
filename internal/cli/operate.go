package cli

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"net/textproto"
	"net/url"

	"github.com/go-json-experiment/json"

	"github.com/rollcall/rollcall/internal/wire"
)

// operation is a request that may take any time.
type operation struct {
	doing        string // what the progress bar says
	method, path string
	query        url.Values

	// The body is one of these, or there is none.
	json   any
	upload io.Reader
}

// operate is call without a time limit, and with the server's progress on a terminal.
func (c client) operate(ctx context.Context, term console, op operation, reply any) error {
	body, contentType := op.upload, wire.BackupType
	if op.json != nil {
		encoded, err := json.Marshal(op.json)
		if err != nil {
			return err
		}
		body, contentType = bytes.NewReader(encoded), jsonType
	}
	progress := newProgress(term, op.doing, false)
	defer progress.close()
	if op.upload == nil { // which has a bar of its own
		progress.set(0, 0)
	}
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{Got1xxResponse: func(_ int, header textproto.MIMEHeader) error {
		if reached, err := wire.ParseProgress(header.Get(wire.ProgressHeader)); err == nil {
			progress.set(reached.Done, reached.Total)
		}
		return nil
	}})
	request, err := c.newRequest(ctx, op.method, op.path, op.query, body, contentType)
	if err != nil {
		return err
	}
	if progress != nil {
		request.Header.Set(wire.ProgressHeader, "true")
	}
	response, err := c.do(request)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode == http.StatusNotFound || response.StatusCode == http.StatusMethodNotAllowed {
		return noOperation(op.method, op.path)
	}
	return c.readReply(response, reply)
}

func noOperation(method, path string) error {
	return fmt.Errorf("the server has no route %s %s; check --server, upgrade it, or in an embedding app call httpapi.RegisterOperations (%s)", method, path, wire.NotFound)
}
