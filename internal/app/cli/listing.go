package cli

import (
	"iter"

	"github.com/rollcall/rollcall/internal/api"
	"github.com/rollcall/rollcall/internal/app/importer"
)

// paging holds the flags of a command that lists users.
type paging struct {
	Limit  int    `default:"100000" help:"IDs fetched per request. Every page is printed."`
	Cursor string `help:"Start from a reply's next_cursor."`
}

// pages follows the cursor to the last page, or to an error, and prints the warnings.
func (p paging) pages(term console, fetch func(cursor string, page *api.Listing) error) iter.Seq2[api.Listing, error] {
	return func(yield func(api.Listing, error) bool) {
		for cursor := p.Cursor; ; {
			var page api.Listing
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
func printListing(term console, as format, pages iter.Seq2[api.Listing, error]) error {
	var whole api.Listing
	rows := [][]string{{"id"}}
	for page, err := range pages {
		switch {
		case err != nil:
		case as.JSON:
			appendPage(&whole, page)
		case as.CSV:
			for _, id := range page.IDs {
				rows = append(rows, []string{importer.Escape(id)})
			}
			err, rows = term.printCSV(rows...), nil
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

func appendPage(whole *api.Listing, page api.Listing) {
	whole.IDs = append(whole.IDs, page.IDs...)
	whole.Count, whole.From, whole.To = page.Count, page.From, page.To
	whole.Warnings = mergeWarnings(whole.Warnings, page.Warnings)
}
