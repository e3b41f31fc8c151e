package cli

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/cenkalti/backoff/v5"
	"golang.org/x/sync/errgroup"

	"github.com/rollcall/rollcall/internal/api"
	"github.com/rollcall/rollcall/internal/ident"
)

// outagePatience is how long an import waits for Redis: long enough for a failover, yet short if Redis is gone.
const outagePatience = 15 * time.Second

// rowSender delivers rows to Redis, in requests as large as the server takes.
// It sends one batch in the background while the caller reads the next.
type rowSender struct {
	client   client
	patience time.Duration
	warn     func(message string)

	// The fields after sending belong to it, until wait has returned.
	sending errgroup.Group
	limit   int // rows in the next request
	sent    int // rows of whole batches that are in Redis
}

// start begins to send a batch once the one before it is in Redis, and otherwise returns that one's error.
func (s *rowSender) start(ctx context.Context, batch *rowBatch) error {
	if err := s.wait(); err != nil {
		return err
	}
	s.sending.Go(func() (err error) {
		for unsent := batch.groups; len(unsent) > 0; {
			unsent, err = s.sendSome(ctx, unsent)
			if err != nil {
				return fmt.Errorf("%s to %s: %w", batch.first.Where(), batch.last.Where(), err)
			}
		}
		s.sent += batch.rows
		return nil
	})
	return nil
}

func (s *rowSender) wait() error { return s.sending.Wait() }

// sendSome delivers at least one row, waiting out temporary refusals, and returns the rest.
func (s *rowSender) sendSome(ctx context.Context, groups []marksRequest) ([]marksRequest, error) {
	pauses := backoff.NewExponentialBackOff()
	pauses.InitialInterval = 100 * time.Millisecond
	pauses.MaxInterval = 2 * time.Second
	start := time.Now()
	announced := false
	return backoff.Retry(ctx, func() ([]marksRequest, error) {
		rest, err := s.post(ctx, groups)
		code := refusalCode(err)
		waited := time.Since(start)
		temporary := code == api.BufferFull || code == api.Busy || (code == api.RedisUnavailable && waited < outagePatience)
		if !temporary {
			return rest, backoff.Permanent(err)
		}
		if !announced && waited > time.Second {
			announced = true
			s.warn("waiting for the server: " + err.Error())
		}
		return nil, err
	}, backoff.WithBackOff(pauses), backoff.WithMaxElapsedTime(s.patience))
}

// post sends the first rows of groups, and returns the rest. It halves a request that the buffer has no room for,
// since a small buffer would never take it whole, and grows the next one after a success.
func (s *rowSender) post(ctx context.Context, groups []marksRequest) ([]marksRequest, error) {
	for {
		first, rest, rows := cutMarks(groups, s.limit)
		options := api.Params{"sync": {"true"}}
		// The reader lets a placeholder through only if it is meant, and the server has to be told so.
		if slices.ContainsFunc(first, func(group marksRequest) bool { return ident.CountPlaceholders(group.IDs) > 0 }) {
			options.Set("exact", "true")
		}
		_, err := s.client.postMarks(ctx, options, first...)
		if err == nil {
			s.limit = min(s.limit+s.limit/4+1, importBatchRows)
			return rest, nil
		}
		if code := refusalCode(err); rows == 1 || (code != api.BufferFull && code != api.TooLarge) {
			return nil, err
		}
		s.limit = rows / 2
	}
}
