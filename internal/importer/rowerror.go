package importer

import (
	"errors"
	"fmt"
	"slices"
)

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

// Skips counts bad rows by cause, in the order in which the causes appeared.
type Skips []Skip

// Skip is the rows of one cause.
type Skip struct {
	Rows  int
	First *RowError
}

// Add counts a bad row.
func (s *Skips) Add(bad *RowError) {
	if i := slices.IndexFunc(*s, func(skip Skip) bool { return skip.First.Cause == bad.Cause }); i >= 0 {
		(*s)[i].Rows++
		return
	}
	*s = append(*s, Skip{Rows: 1, First: bad})
}

// Rows is the total over all causes.
func (s Skips) Rows() int {
	total := 0
	for _, skip := range s {
		total += skip.Rows
	}
	return total
}
