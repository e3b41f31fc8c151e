package cli

import (
	"context"
	"errors"
	"fmt"
	"strconv"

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
	for _, trouble := range []string{status.Trouble, status.ConnectionTrouble} {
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
