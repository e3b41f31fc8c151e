package releasetest_test

import (
	"cmp"
	"context"
	"slices"
	"testing"
	"time"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
	"github.com/rollcall/rollcall/internal/testkit/releasetest"
	"github.com/rollcall/rollcall/internal/testkit/rig"
)

// The release knows nothing of summaries. It fills the namespace, and then changes days that have them.
func TestSummariesFollowWhatTheReleaseDoes(t *testing.T) {
	t.Parallel()
	server := redistest.Real(t)
	release := releasedActor{releasetest.Serve(t, "--redis", server.URL(), "--zone", zoneName, "--keep-days", "20d", "--keep-hours", "48h")}
	ns := rig.New(t, server, rig.Config{Now: time.Now(), Zone: zone})
	ns.FillMonths(func(_ context.Context, batch ...aggregator.Marks) error {
		mark(t, release.Sidecar, batch)
		return nil
	})
	ns.Fold()
	ns.SummarizeInTurn()
	regular, name := rig.Regulars[0], rig.NamedRegulars[0]
	asked := []string{"60", regular, name}

	// Each change is answered rightly at once, and is in the summaries after one turn of the background task.
	after := func(change string, event, id string, wantSummarized bool) {
		t.Helper()
		cold := ns.Start()
		defer cold.Kill()
		ns.WantMonths(asked, cold, ns.Reader())
		ns.Fold()
		ns.SummarizeInTurn()
		if isSummarized := slices.Contains(ns.Summarized(event), id); isSummarized != wantSummarized {
			t.Fatalf("after %s, a summary has %s: %t", change, id, isSummarized)
		}
	}
	after("the history", "active", regular, true)

	late := aggregator.Marks{Event: "active", At: ns.Now().Add(-ns.SummarizedDay()), IDs: []string{"60"}}
	testkit.Must(t, release.markSync(late))
	ns.Model.Add(late.Event, late.At, late.IDs...)
	after("a back-fill", "active", "60", true)

	testkit.Must(t, cmp.Or(release.forget("", regular), release.forget("", name)))
	ns.Model.Erase("", regular, name)
	after("an erase", "*", regular, false)
	server.WantInvariants(redistest.NamedUsers)

	testkit.Must(t, release.drop("course:1"))
	ns.Model.Drop("course:1")
	after("a drop", "course:1", rig.Regulars[1], false)

	testkit.Must(t, release.setKeep(aggregator.Keep{Hours: 2 * day, Days: 5 * day}))
	after("a shorter retention", "*", rig.Regulars[1], false)
}
