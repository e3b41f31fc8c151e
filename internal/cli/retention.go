package cli

import (
	"context"
	"strconv"
	"strings"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/wire"
)

type retentionCommand struct {
	Scope       scope  `embed:""`
	Step        string `default:"day" help:"One of day, week and month. Without a window: the last 30, 12 or 12 of them."`
	Cohort      string `default:"active" help:"Who is in a cohort: active, or new for those not seen earlier in what is kept."`
	ReturnEvent string `placeholder:"EVENT" help:"The event or pattern that counts as a return. Default: --event."`
	Client      client `embed:""`
	Format      format `embed:""`
}

func (r *retentionCommand) Run(ctx context.Context, term console) error {
	query := r.Scope.query()
	query.Set("step", r.Step)
	query.Set("cohort", r.Cohort)
	setIfGiven(query, "return_event", r.ReturnEvent)
	edges := r.Client.newEdgeCheck(ctx, term, r.Scope)
	var reply wire.Retention
	if err := r.Client.get(ctx, "/v1/retention", query, &reply); err != nil {
		return err
	}
	term.warn(reply.Warnings)
	edges.answer(r.Scope, reply.Coverage, r.Step)
	return r.Format.print(term, reply, returnCounts(reply.Cohorts), table(returnRates(reply.Cohorts))...)
}

// returnCounts is for programs: exact numbers, and rows that are all alike.
func returnCounts(cohorts []wire.Cohort) [][]string {
	header := append([]string{"from", "to", "size", "partial"}, stepHeadings(cohorts, "returned_")...)
	rows := [][]string{header}
	for _, cohort := range cohorts {
		row := []string{cohort.From, cohort.To, strconv.Itoa(cohort.Size), strconv.FormatBool(cohort.Partial)}
		for _, returned := range cohort.Returned {
			row = append(row, strconv.Itoa(returned))
		}
		rows = append(rows, append(row, make([]string, len(header)-len(row))...))
	}
	return rows
}

// returnRates is for people: a rate for each cell that has one, and the mean of the finished ones.
func returnRates(cohorts []wire.Cohort) [][]string {
	rows := [][]string{append([]string{"cohort", "size", "partial"}, stepHeadings(cohorts, "+")...)}
	var all aggregator.Retention
	for _, cohort := range cohorts {
		date, _, _ := strings.Cut(cohort.From, "T")
		alone := aggregator.Retention{Cohorts: []aggregator.Cohort{{Size: cohort.Size, Returned: cohort.Returned}}}
		rows = append(rows, append([]string{date, strconv.Itoa(cohort.Size), yesOrBlank(cohort.Partial)}, percentages(alone.Curve())...))
		all.Cohorts = append(all.Cohorts, aggregator.Cohort{Size: cohort.Size, Returned: cohort.Returned, Partial: cohort.Partial})
	}
	return append(rows, append([]string{"mean", "", ""}, percentages(all.Curve())...))
}

func stepHeadings(cohorts []wire.Cohort, prefix string) []string {
	var headings []string
	for _, cohort := range cohorts {
		for k := len(headings); k < len(cohort.Returned); k++ {
			headings = append(headings, prefix+strconv.Itoa(k))
		}
	}
	return headings
}

func percentages(shares []float64) []string {
	cells := make([]string, len(shares))
	for i, share := range shares {
		cells[i] = strings.TrimSuffix(strconv.FormatFloat(100*share, 'f', 1, 64), ".0") + "%"
	}
	return cells
}
