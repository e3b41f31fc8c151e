package cli

import (
	"context"
	"fmt"
	"net/url"
	"slices"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/ident"
	"github.com/rollcall/rollcall/internal/importer"
	"github.com/rollcall/rollcall/internal/wire"
)

// outagePatience rides out a failover, yet soon reports a Redis that is gone.
const outagePatience = 15 * time.Second

// rowSender delivers rows to Redis, in requests as large as the server takes.
type rowSender struct {
	client    client
	namespace importer.Namespace
	patience  time.Duration
	warn      func(message string)

	limit int // rows in the next request
}

// send returns how many of the rows, from the first on, are in Redis.
func (s *rowSender) send(ctx context.Context, rows []importer.Row) (sent int, err error) {
	for sent < len(rows) {
		taken, err := s.sendSome(ctx, rows[sent:])
		if err != nil {
			return sent, fmt.Errorf("%s to %s: %w", rows[sent].Where(), rows[len(rows)-1].Where(), err)
		}
		sent += taken
	}
	return sent, nil
}

// sendSome delivers at least one row, waiting out temporary refusals.
func (s *rowSender) sendSome(ctx context.Context, rows []importer.Row) (int, error) {
	pauses := backoff.NewExponentialBackOff()
	pauses.InitialInterval, pauses.MaxInterval = 100*time.Millisecond, 2*time.Second
	start, announced := time.Now(), false
	return backoff.Retry(ctx, func() (int, error) {
		taken, err := s.post(ctx, rows)
		code, waited := refusalCode(err), time.Since(start)
		temporary := code == wire.BufferFull || code == wire.Busy || (code == wire.RedisUnavailable && waited < outagePatience)
		if !temporary {
			return taken, backoff.Permanent(err)
		}
		if !announced && waited > time.Second {
			announced = true
			s.warn("waiting for the server: " + err.Error())
		}
		return 0, err
	}, backoff.WithBackOff(pauses), backoff.WithMaxElapsedTime(s.patience))
}

// post halves a request that the buffer has no room for, since a small
// buffer would never take it whole, and grows the next one after a success.
func (s *rowSender) post(ctx context.Context, rows []importer.Row) (int, error) {
	for {
		rows = rows[:min(len(rows), s.limit)]
		options := url.Values{"sync": {"true"}}
		// The reader lets a placeholder through only if it is meant, and the server has to be told so.
		if slices.ContainsFunc(rows, func(row importer.Row) bool { return ident.IsPlaceholder(row.ID) }) {
			options.Set("exact", "true")
		}
		_, err := s.client.postMarks(ctx, options, s.group(rows)...)
		if err == nil {
			s.limit = min(s.limit+s.limit/4+1, importBatchRows)
			return len(rows), nil
		}
		if code := refusalCode(err); len(rows) == 1 || (code != wire.BufferFull && code != wire.TooLarge) {
			return 0, err
		}
		s.limit = len(rows) / 2
	}
}

// group joins the rows that go into the same buckets.
func (s *rowSender) group(rows []importer.Row) []marksRequest {
	type slot struct {
		event string
		at    time.Time
	}
	var groups []marksRequest
	indexes := map[slot]int{}
	var key slot
	for i, row := range rows {
		key.event = row.Event
		// Logs are mostly in order, and finding a slot is slow.
		if i == 0 || calendar.MinuteOf(row.At) != calendar.MinuteOf(rows[i-1].At) {
			key.at = s.namespace.Slot(row.At)
		}
		index, known := indexes[key]
		if !known {
			index, indexes[key] = len(groups), len(groups)
			groups = append(groups, marksRequest{Event: key.event, At: key.at.Format(time.RFC3339)})
		}
		groups[index].IDs = append(groups[index].IDs, row.ID)
	}
	return groups
}
