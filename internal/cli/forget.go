package cli

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/rollcall/rollcall/internal/ident"
	"github.com/rollcall/rollcall/internal/importer"
	"github.com/rollcall/rollcall/internal/wire"
)

// The server takes a million IDs and 64 MiB in a request. A list that fits
// goes in one, so that the server can refuse it whole if Redis has no room.
const (
	forgetBatchIDs   = 1_000_000
	forgetBatchBytes = 60 << 20
)

// No variable sets what to erase: one that was left behind would change that unasked.
type forgetCommand struct {
	IDs      []string     `arg:"" name:"id" optional:"" help:"The users. ${hyphen_hint}"`
	Event    string       `env:"-" placeholder:"NAME" help:"Erase them from this event alone."`
	File     string       `env:"-" placeholder:"FILE" help:"More users, one a line. - is standard input. On a terminal, the command asks before it erases a file's users."`
	ExactIDs bool         `env:"-" name:"exact-ids" help:"Take each line of the file as written, even with spaces, commas or quotes."`
	Confirm  confirmation `embed:""`
	Client   client       `embed:""`
	Format   format       `embed:""`
}

type forgetRequest struct {
	IDs   []string `json:"ids"`
	Event string   `json:"event,omitempty"`
}

func (f *forgetCommand) Validate() error {
	if len(f.IDs) == 0 && f.File == "" {
		return errors.New(`expected "<id>" or --file`)
	}
	return nil
}

func (f *forgetCommand) Run(ctx context.Context, term console) error {
	ids := f.IDs
	if err := checkIDs(ids...); err != nil {
		return err
	}
	if len(ids) == 1 && f.Event == "" && f.File == "" {
		return f.forgetOne(ctx, term, ids[0])
	}
	if f.Event != "" {
		if err := ident.CheckEvent(f.Event); err != nil {
			return err
		}
	}
	if f.File != "" {
		listed, err := f.readFile(term)
		if err != nil {
			return err
		}
		ids = append(ids, listed...)
	}
	slices.Sort(ids)
	ids = slices.Compact(ids)
	if err := f.confirm(term, len(ids)); err != nil {
		return err
	}
	return f.forgetMany(ctx, term, ids)
}

// confirm asks only about a file, whose users the command line does not show.
func (f *forgetCommand) confirm(term console, users int) error {
	if f.File == "" || f.File == "-" {
		return nil
	}
	where := "every event"
	if f.Event != "" {
		where = fmt.Sprintf("the event %q", f.Event)
	}
	return f.Confirm.ask(term, fmt.Sprintf("Erase %s from %s?", countOf(users, "user"), where))
}

// readFile reads to the end before anybody is erased.
func (f *forgetCommand) readFile(term console) ([]string, error) {
	input, err := openInput(f.File, term, "reading")
	if err != nil {
		return nil, err
	}
	defer input.close()
	ids, err := importer.ReadIDs(input.content, f.ExactIDs, func(message string) {
		input.progress.clear()
		term.report("warning: " + message)
	})
	if err == nil && len(ids) == 0 {
		err = errors.New("it has no IDs; give one a line")
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w; nobody was erased", input.name, err)
	}
	return ids, nil
}

// forgetOne uses the route that every server has.
func (f *forgetCommand) forgetOne(ctx context.Context, term console, id string) error {
	var header http.Header
	erase := operation{doing: "erasing", method: http.MethodDelete, path: "/v1/users/" + pathSegment(id)}
	if err := f.Client.operate(ctx, term, erase, &header); err != nil {
		return err
	}
	warnOfUnknown(term, unknownUsers(header, 1), 1)
	reply := map[string]string{"forgotten": id}
	return f.Format.print(term, reply, [][]string{{"forgotten"}, {importer.Escape(id)}}, "forgot "+id)
}

func (f *forgetCommand) forgetMany(ctx context.Context, term console, ids []string) error {
	erased, unknown := 0, 0
	for erased < len(ids) {
		batch := firstBatch(ids[erased:])
		erase := operation{doing: "erasing", method: http.MethodPost, path: "/v1/forget", json: forgetRequest{batch, f.Event}}
		var header http.Header
		if err := f.Client.operate(ctx, term, erase, &header); err != nil && erased > 0 {
			return fmt.Errorf("%w; %d of %d users are erased, and repeating the command is safe", err, erased, len(ids))
		} else if err != nil {
			return err
		}
		erased += len(batch)
		unknown += unknownUsers(header, len(batch))
	}
	warnOfUnknown(term, unknown, erased)
	line := "forgot " + countOf(erased, "user")
	if f.Event != "" {
		line += " in " + f.Event
	}
	return f.Format.print(term, map[string]int{"users": erased}, [][]string{{"users"}, {strconv.Itoa(erased)}}, line)
}

func firstBatch(ids []string) []string {
	ids = ids[:min(len(ids), forgetBatchIDs)]
	bytes := 0
	for i, id := range ids {
		bytes += len(`"",`) + len(id) + strings.Count(id, `"`) + strings.Count(id, `\`) // JSON escapes nothing else that an ID may have
		if bytes > forgetBatchBytes {
			return ids[:i]
		}
	}
	return ids
}

// unknownUsers is how many of an erase's users had no marks, as far as the reply says.
func unknownUsers(header http.Header, users int) int {
	known, err := strconv.Atoi(header.Get(wire.ErasedHeader))
	if err != nil {
		return 0
	}
	return users - known
}

func warnOfUnknown(term console, unknown, users int) {
	if unknown > 0 {
		term.report(fmt.Sprintf("warning: the server knew %d of %s; the rest had no marks, so check how they are spelt", users-unknown, countOf(users, "ID")))
	}
}

// pathSegment escapes dots too, or "." and ".." would be resolved as directories.
func pathSegment(id string) string {
	return strings.ReplaceAll(url.PathEscape(id), ".", "%2E")
}
