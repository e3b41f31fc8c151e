package importer

import (
	"errors"
	"fmt"
)

// Place is where a row starts.
type Place struct {
	Line int
	// Item counts from 1 in a JSON array, whose rows may share a line. Elsewhere it is 0.
	Item int
}

// Where words the place for a message.
func (p Place) Where() string {
	if p.Item == 0 {
		return fmt.Sprintf("line %d", p.Line)
	}
	return fmt.Sprintf("line %d, item %d", p.Line, p.Item)
}

func (p Place) refuse(cause Cause, err error) error { return &RowError{p, cause, err} }

// Cause is a kind of bad row, worded to follow "skipped 3 rows".
type Cause string

// The kinds of bad row.
const (
	Malformed Cause = "that could not be split into values"
	NoUser    Cause = "without a user"
	BadID     Cause = "with a bad ID"
	BadEvent  Cause = "with a bad event"
	BadTime   Cause = "with an unreadable or ambiguous time"
	TooOld    Cause = "older than what is kept"
	InFuture  Cause = "in the future"
)

// RowError refuses one row and casts no doubt on the others.
type RowError struct {
	Place
	Cause Cause
	Err   error
}

func (e *RowError) Error() string { return fmt.Sprintf("%s: %v", e.Where(), e.Err) }
func (e *RowError) Unwrap() error { return e.Err }

// endsFile is true for any error but that of one row.
func endsFile(err error) bool {
	_, oneRow := errors.AsType[*RowError](err)
	return err != nil && !oneRow
}
