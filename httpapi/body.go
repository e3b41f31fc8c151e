package httpapi

import (
	"bytes"
	"io"
	"net/http"
	"strings"
	"sync"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/wire"
)

const (
	maxBodyBytes = 8 << 20
	maxBodyIDs   = 100_000

	// The memory of a larger body goes back to the collector, not to the pool.
	maxPooledBytes = 256 << 10
)

// body is a request's JSON with the scratch space to parse it. IDs are
// substrings of text, so a request costs one allocation however many it holds.
// The slices that its methods return are valid until release.
type body struct {
	text    string
	decoder jsontext.Decoder
	ids     []string
	marks   []aggregator.Marks

	source io.LimitedReader
	buffer bytes.Buffer
}

var bodies = sync.Pool{New: func() any { return new(body) }}

// readBody reads the whole body, whatever its Content-Type. The caller releases it.
func readBody(r *http.Request) (*body, error) {
	if r.ContentLength > maxBodyBytes {
		return nil, bodyTooLarge()
	}
	b := bodies.Get().(*body)
	if err := b.fill(r.Body); err != nil {
		b.release()
		return nil, err
	}
	return b, nil
}

func (b *body) fill(from io.Reader) error {
	if from == nil {
		from = http.NoBody
	}
	b.source = io.LimitedReader{R: from, N: maxBodyBytes + 1}
	b.buffer.Reset()
	if _, err := b.buffer.ReadFrom(&b.source); err != nil {
		return wire.Errorf(wire.BadRequest, "the body could not be read (%v); send it again", err)
	}
	if b.buffer.Len() > maxBodyBytes {
		return bodyTooLarge()
	}
	b.text = b.buffer.String()
	b.decoder.Reset(&b.buffer)
	return nil
}

func (b *body) release() {
	if b.buffer.Cap() > maxPooledBytes {
		return
	}
	clear(b.ids)
	clear(b.marks)
	b.text, b.source.R, b.ids, b.marks = "", nil, b.ids[:0], b.marks[:0]
	bodies.Put(b)
}

func bodyTooLarge() error {
	return wire.Errorf(wire.TooLarge, "the body is over %d MiB; split it into several requests", maxBodyBytes>>20)
}

// refuseBody keeps a route without a body from silently ignoring fields. It
// lets "{}" pass, which some HTTP clients send with every POST.
func refuseBody(r *http.Request) error {
	if r.ContentLength == 0 {
		return nil
	}
	b, err := readBody(r)
	if err != nil {
		return err
	}
	defer b.release()
	if text := strings.TrimSpace(b.text); text != "" && text != "{}" {
		return wire.Errorf(wire.BadRequest, "this route takes no body, but got %.64q; put parameters in the query string", text)
	}
	return nil
}
