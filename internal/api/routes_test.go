package api

import (
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rollcall/rollcall/aggregator"
)

func TestNoTwoRoutesShareAnIDAPathOrACommand(t *testing.T) {
	seen := map[string]bool{}
	for _, route := range Routes {
		names := []string{"the ID " + route.ID, route.Method + " " + route.Path}
		if route.Command.Name != "" {
			names = append(names, "the command "+route.Command.Name)
		}
		for _, name := range names {
			if seen[name] {
				t.Errorf("two routes have %s", name)
			}
			seen[name] = true
		}
	}
}

func TestEveryDefaultPassesItsOwnCheck(t *testing.T) {
	for _, route := range Routes {
		for _, param := range route.Params {
			if param.Default == "" {
				continue
			}
			if err := param.check(route.WithDefaults(nil)); err != nil {
				t.Errorf("the route %s: %v", route.ID, err)
			}
		}
	}
}

func TestTheOpenAPIDocumentCanBeBuilt(t *testing.T) {
	if _, err := OpenAPI(); err != nil {
		t.Error(err)
	}
}

func newSchemaWriter() *schemaWriter {
	return &schemaWriter{components: map[string]any{"Status": "hand-written"}, types: map[string]reflect.Type{}}
}

func TestAResultThatCannotBeDescribedIsRefused(t *testing.T) {
	type slow struct {
		Took time.Duration `json:"took"`
	}
	copied := Doc{Result: map[string]Schema{"Frequency.users": {Description: "Left over from another row."}}}
	for mention, route := range map[string]Route{
		"use a struct":    {Query: Returning[[]int]{}},
		"slow.took":       {Query: Returning[slow]{}},
		"Frequency.users": {Query: Returning[aggregator.Count]{}, Doc: copied},
	} {
		if _, err := newSchemaWriter().resultOf(&route); err == nil || !strings.Contains(err.Error(), mention) {
			t.Errorf("the error is %v, want one about %s", err, mention)
		}
	}
}

func TestAResultWhoseNameIsTakenIsSpeltOutInPlace(t *testing.T) {
	schemas := newSchemaWriter()
	schema, err := schemas.resultOf(&Route{Query: Returning[Status]{}})
	if err != nil || !slices.Equal(schema.Required, []string{"status"}) || schemas.components["Status"] != "hand-written" {
		t.Errorf("the schema is %+v, %v, and the components are %v", schema, err, schemas.components)
	}
}

func TestAResultPrintsByItsFields(t *testing.T) {
	day := time.Date(2026, 3, 8, 0, 0, 0, 0, time.UTC)
	coverage := aggregator.Coverage{From: day, To: day.AddDate(0, 0, 1)}
	const from, to = "2026-03-08T00:00:00Z", "2026-03-09T00:00:00Z"
	type peak struct {
		At      time.Time `json:"at"`
		Share   float64   `json:"share"`
		Partial bool      `json:"partial"`
		aggregator.Coverage
	}
	for name, c := range map[string]struct{ got, want Printout }{
		"one field": {
			printFields(aggregator.Count{Users: 7, AsOf: day, Coverage: coverage}),
			Printout{Lines: []string{"7"}, CSV: [][]string{{"count", "from", "to"}, {"7", from, to}}},
		},
		"several fields": {
			printFields(peak{At: day, Share: 0.25, Coverage: coverage}),
			Printout{
				Table: [][]string{{"at", "share", "partial"}, {from, "0.25", ""}},
				CSV:   [][]string{{"at", "share", "partial", "from", "to"}, {from, "0.25", "false", from, to}},
			},
		},
		"pointers": {
			printFields(struct {
				At   *time.Time `json:"at"`
				User *string    `json:"user"`
			}{At: &day}),
			Printout{
				Table:       [][]string{{"at", "user"}, {from, ""}},
				CSV:         [][]string{{"at", "user"}, {from, ""}},
				TextColumns: []string{"user"},
			},
		},
		"a list of structs that have edges": {
			printFields(aggregator.Series{
				Points:   []aggregator.Point{{From: coverage.From, To: coverage.To, Users: 3, Partial: true}},
				Coverage: coverage,
			}),
			Printout{
				Table: [][]string{{"from", "to", "count", "partial"}, {from, to, "3", "yes"}},
				CSV:   [][]string{{"from", "to", "count", "partial"}, {from, to, "3", "true"}},
			},
		},
		"a list and another field": {
			printFields(aggregator.Frequency{Users: []int{5, 2}}),
			Printout{
				Lines: []string{"partial: false"},
				Table: [][]string{{"users"}, {"5"}, {"2"}},
				CSV:   [][]string{{"users", "partial"}, {"5", "false"}, {"2", "false"}},
			},
		},
		"a map": {
			printFields(aggregator.Counts{Users: map[string]int{"b": 1, "a": 2}}),
			Printout{
				Table:       [][]string{{"key", "counts"}, {"a", "2"}, {"b", "1"}},
				CSV:         [][]string{{"key", "counts"}, {"a", "2"}, {"b", "1"}},
				TextColumns: []string{"key"},
			},
		},
	} {
		if !reflect.DeepEqual(c.got, c.want) {
			t.Errorf("%s prints as %q, want %q", name, c.got, c.want)
		}
	}
}
