package cli

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/api"
	"github.com/rollcall/rollcall/internal/app/csvtext"
)

// lastSeenBatch keeps a request under the server's 8 MiB even with the longest, fully escaped IDs.
const lastSeenBatch = 10_000

type seenCommand struct {
	IDs    []string    `arg:"" name:"id" help:"The users. ${hyphen_hint}"`
	Scope  paramFlags  `embed:""`
	Client client      `embed:""`
	Format formatFlags `embed:""`
}

func (s *seenCommand) Run(ctx context.Context, term console) error {
	if err := checkIDs(s.IDs...); err != nil {
		return err
	}
	params := s.Scope.given()
	edges := s.Client.newEdgeCheck(ctx, term, params)
	reply, err := s.Client.lastSeen(ctx, params, s.IDs)
	if err != nil {
		return err
	}
	term.warn(reply.Warnings)
	edges.answer(params, reply.Coverage)
	if params.IsByEvent() {
		return s.Format.printResult(term, reply, printSightingsByEvent(s.IDs, reply.ByEvent))
	}
	seen := sightings(reply.LastSeen)
	return s.Format.print(term, reply, append([][]string{sightingsHeader}, seen.csvRows(s.IDs)...), seen.table(s.IDs)...)
}

// lastSeen asks about any number of users.
func (c client) lastSeen(ctx context.Context, query api.Params, ids []string) (api.Sightings, error) {
	whole := api.Sightings{LastSeen: make(sightings, len(ids))}
	if query.IsByEvent() {
		whole.ByEvent = make(map[string]map[string]aggregator.Sighting, len(ids))
	}
	for batch := range slices.Chunk(ids, lastSeenBatch) {
		var reply api.Sightings
		if err := c.post(ctx, "/v1/last-seen", query, usersRequest{IDs: batch}, &reply); err != nil {
			return whole, err
		}
		if reply.LastSeen == nil {
			return whole, fmt.Errorf("the server answered for none of %d users; "+
				"check that --server is a rollcall server", len(batch))
		}
		maps.Copy(whole.LastSeen, reply.LastSeen)
		maps.Copy(whole.ByEvent, reply.ByEvent)
		if whole.AsOf.IsZero() || reply.AsOf.Before(whole.AsOf) {
			whole.AsOf = reply.AsOf
		}
		whole.From = reply.From
		whole.To = reply.To
		whole.Warnings = mergeWarnings(whole.Warnings, reply.Warnings)
	}
	return whole, nil
}

// printSightingsByEvent gives each user a row for each of their events, the latest first, or else one without an event.
func printSightingsByEvent(ids []string, byEvent map[string]map[string]aggregator.Sighting) api.Printout {
	header := []string{"id", "event", "last_seen", "precision"}
	printout := api.Printout{Table: [][]string{header}, CSV: [][]string{header}, TextColumns: []string{"id", "event"}}
	for _, id := range ids {
		seen := byEvent[id]
		if len(seen) == 0 {
			printout.Table = append(printout.Table, []string{id, "", "not seen", ""})
			printout.CSV = append(printout.CSV, []string{id, "", "", ""})
		}
		latestFirst := func(a, b string) int { return cmp.Or(seen[b].At.Compare(seen[a].At), cmp.Compare(a, b)) }
		for _, event := range slices.SortedFunc(maps.Keys(seen), latestFirst) {
			row := []string{id, event, api.FormatTime(seen[event].At), string(seen[event].Precision)}
			printout.Table = append(printout.Table, row)
			printout.CSV = append(printout.CSV, row)
		}
	}
	return printout
}

// sightings holds nil for a user who was not seen.
type sightings map[string]*aggregator.Sighting

var sightingsHeader = []string{"id", "last_seen", "precision"}

func (s sightings) csvRows(ids []string) [][]string {
	rows := make([][]string, len(ids))
	for i, id := range ids {
		rows[i] = s.row(csvtext.Escape(id), id, "")
	}
	return rows
}

func (s sightings) table(ids []string) []string {
	rows := [][]string{sightingsHeader}
	for _, id := range ids {
		rows = append(rows, s.row(id, id, "not seen"))
	}
	return alignColumns(rows)
}

func (s sightings) row(label, id, unseen string) []string {
	if sighting := s[id]; sighting != nil {
		return []string{label, api.FormatTime(sighting.At), string(sighting.Precision)}
	}
	return []string{label, unseen, ""}
}
