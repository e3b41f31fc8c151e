package httpapi

import (
	"cmp"
	"errors"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/ident"
	"github.com/rollcall/rollcall/internal/wire"
)

const exampleBody = `{"ids":[7,"u-9"]}`

// decodeMarks parses one {"ids","event","at"} object or an array of them.
func (b *body) decodeMarks() ([]aggregator.Marks, error) {
	b.example = exampleBody
	var err error
	if b.decoder.PeekKind() == '[' {
		err = b.eachElement(b.appendMarks)
	} else {
		err = b.appendMarks()
	}
	if err != nil {
		return nil, err
	}
	return b.marks, cmp.Or(b.expectEnd(), b.badID)
}

// decodeIDs parses one {"ids"} object. It returns a copy, because a query that
// times out may still be reading its IDs after the body's release.
func (b *body) decodeIDs() ([]string, error) {
	b.example = exampleBody
	ids, err := b.objectWithIDs(func(name string) error {
		return wire.Errorf(wire.BadRequest, `unknown field %.64q; the body takes only "ids", and the rest goes in the query string`, name)
	})
	if err != nil {
		return nil, err
	}
	return slices.Clone(ids), cmp.Or(b.expectEnd(), b.badID)
}

func (b *body) appendMarks() error {
	if len(b.marks) == maxBodyIDs {
		return wire.Errorf(wire.TooLarge, "the body holds over %d objects; split it into several requests", maxBodyIDs)
	}
	var marks aggregator.Marks
	ids, err := b.objectWithIDs(func(name string) (err error) {
		switch name {
		case "event":
			marks.Event, err = b.eventField()
		case "at":
			marks.At, err = b.timeField()
		default:
			err = wire.Errorf(wire.BadRequest, `unknown field %.64q; a mark takes "ids", "event" and "at"`, name)
		}
		return err
	})
	if err != nil {
		return err
	}
	marks.IDs = ids
	b.marks = append(b.marks, marks)
	return nil
}

// objectWithIDs reads an object that must have "ids", and leaves its other fields to readField.
func (b *body) objectWithIDs(readField func(name string) error) ([]string, error) {
	first, hasIDs := len(b.ids), false
	err := b.eachField(exampleBody, func(name string) error {
		if name != "ids" {
			return readField(name)
		}
		hasIDs = true
		if b.decoder.PeekKind() != '[' {
			return b.unexpected(wire.BadRequest, `an array for "ids", as in `+exampleBody)
		}
		return b.eachElement(b.appendID)
	})
	if err == nil && !hasIDs {
		err = wire.Errorf(wire.BadRequest, `the field "ids" is missing; send an object such as %s`, exampleBody)
	}
	return b.ids[first:], err
}

// appendID checks only the JSON type; what makes a valid ID is for the aggregator to say.
func (b *body) appendID() error {
	kind := b.decoder.PeekKind()
	if kind != '"' && kind != '0' && kind != 'n' {
		return b.unexpected(wire.BadID, "a string or an integer for an ID")
	}
	if len(b.ids) == b.maxIDs {
		return wire.Errorf(wire.TooLarge, "the body holds over %d IDs; split it into several requests", b.maxIDs)
	}
	id, err := b.scalar()
	if err != nil {
		return err
	}
	if kind == 'n' || (kind == '0' && !isIntegerLiteral(id)) {
		if b.badID == nil {
			b.badID = wire.Errorf(wire.BadID, "the ID %.64s is neither a string nor an integer; write all its digits, or send it in quotes", id)
		}
		id = ""
	}
	b.ids = append(b.ids, id)
	return nil
}

// isIntegerLiteral relies on the decoder to have checked that number is a JSON number.
func isIntegerLiteral(number string) bool {
	for i := 1; i < len(number); i++ {
		if number[i] < '0' || number[i] > '9' {
			return false
		}
	}
	return true
}

