package cli

import (
	"context"
	"errors"
	"net/http"
	"strconv"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/api"
	"github.com/rollcall/rollcall/internal/ident"
)

type sessionCommand struct {
	Name     string      `arg:"" help:"The session."`
	Join     []string    `sep:"none" placeholder:"ID" help:"A user who connects. Repeat the flag for several."`
	Leave    []string    `sep:"none" placeholder:"ID" help:"A user who leaves. Repeat the flag for several."`
	Event    string      `help:"The event that they join or leave. Default: active."`
	TTL      duration    `name:"ttl" placeholder:"DURATION" help:"How long the session lasts without another call, from 5s to 24h. Default: 60s."`
	End      bool        `help:"End the session, so that all its users leave."`
	ExactIDs bool        `name:"exact-ids" help:"Take IDs such as null, undefined and - as users. By default they are nobody."`
	Client   client      `embed:""`
	Format   formatFlags `embed:""`
}

// sessionRequest is the body of POST /v1/sessions/{name}.
type sessionRequest struct {
	TTL   duration       `json:"ttl,omitzero"`
	Join  []marksRequest `json:"join,omitempty"`
	Leave []marksRequest `json:"leave,omitempty"`
}

func (s *sessionCommand) Validate() error {
	hasUsers := len(s.Join)+len(s.Leave) > 0
	if s.End && (hasUsers || s.TTL != 0 || s.ExactIDs) {
		return errors.New("--end takes no --join, --leave, --ttl or --exact-ids")
	}
	if s.Event != "" && !hasUsers {
		return errors.New("--event needs --join or --leave, since a session can have users in any event")
	}
	return nil
}

func (s *sessionCommand) Run(ctx context.Context, term console) error {
	path := "/v1/sessions/" + pathSegment(s.Name)
	if s.End {
		return s.end(ctx, term, path)
	}
	if err := errors.Join(checkIDs(s.Join...), checkIDs(s.Leave...)); err != nil {
		return err
	}
	request := sessionRequest{TTL: s.TTL, Join: s.inEvent(s.Join), Leave: s.inEvent(s.Leave)}
	options := api.Params{"exact": {strconv.FormatBool(s.ExactIDs)}}
	var reply aggregator.Session
	if err := s.Client.post(ctx, path, options, request, &reply); err != nil {
		return err
	}
	if reply.Seq == 0 {
		return errors.New("the server answered without a seq; check that --server is a rollcall server")
	}
	if !s.ExactIDs {
		reportPlaceholders(term, ident.CountPlaceholders(s.Join))
	}
	seq := strconv.FormatInt(reply.Seq, 10)
	line := "renewed, seq " + seq
	if reply.New {
		line = "started, seq " + seq
	}
	return s.Format.print(term, reply, [][]string{{"new", "seq"}, {strconv.FormatBool(reply.New), seq}}, line)
}

func (s *sessionCommand) inEvent(ids []string) []marksRequest {
	if len(ids) == 0 {
		return nil
	}
	return []marksRequest{{IDs: ids, Event: s.Event}}
}

func (s *sessionCommand) end(ctx context.Context, term console, path string) error {
	end := operation{doing: "ending", method: http.MethodDelete, path: path, onNoContent: func(http.Header) {}}
	if err := s.Client.operate(ctx, term, end, &struct{}{}); err != nil {
		return err
	}
	return s.Format.print(term, map[string]bool{"ended": true}, [][]string{{"ended"}, {"true"}}, "ended")
}
