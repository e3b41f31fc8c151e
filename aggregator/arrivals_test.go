package aggregator_test

import (
	"context"
	"errors"
	"sync"
	"testing"
	"time"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
	"github.com/rollcall/rollcall/internal/testkit/rig"
)

func TestArrivalsFailsAtOnceForAMistake(t *testing.T) {
	p, _ := rig.Embedded(t)
	testkit.Get(p.TakeArrivals(t.Context(), "curves", aggregator.ArrivalOptions{}))(t)
	handle := func(context.Context, aggregator.Arrival) error { return nil }
	for mention, err := range map[string]error{
		"nil":            p.Arrivals(t.Context(), "curves", 0, nil),
		"cannot name":    p.Arrivals(t.Context(), "", 0, handle),
		"whole minutes":  p.Arrivals(t.Context(), "new", time.Second, handle),
		"--keep-minutes": p.Arrivals(t.Context(), "new", 2*time.Hour, handle),
		"gap 30m":        p.Arrivals(t.Context(), "curves", time.Minute, handle),
		`event "active"`: p.In("review").Arrivals(t.Context(), "curves", 0, handle),
	} {
		testkit.WantError(t, err, aggregator.ErrBadRequest, mention)
	}
}

func TestCloseAcknowledgesTheArrivalInHandAndGivesTheOthersBack(t *testing.T) {
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		closing, other := rig.Start(t, s.Client()), rig.Start(t, s.Client())
		testkit.Get(other.TakeArrivals(t.Context(), "curves", aggregator.ArrivalOptions{Event: "course:*"}))(t)
		other.Deliver("course:1", "1", "2", "3", "4", "5")

		inHand := make(chan struct{})
		result := make(chan error, 1)
		go func() {
			result <- closing.In("course:*").Arrivals(t.Context(), "curves", 0, func(ctx context.Context, a aggregator.Arrival) error {
				if a.ID == "3" {
					close(inHand)
					<-ctx.Done()
				}
				return nil
			})
		}()
		<-inHand
		testkit.Must(t, closing.Close(t.Context()))
		testkit.WantError(t, <-result, aggregator.ErrClosed)

		var left []string
		for _, a := range testkit.Get(other.TakeArrivals(t.Context(), "curves", aggregator.ArrivalOptions{}))(t) {
			left = append(left, a.ID)
		}
		testkit.Must(t, testkit.SameUsers(left, []string{"4", "5"}))
		if groups := testkit.Get(other.ArrivalGroups(t.Context()))(t); groups[0].Unacknowledged != 2 {
			t.Errorf("groups = %+v, want only those two unacknowledged", groups)
		}
	})
}

func TestAHandlerThatOutlastsTheLeaseKeepsItsArrival(t *testing.T) {
	t.Parallel()
	const lease = 2 * time.Second
	p := rig.Start(t, redistest.Real(t).Client(), aggregator.WithFlushInterval(100*time.Millisecond))
	testkit.Get(p.TakeArrivals(t.Context(), "curves", aggregator.ArrivalOptions{Lease: lease}))(t)
	p.Deliver(aggregator.DefaultEvent, "42")

	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	var consumers sync.WaitGroup
	calls := make(chan string, 10)
	for range 2 {
		consumers.Go(func() {
			err := p.Arrivals(ctx, "curves", 0, func(_ context.Context, a aggregator.Arrival) error {
				calls <- a.ID
				time.Sleep(lease + lease/4) // Redis's leases go by real time
				stop()
				return nil
			})
			if err != nil {
				t.Error(err)
			}
		})
	}
	consumers.Wait()
	if groups := testkit.Get(p.ArrivalGroups(t.Context()))(t); len(calls) != 1 || groups[0].Unacknowledged != 0 {
		t.Errorf("%d calls and the groups %+v, want one call that is acknowledged", len(calls), groups)
	}
}

func TestAConsumerGoesOnAfterRedisHasRestarted(t *testing.T) {
	t.Parallel()
	server := redistest.Real(t, "--appendonly", "yes")
	p := rig.Start(t, server.Client(), aggregator.WithFlushInterval(100*time.Millisecond))
	testkit.Get(p.TakeArrivals(t.Context(), "curves", aggregator.ArrivalOptions{}))(t)
	server.Stop()

	ctx, stop := context.WithTimeout(t.Context(), time.Minute)
	defer stop()
	var got string
	result := make(chan error, 1)
	go func() {
		result <- p.Arrivals(ctx, "curves", 0, func(_ context.Context, a aggregator.Arrival) error {
			got = a.ID
			stop()
			return nil
		})
	}()
	p.MarkAll(aggregator.DefaultEvent, "ann")
	redistest.Eventually(t, time.Minute, func() error {
		if len(p.Logged("arrivals cannot be taken")) == 0 {
			return errors.New("the outage is not logged")
		}
		return nil
	})
	server.Start()
	if err := <-result; err != nil || got != "ann" {
		t.Errorf("the consumer got %q, %v; want ann", got, err)
	}
}
