package backup

import (
	"errors"
	"io"
)

var errNotEmpty = errors.New("the backup is not empty")

// IsEmpty reports whether a backup is sound and holds neither a mark nor an erase. It stops reading at the first.
func IsEmpty(r io.Reader) bool {
	d, err := newDecoder(r)
	if err != nil {
		return false
	}
	return d.walk(visitor{
		erase: func(logEntry) error { return errNotEmpty },
		row:   func(fileRow) error { return errNotEmpty },
	}) == nil
}
