package importer

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"

	"github.com/go-json-experiment/json/jsontext"
)

// streamStart is an array of objects or an indented object, but no title or header in brackets.
var streamStart = regexp.MustCompile(`^\s*(\[\s*(\{\s*["}]|\]\s*$|\]\s*\[)|\{[ \t]*[\r\n]\s*")`)

func startsJSONStream(text *bufio.Reader) bool {
	start, _ := text.Peek(text.Size()) // the next read fails in the same way
	return streamStart.Match(start)
}

// jsonStream is the rows of JSON whose line ends mean nothing: arrays of
// objects, or indented objects one after another. It holds one row at a time.
type jsonStream struct {
	source  meteredReader
	decoder *jsontext.Decoder
	objects objectReader
	last    Place
}

func newJSONStream(text io.Reader, columns Columns) *jsonStream {
	s := &jsonStream{source: meteredReader{from: text}, objects: objectReader{columns: columns}}
	// These faults are left to the row that has them, so that it can be skipped.
	s.decoder = jsontext.NewDecoder(&s.source, jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	return s
}

func (s *jsonStream) next() (record, error) {
	value, err := s.nextValue()
	if err != nil {
		return record{}, s.explain(err)
	}
	s.last = Place{Line: s.lineReached() - countLines(value), Item: s.last.Item + 1}
	return s.objects.record(s.last, string(value))
}

// nextValue passes over the brackets of the outermost arrays.
func (s *jsonStream) nextValue() (jsontext.Value, error) {
	for {
		s.source.allowance = maxRowBytes
		if kind := s.decoder.PeekKind(); kind != ']' && (kind != '[' || s.decoder.StackDepth() > 0) {
			return s.decoder.ReadValue()
		}
		if _, err := s.decoder.ReadToken(); err != nil {
			return nil, err
		}
	}
}

func (s *jsonStream) lineReached() int {
	return 1 + s.source.lineEnds - countLines(s.decoder.UnreadBuffer())
}

// explain words an error after which the next row's start cannot be found.
func (s *jsonStream) explain(err error) error {
	after := Place{Line: s.lineReached(), Item: s.last.Item + 1}.Where()
	syntax, isSyntax := errors.AsType[*jsontext.SyntacticError](err)
	switch {
	case errors.Is(err, errRowTooLong):
		return fmt.Errorf("%s is longer than 1 MiB; leave out huge values, or %s", after, unwrapTheRows)
	case errors.Is(err, io.ErrUnexpectedEOF):
		return fmt.Errorf("%s: the file ends in the middle of its JSON; check that it is whole", after)
	case errors.Is(err, io.EOF):
		return io.EOF
	case isSyntax:
		return fmt.Errorf("%s: the JSON is broken from here on (%w); correct it", after, syntax.Err)
	}
	return fmt.Errorf("cannot read %s: %w; check that the file is whole", after, err)
}

var errRowTooLong = errors.New("the row is too long")

// meteredReader counts lines and bounds a row, neither of which the decoder does.
type meteredReader struct {
	from                io.Reader
	allowance, lineEnds int
}

// maxReadAhead keeps short what the decoder has read but not used, since lineReached scans that for each row.
const maxReadAhead = 4 << 10

func (m *meteredReader) Read(into []byte) (int, error) {
	if m.allowance <= 0 {
		return 0, errRowTooLong
	}
	n, err := m.from.Read(into[:min(len(into), maxReadAhead)])
	m.allowance -= n
	m.lineEnds += countLines(into[:n])
	return n, err
}

func countLines(text []byte) int { return bytes.Count(text, []byte{'\n'}) }
