package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/api"
)

type statusCommand struct {
	Client client `embed:""`
	JSON   bool   `help:"Print JSON, with every field of the status."`
}

func (s *statusCommand) Run(ctx context.Context, term console) error {
	var status api.ServerStatus
	if err := s.Client.get(ctx, "/v1/status", nil, &status); err != nil {
		return err
	}
	if status.Version == "" {
		return errors.New("the reply is not a rollcall server's; check --server")
	}
	for _, trouble := range slices.Compact([]string{status.Trouble, status.RedisTrouble, status.ConnectionTrouble}) {
		if trouble != "" {
			term.report("warning: " + trouble)
		}
	}
	term.warn(status.Warnings)
	if s.JSON {
		return term.printJSON(status)
	}
	lines := alignColumns(statusRows(status))
	if len(status.ArrivalGroups) > 0 {
		lines = append(lines, "")
		lines = append(lines, alignColumns(arrivalGroupRows(status.ArrivalGroups))...)
	}
	if len(status.Shortfalls) > 0 {
		lines = append(lines, "")
		lines = append(lines, alignColumns(shortfallRows(status.Shortfalls))...)
	}
	return term.printLines(lines...)
}

func statusRows(status api.ServerStatus) [][]string {
	rows := [][]string{
		{"version", status.Version},
		{"store", string(status.Store)},
		{"redis reachable", strconv.FormatBool(status.RedisReachable)},
		{"pending marks", strconv.Itoa(status.PendingMarks)},
	}
	if keep := status.Keep; keep != nil {
		rows = append(rows,
			[]string{"zone", status.Zone},
			[]string{"keep", fmt.Sprintf("minutes %s, hours %s, days %s", keep.Minutes, keep.Hours, keep.Days)})
	}
	if usage := status.Usage; usage != nil {
		rows = append(rows,
			[]string{"names", fmt.Sprintf("%d of %d", usage.Names, usage.MaxNames)},
			[]string{"events", fmt.Sprintf("%d of %d", usage.Events, usage.MaxEvents)})
	}
	return rows
}

func arrivalGroupRows(groups []api.ArrivalGroup) [][]string {
	rows := [][]string{{"group", "event", "gap", "lease", "waiting", "unacknowledged", "position"}}
	for _, g := range groups {
		rows = append(rows,
			[]string{g.Name, g.Event, g.Gap, g.Lease, strconv.Itoa(g.Waiting), strconv.Itoa(g.Unacknowledged), g.Position})
	}
	return rows
}

func shortfallRows(shortfalls []aggregator.Shortfall) [][]string {
	rows := [][]string{{"shortfall", "count", "from", "at", "effect"}}
	for _, s := range shortfalls {
		count := ""
		if s.Count > 0 {
			count = strconv.Itoa(s.Count)
		}
		rows = append(rows, []string{s.Code, count, api.OptionalTime(s.From), api.OptionalTime(s.At), s.Message})
	}
	return rows
}
