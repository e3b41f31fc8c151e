package cli

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/rollcall/rollcall/internal/api"
	"github.com/rollcall/rollcall/internal/app/importer"
)

type countsCommand struct {
	Events []string    `arg:"" name:"event" help:"Names, and patterns such as 'course:*'."`
	Window windowFlags `embed:""`
	MaxAge string      `placeholder:"DURATION" help:"Accept an answer up to this old."`
	Client client      `embed:""`
	Format format      `embed:""`
}

func (c *countsCommand) Run(ctx context.Context, term console) error {
	asked := scope{windowFlags: c.Window}
	query := asked.query()
	query.Set("events", strings.Join(c.Events, ","))
	setIfGiven(query, "max_age", c.MaxAge)
	edges := c.Client.newEdgeCheck(ctx, term, asked)
	var reply api.Counts
	if err := c.Client.get(ctx, "/v1/counts", query, &reply); err != nil {
		return err
	}
	if reply.Counts == nil {
		return errors.New("the server answered without counts; check that --server is a rollcall server")
	}
	term.warn(reply.Warnings)
	edges.answer(asked, reply.Coverage, "")

	rows, csvRows := [][]string{{"event", "count"}}, [][]string{{"event", "count", "from", "to"}}
	for _, event := range slices.Sorted(maps.Keys(reply.Counts)) {
		count := strconv.Itoa(reply.Counts[event])
		rows = append(rows, []string{event, count})
		csvRows = append(csvRows, []string{importer.Escape(event), count, reply.From, reply.To})
	}
	return c.Format.print(term, reply, csvRows, table(rows)...)
}
