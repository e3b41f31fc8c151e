package store_test

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/rollcall/rollcall/internal/config"
	"github.com/rollcall/rollcall/internal/store"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
)

func TestTheJournalsAgeIsNeverTooHighAndExactWhileFoldingIsStuck(t *testing.T) {
	clock, random := config.NewManualClock(time.Unix(1e9, 0)), rand.New(rand.NewPCG(1, 2))
	s := store.New(redistest.Mini(t).Client(), store.Config{Prefix: "p", Now: clock.Now})
	var appended []time.Time // of records of one byte each
	folded, exact := 0, true
	for i := range 5000 {
		clock.Advance(time.Second)
		switch n := random.IntN(200); {
		case n == 0:
			folded, exact = len(appended), true
		case n == 1:
			folded, exact = folded+random.IntN(len(appended)-folded+1), false
		case n == 2: // a failover
			appended = appended[:folded+random.IntN(len(appended)-folded+1)]
		case n < 150:
			appended = append(appended, clock.Now())
		}
		var want time.Duration
		if folded < len(appended) {
			want = clock.Now().Sub(appended[folded])
		}
		if age := s.NoteJournal(0, int64(len(appended)), int64(folded)); age > want || (exact && age != want) {
			t.Fatalf("look %d: the age is %v, want %v", i, age, want)
		}
	}
}
