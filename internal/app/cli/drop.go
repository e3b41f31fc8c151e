package cli

import (
	"context"
	"fmt"
	"net/http"

	"github.com/rollcall/rollcall/internal/api"
	"github.com/rollcall/rollcall/internal/app/importer"
	"github.com/rollcall/rollcall/internal/ident"
)

type dropEventCommand struct {
	Name    string       `arg:"" help:"The event. A pattern is refused."`
	Confirm confirmation `embed:""`
	Client  client       `embed:""`
	Format  format       `embed:""`
}

func (d *dropEventCommand) Run(ctx context.Context, term console) error {
	if err := ident.CheckEvent(d.Name); err != nil {
		return err
	}
	if err := d.Confirm.ask(term, fmt.Sprintf("Drop the event %q with all its history?", d.Name)); err != nil {
		return err
	}
	drop := operation{doing: "dropping", method: http.MethodDelete, path: "/v1/events", query: api.Params{"event": {d.Name}}}
	if err := d.Client.operate(ctx, term, drop, nil); err != nil {
		return err
	}
	return d.Format.print(term, map[string]string{"dropped": d.Name}, [][]string{{"dropped"}, {importer.Escape(d.Name)}}, "dropped "+d.Name)
}
