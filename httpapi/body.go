package httpapi

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/sync/semaphore"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/api"
)

const (
	maxBodyBytes = 8 << 20
	maxBodyIDs   = 100_000

	// Bodies over smallBodyBytes share largeBodiesBytes, and wait for room in it.
	smallBodyBytes    = 64 << 10
	largeBodiesBytes  = 32 << 20
	largeBodyPatience = 2 * time.Second
)

// body is a request's JSON with the scratch space to parse it. IDs are
// substrings of text, so a request costs one allocation however many it holds.
// The slices that its methods return are valid until release.
type body struct {
	text    string
	example string // of what the route takes, for when text is not JSON
	decoder jsontext.Decoder
	ids     []string
	maxIDs  int
	marks   []aggregator.Marks

	// Reading goes on past a value that is valid JSON but cannot be used. The first such is
	// badValue, unless there are refusals to add it to. A bad ID has its place in ids as "".
	badValue error
	refusals *aggregator.Refusals

	source io.LimitedReader
	buffer bytes.Buffer

	budget   *semaphore.Weighted
	reserved int64 // of budget, until release
}

var errBodyTooLarge = api.Errorf(api.TooLarge, "the body is over %d MiB; split it into several requests",
	maxBodyBytes>>20)

var bodies = sync.Pool{New: func() any { return &body{maxIDs: maxBodyIDs} }}

// readBody reads the whole body, whatever its Content-Type. The caller releases it.
func (h handlers) readBody(r *http.Request) (*body, error) {
	if r.ContentLength > maxBodyBytes {
		return nil, errBodyTooLarge
	}
	b := bodies.Get().(*body)
	if err := b.fill(r, h.largeBodies); err != nil {
		b.release()
		return nil, err
	}
	return b, nil
}

func (b *body) fill(r *http.Request, budget *semaphore.Weighted) error {
	b.buffer.Reset()
	if err := b.readPast(smallBodyBytes, r.Body); err != nil {
		return err
	}
	if b.buffer.Len() > smallBodyBytes {
		if err := b.readLarge(r, budget); err != nil {
			return err
		}
	}
	b.begin()
	return nil
}

// begin points the decoder at what the buffer holds.
func (b *body) begin() {
	b.text = b.buffer.String()
	b.decoder.Reset(&b.buffer)
}

// readLarge reserves all it may need at once: bodies that each held a part could block each other.
func (b *body) readLarge(r *http.Request, budget *semaphore.Weighted) error {
	size := r.ContentLength
	if size <= smallBodyBytes { // unknown, or that of the body before middleware decompressed it
		size = maxBodyBytes
	}
	if !acquire(r.Context(), budget, size, largeBodyPatience) {
		return api.Errorf(api.Busy, "other large bodies take up the %d MiB set aside for them; "+
			"try again shortly, or send at most %d KiB at a time",
			largeBodiesBytes>>20, smallBodyBytes>>10)
	}
	b.budget = budget
	b.reserved = size
	if size == r.ContentLength {
		b.buffer.Grow(int(size) - b.buffer.Len() + bytes.MinRead)
	}
	if err := b.readPast(maxBodyBytes, r.Body); err != nil {
		return err
	}
	if b.buffer.Len() > maxBodyBytes {
		return errBodyTooLarge
	}
	return nil
}

// readPast reads to the end, or until the buffer holds one byte more than limit.
func (b *body) readPast(limit int, from io.Reader) error {
	if from == nil {
		return nil
	}
	b.source = io.LimitedReader{R: from, N: int64(limit + 1 - b.buffer.Len())}
	_, err := b.buffer.ReadFrom(&b.source)
	switch {
	case err == nil:
		return nil
	case errors.Is(err, os.ErrDeadlineExceeded):
		return api.Errorf(api.BadRequest, "the body did not arrive in time (%d bytes did); "+
			"send it without pausing, or split it", b.buffer.Len())
	}
	return api.Errorf(api.BadRequest, "the body could not be read (%v); send it again", err)
}

func (b *body) release() {
	if b.reserved > 0 {
		// Its memory goes back to the collector, not to the pool.
		b.budget.Release(b.reserved)
		return
	}
	clear(b.ids)
	clear(b.marks)
	b.text = ""
	b.source.R = nil
	b.ids = b.ids[:0]
	b.marks = b.marks[:0]
	b.badValue = nil
	b.refusals = nil
	bodies.Put(b)
}

// refuseBody keeps a route without a body from silently ignoring fields. It
// lets "{}" pass, which some HTTP clients send with every POST.
func (h handlers) refuseBody(r *http.Request) error {
	if r.ContentLength == 0 {
		return nil
	}
	b, err := h.readBody(r)
	if err != nil {
		return err
	}
	defer b.release()
	if text := strings.TrimSpace(b.text); text != "" && text != "{}" {
		return api.Errorf(api.BadRequest, "this route takes no body, but got %.64q; put parameters in the query string",
			text)
	}
	return nil
}
