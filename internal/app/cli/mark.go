package cli

import (
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/rollcall/rollcall/internal/api"
	"github.com/rollcall/rollcall/internal/ident"
)

type markCommand struct {
	IDs      []string    `arg:"" name:"id" help:"The users. ${hyphen_hint}"`
	Event    string      `help:"The event to mark. Default: active."`
	At       string      `placeholder:"TIME" help:"When they were active, in RFC 3339. Default: now."`
	On       string      `placeholder:"DATE" help:"In place of --at, the date on which they were active, such as 2026-03-08."`
	Sync     bool        `help:"Return only once the marks are in Redis."`
	Partial  bool        `help:"Mark the good IDs even if others are refused."`
	ExactIDs bool        `name:"exact-ids" help:"Take IDs such as null, undefined and - as users. By default they are nobody."`
	Client   client      `embed:""`
	Format   formatFlags `embed:""`
}

// marksRequest is one object in the body of POST /v1/marks.
type marksRequest struct {
	IDs   []string `json:"ids"`
	Event string   `json:"event,omitempty"`
	At    string   `json:"at,omitempty"`
	On    string   `json:"on,omitempty"`
}

type marksReply struct {
	Accepted int             `json:"accepted"`
	Refused  []api.RefusedID `json:"refused,omitzero"`
}

func (m *markCommand) Run(ctx context.Context, term console) error {
	options := api.Params{"sync": {strconv.FormatBool(m.Sync)}}
	if m.Partial {
		options.Set("partial", "true")
	} else if err := checkIDs(m.IDs...); err != nil {
		return err
	}
	if m.ExactIDs {
		options.Set("exact", "true")
	}
	reply, err := m.Client.postMarks(ctx, options, marksRequest{IDs: m.IDs, Event: m.Event, At: m.At, On: m.On})
	if err != nil {
		return err
	}
	for _, refused := range reply.Refused {
		term.report(fmt.Sprintf("refused ID number %d: %s", refused.Index+1, refused.Message))
	}
	reportPlaceholders(term, len(m.IDs)-reply.Accepted-len(reply.Refused))
	if reply.Accepted == 0 {
		return errors.New("every ID was refused")
	}
	accepted := strconv.Itoa(reply.Accepted)
	return m.Format.print(term, reply, [][]string{{"accepted"}, {accepted}}, "accepted "+accepted)
}

func reportPlaceholders(term console, skipped int) {
	if skipped > 0 {
		term.report(fmt.Sprintf("skipped %s standing for a missing value, such as null; --exact-ids keeps them",
			api.CountOf(skipped, "ID")))
	}
}

func (c client) postMarks(ctx context.Context, options api.Params, batch ...marksRequest) (marksReply, error) {
	var reply marksReply
	if err := c.post(ctx, "/v1/marks", options, batch, &reply); err != nil {
		return reply, err
	}
	sent, maySkip := 0, 0
	for _, marks := range batch {
		sent += len(marks.IDs)
		if !options.Bool("exact") {
			maySkip += ident.CountPlaceholders(marks.IDs)
		}
	}
	skipped := sent - reply.Accepted - len(reply.Refused)
	if skipped < 0 || skipped > maySkip {
		return reply, fmt.Errorf("the server accepted %d of %d marks; check that --server is a rollcall server",
			reply.Accepted, sent)
	}
	return reply, nil
}
