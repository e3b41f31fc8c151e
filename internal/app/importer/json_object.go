package importer

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/rollcall/rollcall/internal/app/csvtext"
	"github.com/rollcall/rollcall/internal/ident"
)

const (
	unwrapTheRows = "if one object holds all the rows, take them out first, as with jq -c '.rows[]'"
	maxListedKeys = 50
	// eventKeyWithin is the number of rows within which a file must show its key of events.
	// That is less than a batch, so none goes to the wrong event.
	eventKeyWithin = 5000
)

// lenient lets damage pass in the keys and values that are not read.
var lenient = []jsontext.Options{jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)}

// objectReader takes the wanted values out of JSON objects, in one pass over each.
type objectReader struct {
	// nextObject returns the file's next row as text.
	nextObject    func() (RowStart, string, error)
	names, folded [columnCount]string

	// A key that some objects lack is an empty value, but one that all of them lack is misspelled.
	seen       [columnCount]bool
	first      string
	rowsWithID int

	// These belong to the object that is being read.
	text    string
	source  strings.Reader
	decoder jsontext.Decoder
	found   [columnCount]jsonValue
	// path and foldedPath are the keys that lead to the current value, with dots between them.
	path, foldedPath []byte
}

// jsonValue is a value as written, so that no digit is lost.
type jsonValue struct {
	value string
	// distance is least for the key that is spelled most like the column's name.
	distance int
	repeated bool
	// isDeadEnd is set if the value stands where the name needs an object.
	isDeadEnd bool
}

func newObjectReader(columns Columns, nextObject func() (RowStart, string, error)) *objectReader {
	o := &objectReader{nextObject: nextObject, names: columns.names()}
	for column, name := range o.names {
		o.folded[column] = foldName(name)
	}
	return o
}

func (o *objectReader) next() (rawRow, error) {
	start, text, err := o.nextObject()
	if errors.Is(err, io.EOF) {
		return rawRow{}, cmp.Or(o.checkSeen(idColumn), o.checkSeen(eventColumn), io.EOF)
	}
	if err != nil {
		return rawRow{}, err
	}
	if err := o.parse(text); err != nil {
		return rawRow{}, start.refuse(Malformed, fmt.Errorf("%.100q is not one JSON object (%w); "+
			"give one whole object a line, or an array of objects", text, err))
	}
	o.first = cmp.Or(o.first, text)
	for column, found := range o.found {
		o.seen[column] = o.seen[column] || found.value != ""
	}
	if o.found[idColumn].value != "" {
		o.rowsWithID++
	}
	if o.rowsWithID == eventKeyWithin {
		if err := o.checkSeen(eventColumn); err != nil {
			return rawRow{}, err
		}
	}
	row := rawRow{RowStart: start}
	for column, found := range o.found {
		row.values[column], err = found.text()
		if err != nil {
			return rawRow{}, start.refuse(Malformed, fmt.Errorf("the key %q %w", o.names[column], err))
		}
	}
	if err := o.checkKinds(); err != nil {
		return rawRow{}, start.refuse(Malformed, err)
	}
	return row, nil
}

// checkKinds refuses what would pass for a value once it is text.
func (o *objectReader) checkKinds() error {
	id := o.found[idColumn].value
	if kindOf(id) == '0' {
		integer, err := ident.FromFloat(id)
		if err == nil && !csvtext.IsDigits(strings.TrimPrefix(integer, "-")) {
			return fmt.Errorf("the ID %.64s is neither a string nor an integer; "+
				"write it with all its digits, or in quotes", id)
		}
	}
	if o.found[timeColumn].value == "" && o.names[timeColumn] != "" && id != "" && id != "null" {
		return o.lacks(timeColumn, o.text)
	}
	return nil
}

func (o *objectReader) checkSeen(column int) error {
	if o.first == "" || o.names[column] == "" || o.seen[column] {
		return nil
	}
	return fmt.Errorf("in every row so far, %w", o.lacks(column, o.first))
}

func (o *objectReader) lacks(column int, object string) error {
	var keys []string
	advice := ""
	decoder := jsontext.NewDecoder(strings.NewReader(object), lenient...)
	for token, err := decoder.ReadToken(); err == nil && len(keys) < maxListedKeys; token, err = decoder.ReadToken() {
		if inside, length := decoder.StackIndex(decoder.StackDepth()); inside == '{' && length%2 == 1 {
			keys = append(keys, strings.Join(slices.Collect(decoder.StackPointer().Tokens()), "."))
		}
		if token.Kind() == '[' && decoder.PeekKind() == '{' {
			advice = "; " + unwrapTheRows
		}
	}
	return fmt.Errorf("there is no key %q; the object's keys are %.300q%s",
		o.names[column], strings.Join(keys, ","), advice)
}

