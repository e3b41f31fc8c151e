package cli

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"maps"
	"slices"
	"time"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/api"
)

type segmentCommand struct {
	All          []segmentTerm `sep:"none" placeholder:"TERM" help:"Users must be in this term, such as ${example_term}. A term needs a window, and takes ${term_fields}. Repeatable."`
	Any          []segmentTerm `sep:"none" placeholder:"TERM" help:"Users must be in at least one of these terms. Repeatable."`
	None         []segmentTerm `sep:"none" placeholder:"TERM" help:"Users must not be in this term. Repeatable."`
	Event        string        `help:"The event or pattern of terms that name none. Default: active."`
	Widen        bool          `help:"Answer even if a term with from and to grows by over a quarter, because finer buckets have expired."`
	Filters      paramFlags    `embed:""`
	Count        bool          `xor:"shape" help:"Print only the number of users."`
	WithLastSeen bool          `xor:"shape" help:"Add when each user was last seen, in --event or any event that a term names."`
	Paging       pagingFlags   `embed:""`
	Client       client        `embed:""`
	Format       formatFlags   `embed:""`
}

type segmentRequest struct {
	All    []segmentTerm `json:"all"`
	Any    []segmentTerm `json:"any"`
	None   []segmentTerm `json:"none"`
	Limit  int           `json:"limit"`
	Cursor string        `json:"cursor"`
}

// sightedListing is what --with-last-seen prints as JSON.
type sightedListing struct {
	aggregator.Listing

	LastSeen sightings `json:"last_seen"`
}

func (s *segmentCommand) Run(ctx context.Context, term console) error {
	if len(s.All)+len(s.Any) == 0 && s.Paging.Cursor == "" {
		return errors.New("the segment includes nobody; give --all or --any a term such as " + exampleTerm)
	}
	if s.Count {
		s.Paging.Limit = 1
	}
	params := s.Filters.given()
	params.Set("event", s.Event)
	if s.Widen {
		params.Set("widen", "true")
	}
	windows := s.windows()
	edges := s.Client.newEdgeCheck(ctx, term, windows...)
	pages := s.Paging.pages(term, func(cursor string, page *aggregator.Listing) error {
		request := segmentRequest{All: s.All, Any: s.Any, None: s.None, Limit: s.Paging.Limit, Cursor: cursor}
		err := s.Client.post(ctx, "/v1/segment", params, request, page)
		if err == nil && cursor == "" { // a cursor brings its own terms
			edges.terms(windows)
		}
		return err
	})
	switch {
	case s.Count:
		return s.printCount(term, pages)
	case s.WithLastSeen:
		return s.printWithLastSeen(ctx, term, pages)
	default:
		return printListing(term, s.Format, pages)
	}
}

// printCount needs only the first page.
func (s *segmentCommand) printCount(term console, pages iter.Seq2[aggregator.Listing, error]) error {
	next, stop := iter.Pull2(pages)
	defer stop()
	first, err, _ := next()
	if err != nil {
		return err
	}
	count := aggregator.Count{Users: first.Count, Coverage: first.Coverage}
	return s.Format.printResult(term, count, api.PrintCount(count))
}

// printWithLastSeen prints CSV page by page. JSON and an aligned table need all pages at once.
func (s *segmentCommand) printWithLastSeen(
	ctx context.Context, term console, pages iter.Seq2[aggregator.Listing, error],
) error {
	whole := sightedListing{LastSeen: sightings{}}
	header := [][]string{sightingsHeader}
	for page, err := range pages {
		if err != nil {
			return err
		}
		seen, err := s.newestSightings(ctx, term, page.IDs)
		if err != nil {
			return err
		}
		if !s.Format.CSV {
			appendPage(&whole.Listing, page)
			maps.Copy(whole.LastSeen, seen)
		} else if err := term.printCSV(append(header, seen.csvRows(page.IDs)...)...); err != nil {
			return err
		}
		header = nil
	}
	switch {
	case s.Format.CSV:
		return nil
	case s.Format.JSON:
		return term.printJSON(whole)
	default:
		return term.printLines(whole.LastSeen.table(whole.IDs)...)
	}
}

// newestSightings looks in all the segment's events: they are independent, so
// a member may never have been marked in the default one.
func (s *segmentCommand) newestSightings(ctx context.Context, term console, ids []string) (sightings, error) {
	newest := make(sightings, len(ids))
	for _, event := range s.events() {
		reply, err := s.Client.lastSeen(ctx, api.Params{"event": {event}}, ids)
		if err != nil {
			return nil, err
		}
		term.warn(reply.Warnings)
		for id, sighting := range reply.LastSeen {
			if !instantOf(sighting).Before(instantOf(newest[id])) {
				newest[id] = sighting
			}
		}
	}
	return newest, nil
}

func (s *segmentCommand) windows() []api.Params {
	var windows []api.Params
	for _, term := range slices.Concat(s.All, s.Any, s.None) {
		windows = append(windows, api.Params{
			"last": {term.Last}, "from": {term.From}, "to": {term.To}, "period": {term.Period},
		})
	}
	return windows
}

func (s *segmentCommand) events() []string {
	fallback := cmp.Or(s.Event, aggregator.DefaultEvent)
	events := []string{fallback}
	for _, term := range slices.Concat(s.All, s.Any, s.None) {
		events = append(events, cmp.Or(term.Event, fallback))
	}
	slices.Sort(events)
	return slices.Compact(events)
}

// instantOf is the zero time for a user who was not seen.
func instantOf(sighting *aggregator.Sighting) time.Time {
	if sighting == nil {
		return time.Time{}
	}
	return sighting.At
}
