package cli

import (
	"context"
	"fmt"
	"slices"

	"github.com/rollcall/rollcall/internal/ident"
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

// eventsOf returns a name alone, or the events that a pattern matches.
func (c client) eventsOf(ctx context.Context, term console, selector string) ([]string, error) {
	if !ident.IsPattern(selector) {
		return []string{selector}, nil
	}
	if err := ident.CheckSelector(selector); err != nil {
		return nil, err
	}
	var reply wire.Events
	if err := c.get(ctx, "/v1/events", nil, &reply); err != nil {
		return nil, err
	}
	events := slices.DeleteFunc(reply.Events, func(event string) bool { return !ident.Selects(selector, event) })
	if len(events) == 0 {
		term.warn([]wire.Warning{{Code: "unknown_event", Message: fmt.Sprintf("pattern %q matches no event that has been marked: check its spelling", selector)}})
	}
	return events, nil
}
