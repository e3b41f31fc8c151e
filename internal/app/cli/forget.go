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

	"github.com/rollcall/rollcall/internal/api"
	"github.com/rollcall/rollcall/internal/app/csvtext"
	"github.com/rollcall/rollcall/internal/app/importer"
	"github.com/rollcall/rollcall/internal/ident"
)

// The server takes a million IDs and 64 MiB in a request. A list that fits
// goes in one, so that the server can refuse it whole if Redis has no room.
const (
	forgetBatchIDs   = 1_000_000
	forgetBatchBytes = 60 << 20
)

type forgetCommand struct {
	IDs       []string          `arg:"" name:"id" optional:"" help:"The users. ${hyphen_hint}"`
	Event     string            `placeholder:"NAME" help:"Erase them from this event alone."`
	File      string            `placeholder:"FILE" help:"More users: one a line, or a column of a table. - is standard input. On a terminal, the command asks before it erases a file's users."`
	IDColumn  string            `placeholder:"NAME" help:"The file's column of user IDs, unless it is named id, user_id or the like."`
	Encoding  importer.Encoding `placeholder:"NAME" help:"${encoding_help}"`
	Multiline *bool             `negatable:"" help:"${multiline_help}"`
	ExactIDs  bool              `name:"exact-ids" help:"Take the file's IDs as written. Without --id-column, each whole line is one."`
	Confirm   confirmation      `embed:""`
	Client    client            `embed:""`
	Format    formatFlags       `embed:""`
}

type forgetRequest struct {
	IDs   []string `json:"ids"`
	Event string   `json:"event,omitempty"`
}

func (f *forgetCommand) Validate() error {
	switch {
	case len(f.IDs) == 0 && f.File == "":
		return errors.New(`expected "<id>" or --file`)
	case f.IDColumn != "" && f.File == "":
		return errors.New("--id-column needs --file")
	}
	return nil
}

func (f *forgetCommand) Run(ctx context.Context, term console) error {
	if err := checkIDs(f.IDs...); err != nil {
		return err
	}
	if len(f.IDs) == 1 && f.Event == "" && f.File == "" {
		return f.forgetOne(ctx, term, f.IDs[0])
	}
	if f.Event != "" {
		if err := ident.CheckEvent(f.Event); err != nil {
			return err
		}
	}
	list, err := f.readFile(term)
	if err != nil {
		return err
	}
	users := sortedSet(f.IDs, list.IDs)
	if err := f.confirm(term, len(users)); err != nil {
		return err
	}
	known, err := f.forgetMany(ctx, term, users)
	if err != nil {
		return err
	}
	// These are counted apart, or one user who has two spellings would hide an unknown ID.
	spellings := slices.DeleteFunc(sortedSet(list.OtherSpellings), func(id string) bool {
		_, isListed := slices.BinarySearch(users, id)
		return isListed
	})
	knownSpellings, err := f.forgetMany(ctx, term, spellings)
	if err != nil {
		return err
	}
	erased := known + knownSpellings
	if erased == 0 && f.File != "" {
		return fmt.Errorf("knew 0 of %s, so nobody was erased; the file's first was read as %.64q; "+
			"give one ID a line, or name a table's column with --id-column",
			api.CountOf(len(users), "ID"), list.IDs[0])
	}
	whom := api.CountOf(erased, "user")
	if f.Event != "" {
		whom += " in " + f.Event
	}
	line := forgotLine(whom, known, len(users))
	if knownSpellings > 0 {
		line = fmt.Sprintf("forgot %s; knew %d of %s, and %d just as the file spells them",
			whom, known, api.CountOf(len(users), "ID"), knownSpellings)
	}
	return f.Format.print(term, map[string]int{"users": len(users), "known": erased},
		[][]string{{"users", "known"}, {strconv.Itoa(len(users)), strconv.Itoa(erased)}}, line)
}

func sortedSet(lists ...[]string) []string {
	ids := slices.Concat(lists...)
	slices.Sort(ids)
	return slices.Compact(ids)
}

