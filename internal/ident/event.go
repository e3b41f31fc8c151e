package ident

import (
	"errors"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/rollcall/rollcall/internal/fault"
)

const (
	// DefaultEvent is the event of marks that name none.
	DefaultEvent = "active"
	// MaxEventBytes is the length of the longest event name.
	MaxEventBytes = maxEventRunes * utf8.UTFMax

	maxEventRunes = 64
)

// CheckEvent says why name is not an event name, or returns nil.
func CheckEvent(name string) error {
	if IsPattern(name) {
		return fault.New(fault.ErrBadRequest, "event %.80q is a pattern, which only a query can take: name one event", name)
	}
	err := checkEventStart(name)
	switch {
	case name == "":
		err = fmt.Errorf("it is empty; use 1 to %d characters", maxEventRunes)
	case err == nil && name[len(name)-1] == ' ':
		err = errors.New("remove the space at its end")
	case err == nil:
		return nil
	}
	return fault.New(fault.ErrBadRequest, "event %.80q is not a valid name: %w", name, err)
}

// checkEventStart says why no name can start with the text.
func checkEventStart(text string) error {
	runes := 0
	for at, r := range text {
		runes++
		switch {
		case runes > maxEventRunes:
			return fmt.Errorf("it has %d characters; use at most %d", utf8.RuneCountInString(text), maxEventRunes)
		case r == '{' || r == '}' || r == ',' || r == '*': // these mean a hash tag, a list and a pattern
			return fmt.Errorf("it has %q; use no brace, comma or *", r)
		case r == ' ' && at == 0:
			return errors.New("remove the space at its start")
		case ' ' <= r && r <= '~':
		case r == utf8.RuneError && !strings.HasPrefix(text[at:], string(utf8.RuneError)):
			return errors.New("it is not UTF-8; convert it")
		case !unicode.IsPrint(r):
			return fmt.Errorf("it has %U, which is not printable; remove it, or use a plain space", r)
		}
	}
	return nil
}
