package read_test

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/store"
	"github.com/rollcall/rollcall/internal/store/read"
	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
	"github.com/rollcall/rollcall/internal/testkit/rig"
)

// This test is not parallel, since the turns are the whole process's.
func TestALongReadHasATurnForItsVisitsButNotWhileItWaitsForRedis(t *testing.T) {
	server := redistest.Mini(t)
	writer, reader := rig.NewActor(t, server), rig.NewActor(t, server)
	// The first script brings the two small pages, and a GET the last.
	var sources []store.Source
	for i := range 4 {
		at := rig.Noon.Add(time.Duration(i-10) * time.Minute)
		entry := crowd(at)
		if i < 2 {
			entry = rig.Marks("active", at, rig.Crowd(1)...)
		}
		rig.Write(t, writer.Store, entry)
		sources = append(sources, minutes("active", at, 1))
	}
	redistest.Intercept(reader.Client).Set(func(_ []redis.Cmder, send func() error) error {
		if read.TurnsTaken() > 0 {
			t.Error("the read keeps its turn during a round trip")
		}
		return send()
	})

	redistest.UnderFakeTime(t, reader.Client).Run(func(t *testing.T) {
		query, err := reader.Reader.Begin(t.Context(), bitpage.AllLanes, "active")
		testkit.Must(t, err)
		var taken []int
		enough := errors.New("enough")
		err = query.Read(t.Context(), read.Plan{
			Sources: sources, Pages: []bitpage.Page{{}},
			Visit: func(_ bitpage.Page, source int, _ bitpage.Parts) error {
				taken = append(taken, read.TurnsTaken())
				time.Sleep(5 * time.Millisecond) // which stands for work
				if source == len(sources)-1 {
					return enough
				}
				return nil
			},
		})
		taken = append(taken, read.TurnsTaken())
		if want := []int{0, 1, 1, 1, 0}; !errors.Is(err, enough) || !slices.Equal(taken, want) {
			t.Errorf("the turns taken at each visit and afterwards were %v, want %v; the read ended with %v", taken, want, err)
		}
	})
}
