package cli

import (
	"context"
	"net/url"
	"strconv"

	"github.com/rollcall/rollcall/internal/wire"
)

// scope holds the flags that every query takes. The server judges their values.
type scope struct {
	Last   string `placeholder:"DURATION" help:"From this long ago until now, such as 2h. Default: 5m."`
	From   string `placeholder:"TIME" help:"The window's start: RFC 3339 or a date."`
	To     string `placeholder:"TIME" help:"The window's end, exclusive. Default: now."`
	Period string `help:"today, yesterday, 2026-03-08, 2026-W10, 2026-03, 2026 or all."`
	Event  string `help:"The event to ask about. Default: active."`
}

func (s scope) query() url.Values {
	query := url.Values{}
	for name, value := range map[string]string{"last": s.Last, "from": s.From, "to": s.To, "period": s.Period, "event": s.Event} {
		if value != "" {
			query.Set(name, value)
		}
	}
	return query
}

type countCommand struct {
	Scope  scope  `embed:""`
	MaxAge string `placeholder:"DURATION" help:"Accept an answer up to this old."`
	Client client `embed:""`
	Format format `embed:""`
}

func (c *countCommand) Run(ctx context.Context, term console) error {
	query := c.Scope.query()
	if c.MaxAge != "" {
		query.Set("max_age", c.MaxAge)
	}
	var reply wire.Count
	if err := c.Client.get(ctx, "/v1/active/count", query, &reply); err != nil {
		return err
	}
	term.warn(reply.Warnings)
	count := strconv.Itoa(reply.Count)
	switch {
	case c.Format.JSON:
		return term.printJSON(reply)
	case c.Format.CSV:
		return term.printCSV([]string{"count", "from", "to"}, []string{count, reply.From, reply.To})
	default:
		return term.printLines(count)
	}
}

type listCommand struct {
	Scope  scope  `embed:""`
	Limit  int    `default:"100000" help:"IDs fetched per request. Every page is printed."`
	Cursor string `help:"Start from a reply's next_cursor."`
	Client client `embed:""`
	Format format `embed:""`
}

func (l *listCommand) Run(ctx context.Context, term console) error {
	query := l.Scope.query()
	query.Set("limit", strconv.Itoa(l.Limit))
	var ids []string // only JSON, which is one document, holds all pages at once
	for cursor, first := l.Cursor, true; ; first = false {
		query.Set("cursor", cursor)
		var page wire.Listing
		if err := l.Client.get(ctx, "/v1/active", query, &page); err != nil {
			return err
		}
		if first {
			term.warn(page.Warnings)
		}
		if l.Format.JSON {
			ids = append(ids, page.IDs...)
		} else if err := l.printPage(term, page.IDs, first); err != nil {
			return err
		}
		if cursor = page.NextCursor; cursor != "" {
			continue
		}
		if !l.Format.JSON {
			return nil
		}
		page.IDs = ids
		return term.printJSON(page)
	}
}

func (l *listCommand) printPage(term console, ids []string, first bool) error {
	if !l.Format.CSV {
		return term.printLines(ids...)
	}
	var rows [][]string
	if first {
		rows = append(rows, []string{"id"})
	}
	for _, id := range ids {
		rows = append(rows, []string{spreadsheetText(id)})
	}
	return term.printCSV(rows...)
}