func (o *objectReader) parse(text string) error {
	o.text = text
	o.found = [columnCount]jsonValue{}
	o.path = o.path[:0]
	o.foldedPath = o.foldedPath[:0]
	o.source.Reset(text)
	o.decoder.Reset(&o.source, lenient...)
	if o.decoder.PeekKind() != '{' {
		return errors.New("it does not start with {")
	}
	if err := o.readObject(); err != nil {
		return err
	}
	if strings.TrimSpace(text[o.decoder.InputOffset():]) != "" {
		return errors.New("more follows its end")
	}
	return nil
}

// readObject goes into a nested object only if a wanted name leads there.
func (o *objectReader) readObject() error {
	if _, err := o.decoder.ReadToken(); err != nil {
		return err
	}
	path, foldedPath := o.path, o.foldedPath
	for o.decoder.PeekKind() != '}' {
		key, err := o.readValue()
		if err != nil {
			return err
		}
		key, _ = unquote(key)
		o.path = append(path, key...) //nolint:gocritic // each key replaces the one before
		o.foldedPath = appendFolded(foldedPath, key)
		if slices.ContainsFunc(o.folded[:], o.leadsTo) && o.decoder.PeekKind() == '{' {
			o.path = append(o.path, '.')
			o.foldedPath = append(o.foldedPath, '.')
			err = o.readObject()
		} else {
			err = o.readMember()
		}
		if err != nil {
			return err
		}
	}
	_, err := o.decoder.ReadToken()
	return err
}

// leadsTo is true if a folded name goes on inside the current value.
func (o *objectReader) leadsTo(name string) bool {
	end := len(o.foldedPath)
	return len(name) > end && name[end] == '.' && name[:end] == string(o.foldedPath)
}

// readMember prefers a key with dots to nested ones, and then the exact spelling.
func (o *objectReader) readMember() error {
	value, err := o.readValue()
	for column, name := range o.folded {
		if o.leadsTo(name) && o.found[column].value == "" && !slices.Contains([]string{"null", `""`, "[]"}, value) {
			o.found[column] = jsonValue{value: value, distance: math.MaxInt, isDeadEnd: true}
		}
		if name == "" || name != string(o.foldedPath) {
			continue
		}
		distance := 2 * o.decoder.StackDepth()
		if o.names[column] != string(o.path) {
			distance++
		}
		switch found := &o.found[column]; {
		case found.value == "" || distance < found.distance:
			*found = jsonValue{value: value, distance: distance}
		case distance == found.distance:
			found.repeated = true
		}
	}
	return err
}

// readValue returns a part of the object's text, which unlike the decoder's buffer stays as it is.
func (o *objectReader) readValue() (string, error) {
	value, err := o.decoder.ReadValue()
	end := int(o.decoder.InputOffset())
	return o.text[end-len(value) : end], err
}

// text words its error to follow the key's name.
func (m jsonValue) text() (string, error) {
	switch kind := kindOf(m.value); {
	case m.repeated:
		return "", errors.New("appears more than once; rename one")
	case m.isDeadEnd:
		return "", fmt.Errorf("leads through %.64s, which is no object; give every row the same form", m.value)
	case m.value == "" || kind == 'n':
		return "", nil
	case kind == '0':
		return m.value, nil
	case kind != '"':
		return "", fmt.Errorf("holds %.64s, which is neither a string nor a number; "+
			"for an object, name a key inside it after a dot", m.value)
	}
	text, err := unquote(m.value)
	if err != nil {
		return "", fmt.Errorf("holds %.64q, which has half a character or is not UTF-8; %s", m.value, nameTheEncoding)
	}
	return text, nil
}

func kindOf(value string) jsontext.Kind {
	return jsontext.Value(value[:min(len(value), 1)]).Kind()
}

func unquote(quoted string) (string, error) {
	if !strings.Contains(quoted, `\`) {
		return quoted[1 : len(quoted)-1], nil
	}
	text, err := jsontext.AppendUnquote(nil, quoted)
	return string(text), err
}