func (b *body) eventField() (string, error) {
	name, given, err := b.optional('"', `a string for "event"`)
	if !given || err != nil {
		return "", err
	}
	// Checked here because the aggregator would take "" for the default event.
	if err := ident.CheckEvent(name); err != nil {
		return "", wire.Errorf(wire.BadRequest, "%v", err)
	}
	return name, nil
}

func (b *body) timeField() (time.Time, error) {
	text, given, err := b.optional('"', `an RFC 3339 string for "at"`)
	if !given || err != nil {
		return time.Time{}, err
	}
	at, err := time.Parse(time.RFC3339, strings.ToUpper(text))
	if err != nil {
		return at, wire.Errorf(wire.BadRequest, `"at" is %.64q; use RFC 3339, such as 2026-01-02T03:04:05Z`, text)
	}
	// The aggregator would take the zero time for now.
	if at.IsZero() {
		return at, wire.Errorf(wire.TooOld, `"at" is %q, older than anything kept; leave it out to mean now`, text)
	}
	return at, nil
}

// optional reads a scalar of the given kind, or null.
func (b *body) optional(kind jsontext.Kind, wanted string) (text string, given bool, err error) {
	next := b.decoder.PeekKind()
	if next != kind && next != 'n' {
		return "", false, b.unexpected(wire.BadRequest, wanted)
	}
	if text, err = b.scalar(); next == 'n' {
		return "", false, err
	}
	return text, true, err
}

// eachField enters the object that must come next, and has readValue read each field's value.
func (b *body) eachField(example string, readValue func(name string) error) error {
	if b.decoder.PeekKind() != '{' {
		return b.unexpected(wire.BadRequest, "an object such as "+example)
	}
	return b.eachElement(func() error {
		name, err := b.scalar()
		if err != nil {
			return err
		}
		return readValue(name)
	})
}

// eachElement enters the array or object that comes next, and calls read until its end.
func (b *body) eachElement(read func() error) error {
	if _, err := b.decoder.ReadToken(); err != nil {
		return b.malformed(err)
	}
	for kind := b.decoder.PeekKind(); kind != ']' && kind != '}'; kind = b.decoder.PeekKind() {
		if err := read(); err != nil {
			return err
		}
	}
	if _, err := b.decoder.ReadToken(); err != nil {
		return b.malformed(err)
	}
	return nil
}

// scalar returns the next string's content, or another value's literal text.
// It allocates only for a string with escapes.
func (b *body) scalar() (string, error) {
	raw, err := b.decoder.ReadValue()
	if err != nil {
		return "", b.malformed(err)
	}
	end := int(b.decoder.InputOffset())
	text := b.text[end-len(raw) : end]
	if text[0] != '"' {
		return text, nil
	}
	if strings.IndexByte(text, '\\') < 0 {
		return text[1 : len(text)-1], nil
	}
	unquoted, err := jsontext.AppendUnquote(make([]byte, 0, len(raw)), raw)
	if err != nil {
		return "", b.malformed(err)
	}
	return string(unquoted), nil
}

// unexpected refuses the next value. It reads one token, so nesting costs nothing.
func (b *body) unexpected(code wire.Code, wanted string) error {
	token, err := b.decoder.ReadToken()
	if err != nil {
		return b.malformed(err)
	}
	return wire.Errorf(code, "found %.64q before byte %d of the body; send %s", token.String(), b.decoder.InputOffset(), wanted)
}

func (b *body) expectEnd() error {
	if rest := strings.Trim(b.text[b.decoder.InputOffset():], " \t\r\n"); rest != "" {
		return wire.Errorf(wire.BadRequest, "the body goes on after its JSON value, with %.64q; send one value", rest)
	}
	return nil
}

func (b *body) malformed(err error) error {
	if errors.Is(err, io.EOF) {
		return wire.Errorf(wire.BadRequest, "the body is empty; send JSON such as %s", b.example)
	}
	cause := strings.TrimPrefix(err.Error(), "jsontext: ")
	return wire.Errorf(wire.BadRequest, "the body is not valid JSON (%.200s); send JSON such as %s", cause, b.example)
}
