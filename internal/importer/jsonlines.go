package importer

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// jsonLines is the rows of a file with one JSON object a line.
type jsonLines struct {
	text    *lines
	columns Columns
	decoder jsontext.Decoder
	keys    []string
	values  []jsontext.Value
}

func (j *jsonLines) next() (record, error) {
	line, err := j.text.nextFilled()
	if err != nil {
		return record{}, err
	}
	values := record{line: j.text.number}
	if err := j.readObject(line); err != nil {
		return record{}, &RowError{values.line, Malformed, fmt.Errorf("%.100q is not one JSON object (%w); give one whole object a line, in UTF-8", line, err)}
	}
	at, err := j.columns.locate(j.keys)
	if err != nil {
		return record{}, &RowError{values.line, Malformed, fmt.Errorf("%w; the object's keys are %.200q", err, strings.Join(j.keys, ","))}
	}
	if id := j.values[at.id]; id.Kind() != '"' && (id.Kind() != '0' || strings.ContainsAny(string(id), ".eE")) {
		return record{}, &RowError{values.line, BadID, fmt.Errorf("the ID %.64s is neither a string nor an integer; write it with all its digits, or in quotes", string(id))}
	}
	values.id, values.time = jsonCell(j.values[at.id]), jsonCell(j.values[at.time])
	if at.event >= 0 {
		event := j.values[at.event]
		if event.Kind() != '"' && event.Kind() != '0' {
			return record{}, &RowError{values.line, BadEvent, fmt.Errorf("the event %.64s is not a name; write it as a string", string(event))}
		}
		values.event = jsonCell(event)
	}
	return values, nil
}

// readObject fills j.keys and j.values. Values stay as written, so that no digit is lost.
func (j *jsonLines) readObject(line string) error {
	j.keys, j.values = j.keys[:0], j.values[:0]
	// Repeated keys matter only among the wanted ones, which locate checks.
	j.decoder.Reset(strings.NewReader(line), jsontext.AllowDuplicateNames(true))
	if open, err := j.decoder.ReadToken(); err != nil || open.Kind() != '{' {
		return errors.New("it does not start with {")
	}
	for {
		key, err := j.decoder.ReadToken()
		if err != nil {
			return err
		}
		if key.Kind() == '}' {
			break
		}
		j.keys = append(j.keys, key.String())
		value, err := j.decoder.ReadValue()
		if err != nil {
			return err
		}
		j.values = append(j.values, value.Clone())
	}
	if _, err := j.decoder.ReadToken(); !errors.Is(err, io.EOF) {
		return errors.New("more follows its end")
	}
	return nil
}

func jsonCell(value jsontext.Value) cell {
	if value.Kind() != '"' {
		return cell{text: string(value)}
	}
	text, _ := jsontext.AppendUnquote(nil, value) // the decoder has validated it
	return cell{text: string(text), quoted: true}
}
