package httpapi

import (
	"cmp"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/api"
	"github.com/rollcall/rollcall/internal/fault"
	"github.com/rollcall/rollcall/internal/ident"
)

var errTooManyObjects = api.Errorf(api.TooLarge, "the body holds over %d objects; split it into several requests",
	maxBodyIDs)

// decodeMarks parses one {"ids","event","at","on"} object or an array of them. It reads
// on past a bad value, so that after an error b.ids tells how many marks are lost.
//
// With refusals, a bad ID, event, time or date is no error, but is added to those.
func (b *body) decodeMarks(refusals *aggregator.Refusals) ([]aggregator.Marks, error) {
	b.example = exampleBody
	b.refusals = refusals
	if refusals != nil {
		// A string that a client has cut within a character spoils only itself.
		b.decoder.Reset(&b.buffer, jsontext.AllowInvalidUTF8(true))
	}
	var err error
	if b.decoder.PeekKind() == '[' {
		err = b.eachElement(b.appendMarks)
	} else {
		err = b.appendMarks()
	}
	return b.marks, b.firstFault(err)
}

func (b *body) appendMarks() error {
	if len(b.marks) == maxBodyIDs {
		return errTooManyObjects
	}
	var marks aggregator.Marks
	var badField error
	ids, err := b.objectWithIDs(func(name string) error {
		if name != "event" && name != "at" && name != "on" && b.badValue == nil {
			b.badValue = api.Errorf(api.BadRequest, `unknown field %.64q; a mark takes "ids", "event", and "at" or "on"`, name)
		}
		literal, err := b.literal()
		if err != nil || literal == "null" {
			return err
		}
		var bad error
		switch name {
		case "event":
			marks.Event, bad = parseEvent(literal)
		case "at":
			marks.At, bad = parseTime(literal)
		case "on":
			marks.On, bad = parseDate(literal)
		}
		if b.refusals == nil {
			b.badValue = cmp.Or(b.badValue, bad)
		}
		badField = cmp.Or(badField, bad)
		return nil
	})
	if err != nil {
		return err
	}
	if badField != nil && b.refusals != nil {
		b.refusals.Add(len(b.ids)-len(ids), len(ids), badField)
	}
	marks.IDs = ids
	b.marks = append(b.marks, marks)
	return nil
}

func parseEvent(literal string) (string, error) {
	name, isText := unquote(literal)
	if !isText {
		return "", fault.New(fault.ErrBadRequest, `"event" is %.64q; send a string in UTF-8`, literal)
	}
	// Checked here because the aggregator would take "" for the default event.
	if err := ident.CheckEvent(name); err != nil {
		return "", err
	}
	return name, nil
}

func parseTime(literal string) (time.Time, error) {
	text, isText := unquote(literal)
	if !isText {
		text = literal
	}
	at, err := time.Parse(time.RFC3339, strings.ToUpper(text))
	if err != nil {
		return at, fault.New(fault.ErrBadRequest, `"at" is %.64q; use an RFC 3339 string, such as 2026-01-02T03:04:05Z`,
			text)
	}
	// The aggregator would take the zero time for now.
	if at.IsZero() {
		return at, fault.New(fault.ErrTooOld, `"at" is %.64q, older than anything kept; leave it out to mean now`, text)
	}
	return at, nil
}

func parseDate(literal string) (time.Time, error) {
	text, isText := unquote(literal)
	if !isText {
		text = literal
	}
	on, err := time.Parse(time.DateOnly, text)
	if err != nil {
		return on, fault.New(fault.ErrBadRequest, `"on" is %.64q; use a date, such as 2026-03-08, or "at" for a time`, text)
	}
	// The aggregator would take the zero time for now.
	if on.IsZero() {
		return on, fault.New(fault.ErrTooOld, `"on" is %.64q, older than anything kept; give the user's date`, text)
	}
	return on, nil
}
