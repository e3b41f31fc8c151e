package cli

import (
	"context"

	"github.com/rollcall/rollcall/internal/importer"
	"github.com/rollcall/rollcall/internal/wire"
)

type eventsCommand struct {
	Client client `embed:""`
	Format format `embed:""`
}

func (e *eventsCommand) Run(ctx context.Context, term console) error {
	var reply wire.Events
	if err := e.Client.get(ctx, "/v1/events", nil, &reply); err != nil {
		return err
	}
	rows := [][]string{{"event"}}
	for _, event := range reply.Events {
		rows = append(rows, []string{importer.Escape(event)})
	}
	return e.Format.print(term, reply, rows, reply.Events...)
}
