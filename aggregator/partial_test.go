package aggregator_test

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/testkit/rig"
)

func TestAPartialBatchTakesEveryMarkThatItCan(t *testing.T) {
	t.Parallel()
	agg, ns := rig.Embedded(t)
	var refusals aggregator.Refusals
	refusals.Add(1, 1, aggregator.ErrBadRequest)
	err := agg.MarkPartialSync(t.Context(), &refusals,
		aggregator.Marks{IDs: []string{"1", "2", "", "null", "ada"}},
		aggregator.Marks{Event: "no*", IDs: []string{"3"}},
		aggregator.Marks{At: ns.Now().Add(time.Hour), IDs: []string{"4"}},
		aggregator.Marks{IDs: []string{"5"}},
	)
	if err != nil {
		t.Fatal(err)
	}

	reasons := []error{
		nil, aggregator.ErrBadRequest, aggregator.ErrBadID, aggregator.ErrBadID, nil,
		aggregator.ErrBadRequest, aggregator.ErrInFuture, nil,
	}
	for position, want := range reasons {
		if got := refusals.Reason(position); !errors.Is(got, want) {
			t.Errorf("the reason at %d is %v, want %v", position, got, want)
		}
	}
	if got, want := agg.Stats().Refused, (aggregator.Refused{BadID: 2, BadRequest: 2, InFuture: 1}); got != want {
		t.Errorf("refused = %+v, want %+v", got, want)
	}

	if err := agg.MarkPartial(nil, aggregator.Marks{IDs: []string{"", "6"}}); err != nil {
		t.Fatal(err)
	}
	listing, err := agg.List(t.Context(), aggregator.Window{}, aggregator.Paging{})
	if want := []string{"1", "5", "6", "ada"}; err != nil || !slices.Equal(listing.IDs, want) {
		t.Errorf("active users = %q, %v, want %q", listing.IDs, err, want)
	}
}