// forgotLine says "forgot" only of users who had marks, now or at an earlier erase.
func forgotLine(whom string, known, asked int) string {
	switch {
	case known >= asked:
		return "forgot " + whom
	case known == 0:
		return fmt.Sprintf("knew 0 of %s, so nobody was erased", api.CountOf(asked, "ID"))
	}
	return fmt.Sprintf("forgot %s; knew %d of %d IDs", whom, known, asked)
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
	return f.Confirm.ask(term, fmt.Sprintf("Erase %s from %s?", api.CountOf(users, "user"), where))
}

// readFile reads to the end before anybody is erased.
func (f *forgetCommand) readFile(term console) (importer.List, error) {
	if f.File == "" {
		return importer.List{}, nil
	}
	if err := checkTextFile(f.File); err != nil {
		return importer.List{}, err
	}
	input, err := openInput(f.File, term, "reading")
	if err != nil {
		return importer.List{}, err
	}
	list, err := importer.ReadList(input.content, importer.Options{
		Columns: importer.Columns{ID: f.IDColumn}, Encoding: f.Encoding, Multiline: f.Multiline, ExactIDs: f.ExactIDs,
	})
	input.close()
	if err == nil && len(list.IDs) == 0 {
		err = errors.New("it has no IDs; give one a line")
	}
	if err != nil {
		return importer.List{}, fmt.Errorf("%s: %w; nobody was erased", input.name, err)
	}
	if list.Column != "" && f.IDColumn == "" {
		term.report(fmt.Sprintf("note: the IDs are those under the header %q", list.Column))
	}
	if list.WithoutID > 0 {
		term.report(fmt.Sprintf("skipped %s %s", api.CountOf(list.WithoutID, "row"), importer.NoUser))
	}
	return list, nil
}

// forgetOne uses the route that every server has.
func (f *forgetCommand) forgetOne(ctx context.Context, term console, id string) error {
	known, err := f.erase(ctx, term, operation{method: http.MethodDelete, path: "/v1/users/" + pathSegment(id)}, 1)
	if err != nil {
		return err
	}
	rows := [][]string{{"forgotten", "known"}, {csvtext.Escape(id), strconv.Itoa(known)}}
	return f.Format.print(term, forgottenUser{Forgotten: id, Known: known}, rows, forgotLine(id, known, 1))
}

// forgottenUser is what forgetOne prints as JSON.
type forgottenUser struct {
	Forgotten string `json:"forgotten"`
	Known     int    `json:"known"`
}

// forgetMany returns how many of the IDs had marks, now or at an earlier erase.
func (f *forgetCommand) forgetMany(ctx context.Context, term console, ids []string) (known int, err error) {
	for erased := 0; erased < len(ids); {
		batch := firstBatch(ids[erased:])
		request := operation{method: http.MethodPost, path: "/v1/forget", json: forgetRequest{batch, f.Event}}
		knownInBatch, err := f.erase(ctx, term, request, len(batch))
		if err != nil && erased > 0 {
			return 0, fmt.Errorf("%w; %d of %d users are erased, and repeating the command is safe",
				err, erased, len(ids))
		}
		if err != nil {
			return 0, err
		}
		erased += len(batch)
		known += knownInBatch
	}
	return known, nil
}

// erase sends a request for so many users, and returns how many of them the server knew.
// A server that does not say, such as one of release 9ae9297, is taken to have known them all.
func (f *forgetCommand) erase(ctx context.Context, term console, request operation, users int) (int, error) {
	reply := api.Erased{Erased: users}
	request.doing = "erasing"
	request.onNoContent = func(header http.Header) {
		if count, err := strconv.Atoi(header.Get(api.ErasedHeader)); err == nil {
			reply.Erased = count
		}
	}
	err := f.Client.operate(ctx, term, request, &reply)
	return reply.Erased, err
}

// firstBatch returns as many of the first IDs as fit in one request.
func firstBatch(ids []string) []string {
	ids = ids[:min(len(ids), forgetBatchIDs)]
	bytes := 0
	for i, id := range ids {
		// JSON escapes nothing else that an ID may have.
		bytes += len(`"",`) + len(id) + strings.Count(id, `"`) + strings.Count(id, `\`)
		if bytes > forgetBatchBytes {
			return ids[:i]
		}
	}
	return ids
}

// pathSegment escapes dots too, or "." and ".." would be resolved as directories.
func pathSegment(id string) string {
	return strings.ReplaceAll(url.PathEscape(id), ".", "%2E")
}
