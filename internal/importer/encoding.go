package importer

import (
	"bufio"
	"io"
)

const byteOrderMark = "\uFEFF"

// withoutByteOrderMark drops the mark that spreadsheets put before the first header.
func withoutByteOrderMark(file io.Reader) io.Reader {
	buffered := bufio.NewReader(file)
	if start, _ := buffered.Peek(len(byteOrderMark)); string(start) == byteOrderMark {
		_, _ = buffered.Discard(len(byteOrderMark)) // cannot fail after the peek
	}
	return buffered
}
