package cli

import (
	"context"
	"net/url"

	"github.com/rollcall/rollcall/internal/api"
	"github.com/rollcall/rollcall/internal/app/importer"
)

type eventsCommand struct {
	Days   bool   `help:"Add the first and last day on which each has marks."`
	Client client `embed:""`
	Format format `embed:""`
}

func (e *eventsCommand) Run(ctx context.Context, term console) error {
	query, columns := url.Values{}, 1
	if e.Days {
		query, columns = url.Values{"days": {"true"}}, 3
	}
	var reply api.Events
	if err := e.Client.get(ctx, "/v1/events", query, &reply); err != nil {
		return err
	}
	header := []string{"event", "first", "last"}
	csvRows, tableRows := [][]string{header[:columns]}, [][]string{header}
	for _, event := range reply.Events {
		days := reply.Days[event]
		csvRows = append(csvRows, []string{importer.Escape(event), days.First, days.Last}[:columns])
		tableRows = append(tableRows, []string{event, days.First, days.Last})
	}
	if e.Days {
		return e.Format.print(term, reply, csvRows, table(tableRows)...)
	}
	return e.Format.print(term, reply, csvRows, reply.Events...)
}
