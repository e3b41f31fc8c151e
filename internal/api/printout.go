package api

import (
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rollcall/rollcall/aggregator"
)

// Printout is a result as its command prints it, other than in JSON.
type Printout struct {
	// Notes go to standard error, in every format.
	Notes []string
	// Lines and then Table are for people. The table's first row is its header, and the command aligns its columns.
	Lines []string
	Table [][]string
	// CSV is for programs. Its first row is its header.
	CSV [][]string
	// TextColumns names the columns of CSV that hold IDs or events, which are escaped for spreadsheets.
	TextColumns []string
}

// printFields is how a command prints a result whose route has no Print. Columns are named as in JSON.
//
// The result's first list or map, if it has one, gives a row for each element. People get the other fields above
// that table, and a result of one field alone as its bare value. CSV repeats the other fields in each row,
// and then the edges that the result covers.
func printFields[R any](result R) Printout {
	var list, others grid
	others.rows = [][]reflect.Value{nil}
	value := reflect.ValueOf(result)
	for _, field := range jsonFields(value.Type()) {
		content := value.FieldByIndex(field.index)
		isList := content.Kind() == reflect.Slice || content.Kind() == reflect.Map
		switch {
		case field.isCoverage || field.name == "as_of":
		case isList && list.columns == nil:
			list = gridOf(field.name, content)
		default:
			others.addColumn(field.name, content)
		}
	}

	var printout Printout
	whole := others
	switch {
	case list.columns != nil:
		whole = list
		printout.Table = list.text(forPeople)
		for i, column := range others.columns {
			printout.Lines = append(printout.Lines, column.name+": "+forPrograms(others.rows[0][i]))
			whole.addColumn(column.name, others.rows[0][i])
		}
	case len(others.columns) == 1:
		printout.Lines = []string{forPrograms(others.rows[0][0])}
	default:
		printout.Table = others.text(forPeople)
	}
	coverage := coverageOf(result)
	if !coverage.From.IsZero() && !whole.has("from") {
		whole.addColumn("from", reflect.ValueOf(coverage.From))
		whole.addColumn("to", reflect.ValueOf(coverage.To))
	}
	printout.CSV = whole.text(forPrograms)
	for _, column := range whole.columns {
		if column.isText {
			printout.TextColumns = append(printout.TextColumns, column.name)
		}
	}
	return printout
}

// coverageOf returns the Coverage that a result embeds, or the zero one.
func coverageOf[R any](result R) aggregator.Coverage {
	for field, value := range reflect.ValueOf(result).Fields() {
		if field.Type == coverageType {
			return value.Interface().(aggregator.Coverage)
		}
	}
	return aggregator.Coverage{}
}

// grid is values in rows and named columns.
type grid struct {
	columns []gridColumn
	rows    [][]reflect.Value
}

type gridColumn struct {
	name   string
	isText bool
}

// gridOf has a row for each element of a slice or a map, and a column for each of an element's fields.
// A map's keys come first, sorted. Elements that have no fields get one column, of the given name.
func gridOf(name string, list reflect.Value) grid {
	var g grid
	var elements []reflect.Value
	if list.Kind() == reflect.Map {
		g.columns = []gridColumn{{name: "key", isText: isText(list.Type().Key())}}
		keys := list.MapKeys()
		slices.SortFunc(keys, func(a, b reflect.Value) int { return strings.Compare(forPrograms(a), forPrograms(b)) })
		for _, key := range keys {
			g.rows = append(g.rows, []reflect.Value{key})
			elements = append(elements, list.MapIndex(key))
		}
	} else {
		for i := range list.Len() {
			g.rows = append(g.rows, nil)
			elements = append(elements, list.Index(i))
		}
	}

	elementType := list.Type().Elem()
	if elementType.Kind() != reflect.Struct || elementType == timeType {
		g.columns = append(g.columns, gridColumn{name: name, isText: isText(elementType)})
		for i, element := range elements {
			g.rows[i] = append(g.rows[i], element)
		}
		return g
	}
	for _, field := range jsonFields(elementType) {
		g.columns = append(g.columns, gridColumn{name: field.name, isText: isText(field.goType)})
		for i, element := range elements {
			g.rows[i] = append(g.rows[i], element.FieldByIndex(field.index))
		}
	}
	return g
}

// addColumn gives every row the same value.
func (g *grid) addColumn(name string, value reflect.Value) {
	g.columns = append(g.columns, gridColumn{name: name, isText: isText(value.Type())})
	for i := range g.rows {
		g.rows[i] = append(g.rows[i], value)
	}
}

func (g *grid) has(name string) bool {
	return slices.ContainsFunc(g.columns, func(column gridColumn) bool { return column.name == name })
}

// text returns the header and the rows.
func (g *grid) text(spell func(reflect.Value) string) [][]string {
	text := make([][]string, 1+len(g.rows))
	for _, column := range g.columns {
		text[0] = append(text[0], column.name)
	}
	for i, row := range g.rows {
		for _, value := range row {
			text[1+i] = append(text[1+i], spell(value))
		}
	}
	return text
}

// isText reports whether a column of the type holds text, which a spreadsheet must not take for a formula.
func isText(t reflect.Type) bool {
	if t.Kind() == reflect.Pointer {
		return isText(t.Elem())
	}
	return t.Kind() == reflect.String
}

// forPrograms spells a value for CSV. A nil pointer is an empty cell.
func forPrograms(value reflect.Value) string {
	value = reflect.Indirect(value)
	switch {
	case !value.IsValid():
		return ""
	case value.Type() == timeType:
		return FormatTime(value.Interface().(time.Time))
	case value.CanFloat():
		return strconv.FormatFloat(value.Float(), 'f', -1, value.Type().Bits())
	case value.Kind() == reflect.String:
		return value.String()
	}
	text, err := Marshal(value.Interface())
	if err != nil {
		return fmt.Sprint(value)
	}
	return string(text)
}

// forPeople spells a value for a table.
func forPeople(value reflect.Value) string {
	if direct := reflect.Indirect(value); direct.Kind() == reflect.Bool {
		return yesOrBlank(direct.Bool())
	}
	return forPrograms(value)
}

// yesOrBlank lets the exceptions stand out in a table's column.
func yesOrBlank(yes bool) string {
	if yes {
		return "yes"
	}
	return ""
}
