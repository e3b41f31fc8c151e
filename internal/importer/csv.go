// Package importer reads activity logs and cuts them into batches of marks.
// It streams: memory depends on the size of a batch, not of the file.
package importer

import (
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/rollcall/rollcall/internal/ident"
)

// Columns names the headers under which a log keeps its values.
type Columns struct {
	ID   string
	Time string
}

// Row is one user at one time.
type Row struct {
	Line int
	ID   string
	At   time.Time
}

// ReadCSV yields the rows of a comma-separated log with a header. It stops at
// the first error, which names the line.
func ReadCSV(file io.Reader, columns Columns) iter.Seq2[Row, error] {
	return func(yield func(Row, error) bool) {
		table, err := openTable(file, columns)
		if err != nil {
			yield(Row{}, err)
			return
		}
		for {
			row, err := table.next()
			if errors.Is(err, io.EOF) || !yield(row, err) || err != nil {
				return
			}
		}
	}
}

type table struct {
	records    *csv.Reader
	idColumn   int
	timeColumn int
}

func openTable(file io.Reader, columns Columns) (*table, error) {
	t := &table{records: csv.NewReader(withoutByteOrderMark(file))}
	t.records.ReuseRecord = true
	header, err := t.records.Read()
	if errors.Is(err, io.EOF) {
		return nil, errors.New("the file is empty; it needs a header row that names its columns")
	}
	if err != nil {
		return nil, err
	}
	if t.idColumn, err = findColumn(header, columns.ID); err != nil {
		return nil, err
	}
	if t.timeColumn, err = findColumn(header, columns.Time); err != nil {
		return nil, err
	}
	if t.idColumn == t.timeColumn {
		return nil, fmt.Errorf("column %q cannot hold both the ID and the time; name two columns", columns.ID)
	}
	return t, nil
}

func findColumn(header []string, name string) (int, error) {
	index := slices.Index(header, name)
	if index < 0 {
		return 0, fmt.Errorf("there is no column %q; name one of the header's: %.300q", name, strings.Join(header, ","))
	}
	if slices.Contains(header[index+1:], name) {
		return 0, fmt.Errorf("the header has column %q more than once; rename the others", name)
	}
	return index, nil
}

func (t *table) next() (Row, error) {
	record, err := t.records.Read()
	if err != nil {
		return Row{}, err
	}
	line, _ := t.records.FieldPos(0)
	id := record[t.idColumn]
	if err := ident.Check(id); err != nil {
		return Row{}, fmt.Errorf("line %d: %w", line, err)
	}
	at, err := parseTime(record[t.timeColumn])
	if err != nil {
		return Row{}, fmt.Errorf("line %d: %w", line, err)
	}
	// Cloned, or a batch would hold on to every column of its rows.
	return Row{Line: line, ID: strings.Clone(id), At: at}, nil
}
