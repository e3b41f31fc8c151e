package httpapi

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/rollcall/rollcall/internal/api"
)

func isBusy(err error) bool {
	refusal, refused := errors.AsType[*api.Error](err)
	return refused && refusal.Code == api.Busy
}

func TestWaitingAskersOfOneQuestionNeedOneSlot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := newCountGate()
		question := func(i int) countQuestion { return countQuestion{maxAge: time.Duration(i)} }
		for i := range maxHeavyQueries {
			if err := g.enter(t.Context(), question(i)); err != nil {
				t.Fatal(err)
			}
		}
		const latecomers = 64
		var askers sync.WaitGroup
		for range latecomers {
			askers.Go(func() {
				if err := g.enter(t.Context(), question(-1)); err != nil {
					t.Error(err)
				}
			})
		}
		synctest.Wait()
		g.leave(question(0))
		askers.Wait()
		if err := g.enter(t.Context(), question(0)); !isBusy(err) {
			t.Errorf("one question too many got %v, want busy", err)
		}

		for range latecomers {
			g.leave(question(-1))
		}
		for i := 1; i < maxHeavyQueries; i++ {
			g.leave(question(i))
		}
		if len(g.askers) != 0 || !g.gate.slots.TryAcquire(maxHeavyQueries) {
			t.Errorf("slots are still held after all have left: %v", g.askers)
		}
	})
}

func TestLargeBodiesShareABudget(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := handlers{largeBodies: semaphore.NewWeighted(largeBodiesBytes)}
		read := func(size int, declared int64) (*body, error) {
			request := httptest.NewRequest(http.MethodPost, "/", strings.NewReader(strings.Repeat(" ", size)))
			request.ContentLength = declared
			return a.readBody(request)
		}
		if _, err := read(maxBodyBytes+1, -1); err == nil || isBusy(err) {
			t.Fatalf("a body over the limit got %v, want too large", err)
		}
		var held *body
		for range largeBodiesBytes / maxBodyBytes {
			var err error
			held, err = read(smallBodyBytes+1, -1)
			if err != nil {
				t.Fatal(err)
			}
		}
		if _, err := read(1<<20, 1<<20); !isBusy(err) {
			t.Errorf("a body over the budget got %v, want busy", err)
		}
		if _, err := read(smallBodyBytes, -1); err != nil {
			t.Errorf("a small body got %v, want it let through", err)
		}
		time.AfterFunc(largeBodyPatience/2, held.release)
		if b, err := read(1<<20, 1<<20); err != nil || len(b.text) != 1<<20 {
			t.Errorf("a body that waited for room got %v, want it read whole", err)
		}
	})
}
