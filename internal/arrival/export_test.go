package arrival

import "context"

// Callers returns how many calls of Take have opened their group and not yet returned.
func (g *Groups) Callers() (callers int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, f := range g.finders {
		callers += f.callers
	}
	return callers
}

// Recorded returns how many users the start of a group's record has.
func (g *Groups) Recorded(ctx context.Context, group string) (users int, err error) {
	batches, _, err := g.readBatches(ctx, group, 0)
	for _, b := range batches {
		users += len(b.users)
	}
	return users, err
}
