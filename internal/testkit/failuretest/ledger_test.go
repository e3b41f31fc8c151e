package failuretest

import (
	"maps"
	"slices"
	"sync"

	"github.com/rollcall/rollcall/aggregator"
)

// ledger is the exact record of what was accepted. It is safe for concurrent use.
type ledger struct {
	mu       sync.Mutex
	accepted map[account][]string
}

type account struct {
	process *process
	event   string
}

func (l *ledger) mark(p *process, event string, ids []string) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.accepted[account{p, event}] = append(l.accepted[account{p, event}], ids...)
	return p.MarkBatch(aggregator.Marks{Event: event, IDs: ids})
}

func (l *ledger) of(p *process, event string) []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clip(l.accepted[account{p, event}])
}

func (l *ledger) all(event string) []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	distinct := map[string]bool{}
	for account, ids := range l.accepted {
		if account.event == event {
			for _, id := range ids {
				distinct[id] = true
			}
		}
	}
	return slices.Collect(maps.Keys(distinct))
}
