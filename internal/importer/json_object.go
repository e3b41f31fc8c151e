package importer

import (
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
)

const unwrapTheRows = "if one object holds all the rows, take them out first, as with jq -c '.rows[]'"

var arrayOfObjects = regexp.MustCompile(`^\[\s*\{`)

// objectReader takes the wanted values out of JSON objects.
type objectReader struct {
	columns Columns
	decoder jsontext.Decoder
	row     object // kept for its slices
}

// object is a JSON object's members. Values stay as written, so that no digit is lost.
type object struct {
	keys, values []string
}

// member is a value, and the positions of the keys that lead to it.
type member struct {
	path, value string
}

func (o *objectReader) record(place Place, text string) (record, error) {
	refuse := func(cause Cause, err error) (record, error) { return record{}, &RowError{place, cause, err} }
	if !utf8.ValidString(text) {
		return refuse(Malformed, fmt.Errorf("%.100q is not UTF-8; %s", text, nameTheEncoding))
	}
	if err := o.split(text, &o.row); err != nil {
		return refuse(Malformed, fmt.Errorf("%.100q is not one JSON object (%w); give one whole object a line, or an array of objects", text, err))
	}
	var found [columnCount]member
	var noIDKey error
	for column, name := range o.columns.names() {
		if name == "" {
			continue
		}
		at, err := o.find(o.row, name)
		if column == idColumn && isMissing(err) {
			noIDKey = o.withKeys(err)
			continue
		}
		if err != nil {
			return refuse(Malformed, o.withKeys(err))
		}
		for _, other := range found {
			if other.path == at.path {
				return refuse(Malformed, errSameColumn)
			}
		}
		found[column] = at
	}
	switch id := found[idColumn].value; {
	case noIDKey != nil:
		return record{Place: place, noIDKey: noIDKey}, nil //nolint:nilerr // the reader judges it, by the other rows
	case id == "null":
		return record{Place: place, origin: fromJSON}, nil
	case id[0] == '{':
		return refuse(BadID, fmt.Errorf("the ID %.64s is an object; name a key inside it after a dot, as in --id-column user.id", id))
	case id[0] != '"' && !isDigits(strings.TrimPrefix(id, "-")):
		return refuse(BadID, fmt.Errorf("the ID %.64s is neither a string nor an integer; write it with all its digits, or in quotes", id))
	}
	if event := found[eventColumn].value; event != "" && event[0] != '"' && jsontext.Value(event).Kind() != '0' {
		return refuse(BadEvent, fmt.Errorf("the event %.64s is not a name; write it as a string", event))
	}
	if at := found[timeColumn].value; at[0] == '{' {
		return refuse(BadTime, fmt.Errorf("the time %.64s is an object; name a key inside it after a dot, as in --time-column created.date", at))
	}
	values := record{Place: place, origin: fromJSON}
	for column, at := range found {
		values.cells[column] = jsonCell(at.value)
	}
	return values, nil
}

// find takes name as one key, or else its dots as steps into nested objects, the longest key first.
func (o *objectReader) find(in object, name string) (member, error) {
	for end := len(name); end > 0; end = strings.LastIndexByte(name[:end], '.') {
		i, err := findName(in.keys, name[:end])
		switch {
		case isMissing(err):
			continue
		case err != nil:
			return member{}, err
		case end == len(name):
			return member{strconv.Itoa(i), in.values[i]}, nil
		}
		var inner object
		if o.split(in.values[i], &inner) != nil {
			continue
		}
		if at, err := o.find(inner, name[end+1:]); !isMissing(err) {
			return member{strconv.Itoa(i) + "." + at.path, at.value}, err
		}
	}
	return member{}, &missingError{name}
}

// listedDepth is how many levels of keys an error shows.
const listedDepth = 3

func (o *objectReader) withKeys(err error) error {
	err = fmt.Errorf("%w; the object's keys are %.300q", err, strings.Join(o.paths(o.row, listedDepth), ","))
	if slices.ContainsFunc(o.row.values, arrayOfObjects.MatchString) {
		return fmt.Errorf("%w; %s", err, unwrapTheRows)
	}
	return err
}

// paths names an object's values as a flag would.
func (o *objectReader) paths(in object, depth int) []string {
	var paths []string
	for i, key := range in.keys {
		var inner object
		if depth == 1 || o.split(in.values[i], &inner) != nil || len(inner.keys) == 0 {
			paths = append(paths, key)
			continue
		}
		for _, path := range o.paths(inner, depth-1) {
			paths = append(paths, fmt.Sprintf("%.64s.%s", key, path))
		}
	}
	return paths
}

func (o *objectReader) split(text string, into *object) error {
	into.keys, into.values = into.keys[:0], into.values[:0]
	// Repeated keys matter only among the wanted ones, which findName checks.
	o.decoder.Reset(strings.NewReader(text), jsontext.AllowDuplicateNames(true))
	if open, err := o.decoder.ReadToken(); err != nil || open.Kind() != '{' {
		return errors.New("it does not start with {")
	}
	for {
		key, err := o.decoder.ReadToken()
		if err != nil {
			return err
		}
		if key.Kind() == '}' {
			break
		}
		into.keys = append(into.keys, key.String())
		value, err := o.decoder.ReadValue()
		if err != nil {
			return err
		}
		end := int(o.decoder.InputOffset())
		into.values = append(into.values, text[end-len(value):end])
	}
	if _, err := o.decoder.ReadToken(); !errors.Is(err, io.EOF) {
		return errors.New("more follows its end")
	}
	return nil
}

func jsonCell(value string) cell {
	if !strings.HasPrefix(value, `"`) {
		return cell{text: value}
	}
	text, _ := jsontext.AppendUnquote(nil, value) // the decoder has validated it
	return cell{text: string(text), quoted: true}
}
