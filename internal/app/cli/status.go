package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/rollcall/rollcall/internal/api"
	"github.com/rollcall/rollcall/internal/app/importer"
	"github.com/rollcall/rollcall/internal/calendar"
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

// namespace asks the server for its zone, retention and clock. It also returns the time
// that the server stated, which unlike the namespace's Now is never ahead of the server's clock.
func (c client) namespace(ctx context.Context) (importer.Namespace, time.Time, error) {
	var status api.ServerStatus
	if err := c.get(ctx, "/v1/status", nil, &status); err != nil {
		return importer.Namespace{}, time.Time{}, err
	}
	serverNow, err := time.Parse(time.RFC3339, status.Now)
	if err != nil {
		return importer.Namespace{}, time.Time{}, errors.New("the reply is not a rollcall server's; check --server")
	}
	if status.Keep == nil {
		return importer.Namespace{}, time.Time{}, errNoSettings(status)
	}
	// The server's time comes in whole seconds, so ours is the better one where the two agree.
	skew := time.Until(serverNow).Truncate(2 * time.Second)
	namespace := importer.Namespace{Now: func() time.Time { return time.Now().Add(skew) }}
	namespace.Calendar.Zone, err = time.LoadLocation(status.Zone)
	for tier, text := range []string{status.Keep.Minutes, status.Keep.Hours, status.Keep.Days} {
		keep, keepErr := calendar.ParseDuration(text)
		namespace.Calendar.Keep[tier] = keep
		err = errors.Join(err, keepErr)
	}
	if err != nil {
		return importer.Namespace{}, time.Time{}, fmt.Errorf("cannot use the server's zone and retention: %w; "+
			"run the same version as the server", err)
	}
	return namespace, serverNow, nil
}

func errNoSettings(status api.ServerStatus) error {
	return fmt.Errorf("the server has not read its zone and retention from Redis (%s); try again once it can (%s)",
		status.Trouble, api.RedisUnavailable)
}
