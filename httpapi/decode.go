package httpapi

import (
	"cmp"
	"errors"
	"io"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/rollcall/rollcall/internal/api"
	"github.com/rollcall/rollcall/internal/fault"
	"github.com/rollcall/rollcall/internal/ident"
)

const exampleBody = `{"ids":[7,"u-9"]}`

// decodeIDs parses one {"ids"} object. It returns a copy, because a query that
// times out may still be reading its IDs after the body's release.
func (b *body) decodeIDs() ([]string, error) {
	b.example = exampleBody
	ids, err := b.objectWithIDs(func(name string) error {
		return api.Errorf(api.BadRequest, `unknown field %.64q; `+
			`the body takes only "ids", and the rest goes in the query string`, name)
	})
	if err := b.firstFault(err); err != nil {
		return nil, err
	}
	return slices.Clone(ids), nil
}

// objectWithIDs reads an object that must have "ids", and leaves its other fields to readField.
func (b *body) objectWithIDs(readField func(name string) error) ([]string, error) {
	first := len(b.ids)
	hasIDs := false
	err := b.eachField(exampleBody, func(name string) error {
		if name != "ids" {
			return readField(name)
		}
		hasIDs = true
		if b.decoder.PeekKind() != '[' {
			return b.unexpected(api.BadRequest, `an array for "ids", as in `+exampleBody)
		}
		return b.eachElement(b.appendID)
	})
	if err == nil && !hasIDs {
		err = api.Errorf(api.BadRequest, `the field "ids" is missing; send an object such as %s`, exampleBody)
	}
	return b.ids[first:], err
}

// appendID checks only the JSON type, unless the body may be taken in part.
// Otherwise it is for the aggregator to say what makes a valid ID.
func (b *body) appendID() error {
	if len(b.ids) == b.maxIDs {
		return api.Errorf(api.TooLarge, "the body holds over %d IDs; split it into several requests", b.maxIDs)
	}
	kind := b.decoder.PeekKind()
	if kind == '[' || kind == '{' { // refused before it is read, since it may be nested too deeply for that
		b.appendBadID(fault.New(fault.ErrBadID, "an ID starts with %v; send a string or an integer", kind))
		_, err := b.literal()
		return err
	}
	literal, err := b.literal()
	if err != nil {
		return err
	}
	id, bad := parseID(kind, literal)
	if bad == nil && b.refusals != nil {
		bad = ident.Check(id)
	}
	if bad != nil {
		b.appendBadID(bad)
	} else {
		b.ids = append(b.ids, id)
	}
	return nil
}

func (b *body) appendBadID(reason error) {
	if b.refusals != nil {
		b.refusals.Add(len(b.ids), 1, reason)
	} else {
		b.badValue = cmp.Or(b.badValue, reason)
	}
	b.ids = append(b.ids, "")
}

func parseID(kind jsontext.Kind, literal string) (string, error) {
	if kind == '0' && isIntegerLiteral(literal) {
		return literal, nil
	}
	if kind != '"' {
		return "", fault.New(fault.ErrBadID, "the ID %.64s is neither a string nor an integer; "+
			"write all its digits, or send it in quotes", literal)
	}
	id, isText := unquote(literal)
	if !isText {
		return "", fault.New(fault.ErrBadID, "the ID %.64q is not UTF-8; encode binary IDs as hex or base64", literal)
	}
	return id, nil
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

// optional reads a scalar of the given kind, or null.
func (b *body) optional(kind jsontext.Kind, wanted string) (text string, given bool, err error) {
	next := b.decoder.PeekKind()
	if next != kind && next != 'n' {
		return "", false, b.unexpected(api.BadRequest, wanted)
	}
	text, err = b.scalar()
	if next == 'n' {
		return "", false, err
	}
	return text, true, err
}

// eachField enters the object that must come next, and has readValue read each field's value.
func (b *body) eachField(example string, readValue func(name string) error) error {
	if b.decoder.PeekKind() != '{' {
		return b.unexpected(api.BadRequest, "an object such as "+example)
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
func (b *body) scalar() (string, error) {
	literal, err := b.literal()
	if text, isText := unquote(literal); isText {
		return text, nil
	}
	return literal, err
}

// literal returns the next value as it is written.
func (b *body) literal() (string, error) {
	raw, err := b.decoder.ReadValue()
	if err != nil {
		return "", b.malformed(err)
	}
	end := int(b.decoder.InputOffset())
	return b.text[end-len(raw) : end], nil
}

// unquote fails for a literal that is no string, or has an escape for half a character.
// It allocates only for a string with escapes.
func unquote(literal string) (text string, isText bool) {
	if literal == "" || literal[0] != '"' {
		return "", false
	}
	if strings.IndexByte(literal, '\\') < 0 {
		return literal[1 : len(literal)-1], true
	}
	unquoted, err := jsontext.AppendUnquote(make([]byte, 0, len(literal)), literal)
	return string(unquoted), err == nil
}

// unexpected refuses the next value. It reads one token, so nesting costs nothing.
func (b *body) unexpected(code api.Code, wanted string) error {
	token, err := b.decoder.ReadToken()
	if err != nil {
		return b.malformed(err)
	}
	return api.Errorf(code, "found %.64q before byte %d of the body; send %s",
		token.String(), b.decoder.InputOffset(), wanted)
}

// firstFault says what is wrong with a body whose value was read up to err, or returns nil.
func (b *body) firstFault(err error) error {
	err = cmp.Or(b.badValue, err)
	if err != nil {
		return err
	}
	return b.expectEnd()
}

func (b *body) expectEnd() error {
	if rest := strings.Trim(b.text[b.decoder.InputOffset():], " \t\r\n"); rest != "" {
		return api.Errorf(api.BadRequest, "the body goes on after its JSON value, with %.64q; send one value", rest)
	}
	return nil
}

func (b *body) malformed(err error) error {
	if errors.Is(err, io.EOF) {
		return api.Errorf(api.BadRequest, "the body is empty; send JSON such as %s", b.example)
	}
	cause := strings.TrimPrefix(err.Error(), "jsontext: ")
	return api.Errorf(api.BadRequest, "the body is not valid JSON (%.200s); send JSON such as %s", cause, b.example)
}

func (b *body) booleanField(name string) (bool, error) {
	if kind := b.decoder.PeekKind(); kind != 't' && kind != 'f' && kind != 'n' {
		return false, b.unexpected(api.BadRequest, `true or false for "`+name+`"`)
	}
	text, err := b.scalar()
	return text == "true", err
}
