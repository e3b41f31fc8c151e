package cli

import (
	"context"
	"iter"
	"strconv"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/app/csvtext"
)

type listCommand struct {
	Scope  paramFlags  `embed:""`
	Paging pagingFlags `embed:""`
	Client client      `embed:""`
	Format formatFlags `embed:""`
}

func (l *listCommand) Run(ctx context.Context, term console) error {
	params := l.Scope.given()
	params.Set("limit", strconv.Itoa(l.Paging.Limit))
	edges := l.Client.newEdgeCheck(ctx, term, params)
	pages := l.Paging.pages(term, func(cursor string, page *aggregator.Listing) error {
		params.Set("cursor", cursor)
		err := l.Client.get(ctx, "/v1/active", params, page)
		if err == nil && cursor == l.Paging.Cursor {
			edges.answer(params, page.Coverage)
		}
		return err
	})
	return printListing(term, l.Format, pages)
}

// pagingFlags holds the flags of a command that lists users.
type pagingFlags struct {
	Limit  int    `default:"100000" help:"IDs fetched per request. Every page is printed."`
	Cursor string `help:"Start from a reply's next_cursor."`
}

// pages follows the cursor to the last page, or to an error, and prints the warnings.
func (p pagingFlags) pages(
	term console, fetch func(cursor string, page *aggregator.Listing) error,
) iter.Seq2[aggregator.Listing, error] {
	return func(yield func(aggregator.Listing, error) bool) {
		for cursor := p.Cursor; ; {
			var page aggregator.Listing
			err := fetch(cursor, &page)
			term.warn(page.Warnings)
			if !yield(page, err) || err != nil || page.NextCursor == "" {
				return
			}
			cursor = page.NextCursor
		}
	}
}

// printListing prints page by page. Only JSON, which is one document, holds all pages at once.
func printListing(term console, as formatFlags, pages iter.Seq2[aggregator.Listing, error]) error {
	var whole aggregator.Listing
	rows := [][]string{{"id"}}
	for page, err := range pages {
		switch {
		case err != nil:
		case as.JSON:
			appendPage(&whole, page)
		case as.CSV:
			for _, id := range page.IDs {
				rows = append(rows, []string{csvtext.Escape(id)})
			}
			err = term.printCSV(rows...)
			rows = nil
		default:
			err = term.printLines(page.IDs...)
		}
		if err != nil {
			return err
		}
	}
	if as.JSON {
		return term.printJSON(whole)
	}
	return nil
}

func appendPage(whole *aggregator.Listing, page aggregator.Listing) {
	whole.IDs = append(whole.IDs, page.IDs...)
	whole.Count = page.Count
	whole.From = page.From
	whole.To = page.To
	whole.Warnings = mergeWarnings(whole.Warnings, page.Warnings)
}
