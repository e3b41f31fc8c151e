package aggregator

import (
	"cmp"
	"context"
	"time"

	"github.com/rollcall/rollcall/internal/arrival"
	"github.com/rollcall/rollcall/internal/fault"
)

const defaultArrivalLimit = 1000

// Arrival is a user's mark in a minute, after none in the gap before it.
// An arrival can be delivered again, and then has the same ID and At.
type Arrival struct {
	// ID is the user.
	ID string `json:"id"`
	// At is the start of the minute.
	At time.Time `json:"at"`
	// Token acknowledges an arrival from [Aggregator.TakeArrivals].
	Token string `json:"token"`
}

func arrivalOf(taken arrival.Arrival) Arrival {
	return Arrival{ID: taken.ID, At: taken.At, Token: taken.Token}
}

// Arrivals calls handle for the users who come back to the event after being away for the gap.
// The first call with a group's name creates the group and fixes its event and gap. Arrivals
// count from then, and wait in Redis while nobody consumes them. A gap of 0 means the group's,
// or 30 minutes for a new one.
//
// Each call is one consumer, which handles one arrival at a time. Each arrival goes to one of
// the group's consumers, in any process. It is acknowledged if handle returns nil, however long
// that takes. After an error or a panic, which are logged, or if the process dies, it comes again
// once its lease of a minute is over. So make the work safe to repeat.
//
// Arrivals waits out outages of Redis. When ctx ends, it lets handle return, acknowledges what
// is done, gives the rest back and returns nil. [Aggregator.Close] ends it likewise, with ErrClosed.
// It fails at once for a bad name or gap, for settings that differ from the group's, past the
// limit of groups, or if the Redis user lacks a permission.
func (e *Event) Arrivals(
	ctx context.Context, group string, gap time.Duration, handle func(context.Context, Arrival) error,
) error {
	if err := e.checkUnfiltered(); err != nil {
		return err
	}
	if handle == nil {
		return fault.New(ErrBadRequest, "the handler of arrivals is nil: pass a function")
	}
	settings := arrival.Settings{Event: e.name, Gap: gap}
	return e.agg.consumers.Run(ctx, group, settings, func(ctx context.Context, taken arrival.Arrival) error {
		return handle(ctx, arrivalOf(taken))
	})
}

// Arrivals is [Event.Arrivals] for the default event.
func (a *Aggregator) Arrivals(
	ctx context.Context, group string, gap time.Duration, handle func(context.Context, Arrival) error,
) error {
	return a.active.Arrivals(ctx, group, gap, handle)
}

// ArrivalOptions are those of [Aggregator.TakeArrivals]. Each may be left out.
type ArrivalOptions struct {
	// Event, Gap and Lease are fixed when the group is created, by default to the
	// default event, 30 minutes and one minute. Later they must agree with the group's.
	Event      string
	Gap, Lease time.Duration
	// Ack has the tokens of arrivals that are done. They are acknowledged first.
	Ack []string
	// Limit is the most arrivals to take: 1,000 by default, and up to 10,000.
	Limit int
	// Wait is how long to wait if there are none.
	Wait time.Duration
}

// TakeArrivals returns a group's next arrivals, and creates the group if need be. Those that are
// not acknowledged within the lease come again. It is for a consumer that needs them in batches.
// [Event.Arrivals] is simpler, and looks after the leases itself.
func (a *Aggregator) TakeArrivals(ctx context.Context, group string, options ArrivalOptions) ([]Arrival, error) {
	settings := arrival.Settings{Event: options.Event, Gap: options.Gap, Lease: options.Lease}
	taken, err := a.arrivals.Take(ctx, group, settings, options.Ack, cmp.Or(options.Limit, defaultArrivalLimit), options.Wait)
	if err != nil {
		return nil, err
	}
	arrivals := make([]Arrival, len(taken))
	for i := range taken {
		arrivals[i] = arrivalOf(taken[i])
	}
	return arrivals, nil
}

// AckArrivals acknowledges arrivals from [Aggregator.TakeArrivals] without taking more. It is safe to repeat.
func (a *Aggregator) AckArrivals(ctx context.Context, group string, tokens []string) error {
	return a.arrivals.Ack(ctx, group, tokens)
}

// DeleteArrivalGroup removes a group and the arrivals that wait in it. An unknown group is no error.
// Stop its consumers first, or they create it anew.
func (a *Aggregator) DeleteArrivalGroup(ctx context.Context, group string) error {
	return a.arrivals.Delete(ctx, group)
}

// ArrivalGroup is the settings and the backlog of a group.
type ArrivalGroup struct {
	Name, Event string
	Gap, Lease  time.Duration
	// Waiting arrivals have been found, and no consumer has taken them. Unacknowledged ones have been taken.
	Waiting, Unacknowledged int
	// Position is the minute up to which arrivals have been found, or the zero time while the group is being
	// created. Consumers do the finding, so while a group has none it stands still, and Waiting does not grow.
	Position time.Time
}

// ArrivalGroups returns the groups of the namespace, sorted by name.
func (a *Aggregator) ArrivalGroups(ctx context.Context) ([]ArrivalGroup, error) {
	listed, err := a.arrivals.List(ctx)
	if err != nil {
		return nil, err
	}
	groups := make([]ArrivalGroup, len(listed))
	for i, group := range listed {
		groups[i] = ArrivalGroup{
			Name:           group.Name,
			Event:          group.Event,
			Gap:            group.Gap,
			Lease:          group.Lease,
			Waiting:        group.Waiting,
			Unacknowledged: group.Unacknowledged,
			Position:       group.Position,
		}
	}
	return groups, nil
}
