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

var (
	// streamStart is an array of objects or an indented object, but no title or header in brackets.
	streamStart = regexp.MustCompile(`^\s*(\[\s*(\{\s*["}]|\]\s*$|\]\s*\[)|\{[ \t]*[\r\n]\s*")`)
	// linesStart is an object, but no UUID in braces.
	linesStart = regexp.MustCompile(`^\s*\{\s*["'}]`)
)

// jsonRecords returns the function that reads a JSON file's records, or nil for any other file.
func jsonRecords(text *bufio.Reader, columns Columns) func() (rawRow, error) {
	start, _ := text.Peek(text.Size()) // the next read fails in the same way
	switch {
	case streamStart.Match(start):
		stream := &jsonStream{source: meteredReader{from: text}}
		stream.decoder = jsontext.NewDecoder(&stream.source, lenient...)
		return newObjectReader(columns, stream.next).next
	case linesStart.Match(start):
		// Each line is parsed by itself, so that a broken one spoils no other.
		rows := newLines(text)
		return newObjectReader(columns, func() (RowStart, string, error) {
			line, err := rows.nextFilled()
			return RowStart{Line: rows.number}, line, err
		}).next
	}
	return nil
}

// jsonStream is the rows of JSON whose line ends mean nothing: arrays of
// objects, or indented objects one after another. It holds one row at a time.
type jsonStream struct {
	source  meteredReader
	decoder *jsontext.Decoder
	items   int
}

func (s *jsonStream) next() (RowStart, string, error) {
	s.items++
	value, err := s.nextValue()
	if err != nil {
		return RowStart{}, "", s.explain(err)
	}
	return RowStart{Line: s.lineReached() - countLines(value), Item: s.items}, string(value), nil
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
	after := RowStart{Line: s.lineReached(), Item: s.items}.Where()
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
