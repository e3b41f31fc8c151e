package flush

import (
	"errors"
	"testing"
	"time"

	"github.com/rollcall/rollcall/internal/buffer"
)

// outages are the ways in which a process's marks can be held up. Each is turned on and off.
var outages = map[string]func(m *memoryStore, on bool){
	"down": func(m *memoryStore, on bool) { m.down = on },
	"hung": func(m *memoryStore, on bool) { m.hung = on },
	"full": func(m *memoryStore, on bool) {
		m.refusal = nil
		if on {
			m.refusal = errors.New("OOM command not allowed")
		}
	},
}

func TestAMarkMadeAnIntervalAfterAnEraseOutlivesAnOutage(t *testing.T) {
	for name, outage := range outages {
		// The erase comes at any point of the flusher's polls, flushes and retries.
		for wait := 10 * time.Millisecond; wait < 9*time.Second; wait += 370 * time.Millisecond {
			t.Run(name+" "+wait.String(), func(t *testing.T) {
				run(t, time.Second, 1<<20, func(_ *testing.T, r *rig) {
					const delivered, pending, unseen, deliveredOnly, pendingOnly, bystander = 1, 2, 3, 4, 5, 6
					r.mustMark(delivered)
					r.mustMark(deliveredOnly)
					r.pass(2 * time.Second)
					r.store.set(func() { outage(r.store, true) })
					r.mustMark(pending)
					r.mustMark(bystander)
					r.pass(wait)
					r.mustMark(pendingOnly)
					for _, id := range []string{"1", "2", "3", "4", "5"} {
						r.erase(id)
					}
					r.pass(time.Second)
					r.mustMark(delivered)
					r.mustMark(pending)
					r.mustMark(unseen)
					r.pass(15 * time.Second)
					r.store.set(func() { outage(r.store, false) })
					r.pass(15 * time.Second)
					r.wantStored(0, delivered, pending, unseen, bystander)
				})
			})
		}
	}
}

func TestRepeatsInAnOutageCostMemoryByTheMinute(t *testing.T) {
	for name, outage := range outages {
		t.Run(name, func(t *testing.T) {
			run(t, time.Second, 1<<20, func(t *testing.T, r *rig) {
				const users = 2000
				r.pass(time.Second)
				r.store.set(func() { outage(r.store, true) })
				var first int64
				for range 4 * 55 {
					for id := range uint32(users) {
						r.mustMark(id)
					}
					load := buffer.Weigh(r.buffer.Held())
					if first == 0 {
						first = load.Bytes
					}
					// One copy is merged, one may be in a write that hangs, and one waits to be merged.
					if load.Marks > 3*users || load.Bytes > 4*first {
						t.Fatalf("the buffer holds %+v, and began with %d bytes", load, first)
					}
					r.pass(250 * time.Millisecond)
				}
				r.store.set(func() { outage(r.store, false) })
			})
		})
	}
}
