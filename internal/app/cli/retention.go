package cli

import (
	"context"
	"strconv"
	"strings"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/api"
)

type retentionCommand struct {
	Scope       scope  `embed:""`
	Step        string `default:"day" help:"${calendar_steps}"`
	Cohort      string `default:"active" help:"Who is in a cohort: active, or new for those not seen earlier in what is kept."`
	ReturnEvent string `placeholder:"EVENT" help:"The event or pattern that counts as a return. Default: --event."`
	Returns     string `placeholder:"WHEN" help:"on counts a return in its own step; on_or_after also in all the steps before it. Default: on."`
	Client      client `embed:""`
	Format      format `embed:""`
}

func (r *retentionCommand) Run(ctx context.Context, term console) error {
	var reply api.Retention
	question := stepQuestion{"/v1/retention", r.Scope, r.Step, map[string]string{"cohort": r.Cohort, "return_event": r.ReturnEvent, "returns": r.Returns}}
	if err := question.ask(ctx, term, r.Client, &reply, &reply.Coverage); err != nil {
		return err
	}
	return r.Format.print(term, reply, returnCounts(reply.Cohorts), table(returnRates(reply.Cohorts))...)
}

// returnCounts is for programs: exact numbers, and rows that are all alike.
func returnCounts(cohorts []api.Cohort) [][]string {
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
func returnRates(cohorts []api.Cohort) [][]string {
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

func stepHeadings(cohorts []api.Cohort, prefix string) []string {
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
