package cli

import (
	"context"
	"strconv"

	"github.com/rollcall/rollcall/internal/api"
)

type countCommand struct {
	Scope  scope  `embed:""`
	MaxAge string `placeholder:"DURATION" help:"Accept an answer up to this old."`
	Client client `embed:""`
	Format format `embed:""`
}

func (c *countCommand) Run(ctx context.Context, term console) error {
	query := c.Scope.query()
	setIfGiven(query, "max_age", c.MaxAge)
	edges := c.Client.newEdgeCheck(ctx, term, c.Scope)
	var reply api.Count
	if err := c.Client.get(ctx, "/v1/active/count", query, &reply); err != nil {
		return err
	}
	term.warn(reply.Warnings)
	edges.answer(c.Scope, reply.Coverage, "")
	return printCount(term, c.Format, reply)
}

func printCount(term console, as format, reply api.Count) error {
	count := strconv.Itoa(reply.Count)
	return as.print(term, reply, [][]string{{"count", "from", "to"}, {count, reply.From, reply.To}}, count)
}

type listCommand struct {
	Scope  scope  `embed:""`
	Paging paging `embed:""`
	Client client `embed:""`
	Format format `embed:""`
}

func (l *listCommand) Run(ctx context.Context, term console) error {
	query := l.Scope.query()
	query.Set("limit", strconv.Itoa(l.Paging.Limit))
	edges := l.Client.newEdgeCheck(ctx, term, l.Scope)
	return printListing(term, l.Format, l.Paging.pages(term, func(cursor string, page *api.Listing) error {
		query.Set("cursor", cursor)
		err := l.Client.get(ctx, "/v1/active", query, page)
		if err == nil && cursor == l.Paging.Cursor {
			edges.answer(l.Scope, page.Coverage, "")
		}
		return err
	}))
}
