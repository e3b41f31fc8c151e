package cli

import (
	"context"
	"strconv"

	"github.com/rollcall/rollcall/internal/api"
)

type seriesCommand struct {
	Scope   scope  `embed:""`
	Step    string `default:"day" help:"One of minute, hour, day, week and month. Without a window: the last 120, 24, 30, 12 or 12 of them."`
	Rolling string `placeholder:"STEPS" help:"Count each step together with those before it, this many in all, such as 28."`
	Client  client `embed:""`
	Format  format `embed:""`
}

func (s *seriesCommand) Run(ctx context.Context, term console) error {
	var reply api.Series
	question := stepQuestion{"/v1/series", s.Scope, s.Step, map[string]string{"rolling": s.Rolling}}
	if err := question.ask(ctx, term, s.Client, &reply, &reply.Coverage); err != nil {
		return err
	}
	rows := partialRows("from", "to", "count")
	for _, point := range reply.Points {
		rows.add(point.Partial, point.From, point.To, strconv.Itoa(point.Count))
	}
	return s.Format.print(term, reply, rows.csv, table(rows.table)...)
}
