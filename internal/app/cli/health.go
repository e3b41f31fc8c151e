package cli

import (
	"context"
	"errors"
	"time"

	"github.com/rollcall/rollcall/internal/api"
)

const healthTimeout = 3 * time.Second

type healthCommand struct {
	Client client `embed:""`
}

// Run succeeds whatever the state of Redis: a failed health check restarts the
// container, which would lose the marks that are waiting for Redis.
func (h *healthCommand) Run(ctx context.Context, term console) error {
	ctx, cancel := context.WithTimeout(ctx, healthTimeout)
	defer cancel()

	var readiness api.Readiness
	err := h.Client.get(ctx, "/readyz", nil, &readiness)
	switch {
	case refusalCode(err) == api.BufferFull:
		term.report("warning: " + err.Error())
	case err != nil:
		return err
	case !readiness.Ready:
		return errors.New("the reply is not a rollcall server's; check --server")
	case !readiness.RedisReachable:
		term.report("warning: Redis is not reachable; marks wait and queries fail")
	}
	return term.printLines("ok")
}
