package cli

import (
	"context"
	"net/http"
	"strconv"

	"github.com/rollcall/rollcall/internal/api"
)

type reclaimCommand struct {
	Client client `embed:""`
	Format format `embed:""`
}

func (r *reclaimCommand) Run(ctx context.Context, term console) error {
	var reply api.Reclaimed
	if err := r.Client.operate(ctx, term, operation{doing: "reclaiming", method: http.MethodPost, path: "/v1/reclaim"}, &reply); err != nil {
		return err
	}
	return r.Format.print(term, reply, [][]string{{"removed"}, {strconv.Itoa(reply.Removed)}}, "removed "+api.CountOf(reply.Removed, "name"))
}
