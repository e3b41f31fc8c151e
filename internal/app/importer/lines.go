package importer

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// maxRowBytes bounds a line, and a row whose quotes span lines.
const maxRowBytes = 1 << 20

// lines is a file's numbered lines.
type lines struct {
	scanner *bufio.Scanner
	number  int // of the line last returned
	putBack *string
}

func newLines(text io.Reader) *lines {
	scanner := bufio.NewScanner(text)
	scanner.Buffer(make([]byte, 64<<10), maxRowBytes)
	scanner.Split(splitLine)
	return &lines{scanner: scanner}
}

// splitLine ends a line at LF, CRLF or a lone CR.
func splitLine(data []byte, atEOF bool) (advance int, line []byte, err error) {
	first, _, found := bytes.Cut(data, []byte{'\n'})
	end := bytes.IndexByte(first, '\r') // these two searches are much faster than one bytes.IndexAny
	if end < 0 && found {
		end = len(first)
	}
	switch {
	case end < 0 && atEOF && len(data) > 0:
		return len(data), data, nil
	case end < 0, data[end] == '\r' && end == len(data)-1 && !atEOF:
		return 0, nil, nil
	case bytes.HasPrefix(data[end:], []byte("\r\n")):
		return end + 2, data[:end], nil
	}
	return end + 1, data[:end], nil
}

func (l *lines) next() (string, error) {
	if held := l.putBack; held != nil {
		l.putBack = nil
		return *held, nil
	}
	scanned := l.scanner.Scan()
	// Checked even after a line, which a failed read may have cut short.
	switch err := l.scanner.Err(); {
	case errors.Is(err, bufio.ErrTooLong):
		return "", fmt.Errorf("line %d is longer than 1 MiB; give one row a line, and leave out huge columns; %s",
			l.number+1, unwrapTheRows)
	case err != nil:
		return "", fmt.Errorf("cannot read past line %d: %w; check that the file is whole", l.number, err)
	case !scanned:
		return "", io.EOF
	}
	l.number++
	// Files that were joined end to end each bring a byte-order mark.
	return strings.TrimPrefix(l.scanner.Text(), "\uFEFF"), nil
}

// nextFilled passes over blank lines.
func (l *lines) nextFilled() (string, error) {
	for {
		if line, err := l.next(); err != nil || strings.TrimSpace(line) != "" {
			return line, err
		}
	}
}

// unread makes next return the last line again.
func (l *lines) unread(line string) { l.putBack = &line }

const nameTheEncoding = "save the file as UTF-8, or name its encoding with --encoding, such as windows-1252"

// Encoding is that of a file without a byte-order mark. The zero value leaves its bytes as they are.
type Encoding struct {
	named encoding.Encoding
}

// UnmarshalText takes a label of the WHATWG Encoding Standard.
func (e *Encoding) UnmarshalText(text []byte) error {
	named, err := htmlindex.Get(string(text))
	if err != nil {
		return fmt.Errorf("%q is not a known encoding; use one such as windows-1252, shift_jis, gb18030 or utf-16le",
			text)
	}
	e.named = named
	return nil
}

func (e Encoding) decode(file io.Reader) *bufio.Reader {
	var decoder transform.Transformer = transform.Nop
	if e.named != nil {
		decoder = e.named.NewDecoder()
	}
	return bufio.NewReader(transform.NewReader(file, unicode.BOMOverride(decoder)))
}
