package cli

import (
	"context"
	"slices"
	"strconv"

	"github.com/rollcall/rollcall/internal/api"
)

// stepQuestion is a query that cuts its window into steps.
type stepQuestion struct {
	path   string
	scope  scope
	step   string
	others map[string]string // parameters; empty ones are left out
}

// ask fills reply, of which coverage is a part, and reports its warnings and any edges that moved.
func (q stepQuestion) ask(ctx context.Context, term console, server client, reply any, coverage *api.Coverage) error {
	query := q.scope.query()
	query.Set("step", q.step)
	for name, value := range q.others {
		setIfGiven(query, name, value)
	}
	edges := server.newEdgeCheck(ctx, term, q.scope)
	if err := server.get(ctx, q.path, query, reply); err != nil {
		return err
	}
	term.warn(coverage.Warnings)
	edges.answer(q.scope, *coverage, q.step)
	return nil
}

// stepRows is rows whose last column, "partial", is spelt for programs and for people.
type stepRows struct{ csv, table [][]string }

func partialRows(headings ...string) stepRows {
	header := append(slices.Clip(headings), "partial")
	return stepRows{[][]string{header}, [][]string{header}}
}

func (r *stepRows) add(partial bool, cells ...string) {
	r.csv = append(r.csv, append(slices.Clip(cells), strconv.FormatBool(partial)))
	r.table = append(r.table, append(slices.Clip(cells), yesOrBlank(partial)))
}
