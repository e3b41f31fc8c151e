package importer

import (
	"errors"
	"fmt"
)

// RowStart is where a row starts.
type RowStart struct {
	Line int
	// Item counts from 1 in a JSON array, whose rows may share a line. Elsewhere it is 0.
	Item int
}

// Where words the position for a message.
func (p RowStart) Where() string {
	if p.Item == 0 {
		return fmt.Sprintf("line %d", p.Line)
	}
	return fmt.Sprintf("line %d, item %d", p.Line, p.Item)
}

func (p RowStart) refuse(cause SkipCause, err error) error { return &RowError{p, cause, err} }

// SkipCause is a kind of bad row, worded to follow "skipped 3 rows".
type SkipCause string

// The kinds of bad row.
const (
	Malformed SkipCause = "that could not be split into values"
	NoUser    SkipCause = "without a user"
	BadID     SkipCause = "with a bad ID"
	BadEvent  SkipCause = "with a bad event"
	BadTime   SkipCause = "with an unreadable or ambiguous time"
	TooOld    SkipCause = "older than what is kept"
	InFuture  SkipCause = "in the future"
)

// RowError refuses one row and casts no doubt on the others.
type RowError struct {
	RowStart
	Cause SkipCause
	Err   error
}

func (e *RowError) Error() string { return fmt.Sprintf("%s: %v", e.Where(), e.Err) }
func (e *RowError) Unwrap() error { return e.Err }

// endsFile is true for any error but that of one row.
func endsFile(err error) bool {
	_, oneRow := errors.AsType[*RowError](err)
	return err != nil && !oneRow
}
