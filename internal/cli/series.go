package cli

import (
	"context"
	"strconv"

	"github.com/rollcall/rollcall/internal/wire"
)

type seriesCommand struct {
	Scope  scope  `embed:""`
	Step   string `default:"day" help:"One of minute, hour, day, week and month. Without a window: the last 120, 24, 30, 12 or 12 of them."`
	Client client `embed:""`
	Format format `embed:""`
}

func (s *seriesCommand) Run(ctx context.Context, term console) error {
	query := s.Scope.query()
	query.Set("step", s.Step)
	edges := s.Client.newEdgeCheck(ctx, term, s.Scope)
	var reply wire.Series
	if err := s.Client.get(ctx, "/v1/series", query, &reply); err != nil {
		return err
	}
	term.warn(reply.Warnings)
	edges.answer(s.Scope, reply.Coverage, s.Step)
	header := []string{"from", "to", "count", "partial"}
	csvRows, tableRows := [][]string{header}, [][]string{header}
	for _, point := range reply.Points {
		count := strconv.Itoa(point.Count)
		csvRows = append(csvRows, []string{point.From, point.To, count, strconv.FormatBool(point.Partial)})
		tableRows = append(tableRows, []string{point.From, point.To, count, yesOrBlank(point.Partial)})
	}
	return s.Format.print(term, reply, csvRows, table(tableRows)...)
}
