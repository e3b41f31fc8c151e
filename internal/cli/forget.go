package cli

import (
	"context"
	"net/http"
	"net/url"
	"strings"

	"github.com/rollcall/rollcall/internal/ident"
	"github.com/rollcall/rollcall/internal/importer"
)

type forgetCommand struct {
	ID     userID `arg:"" help:"The user. ${hyphen_hint}"`
	Client client `embed:""`
	Format format `embed:""`
}

func (f *forgetCommand) Run(ctx context.Context, term console) error {
	id := string(f.ID)
	if err := ident.Check(id); err != nil {
		return err
	}
	if err := f.Client.call(ctx, http.MethodDelete, "/v1/users/"+pathSegment(id), nil, nil, nil); err != nil {
		return err
	}
	reply := map[string]string{"forgotten": id}
	return f.Format.print(term, reply, [][]string{{"forgotten"}, {importer.Escape(id)}}, "forgot "+id)
}

// pathSegment escapes dots too, or "." and ".." would be resolved as directories.
func pathSegment(id string) string {
	return strings.ReplaceAll(url.PathEscape(id), ".", "%2E")
}
