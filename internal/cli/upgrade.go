package cli

import (
	"context"
	"net/http"
	"net/url"
	"strconv"

	"github.com/rollcall/rollcall/internal/wire"
)

type upgradeCommand struct {
	// No variable sets Force: one that was left behind would skip the check unasked.
	Force  bool   `env:"-" help:"Upgrade even though processes of the first release are at work. They can deliver no more marks."`
	Client client `embed:""`
	Format format `embed:""`
}

func (u *upgradeCommand) Run(ctx context.Context, term console) error {
	var reply wire.Upgraded
	upgrade := operation{doing: "upgrading", method: http.MethodPost, path: "/v1/upgrade", query: url.Values{"force": {strconv.FormatBool(u.Force)}}}
	if err := u.Client.operate(ctx, term, upgrade, &reply); err != nil {
		return err
	}
	number := strconv.Itoa(reply.Format)
	return u.Format.print(term, reply, [][]string{{"format"}, {number}}, "the namespace is in storage format "+number)
}
