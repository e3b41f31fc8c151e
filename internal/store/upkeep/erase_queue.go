package upkeep

import (
	"context"
	"slices"
	"strconv"
	"sync"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/ident"
	"github.com/rollcall/rollcall/internal/progress"
)

// passUsers bounds a pass, since every query reads the list of users who are being erased.
const passUsers = 10_000

// Erase removes valid IDs from one event, or if that is "" from all events and from the
// dictionary. It also clears the bridge's keys unless bridge is nil. Callers at the same
// time share a pass. After an error it is safe to call again.
func (k *Keeper) Erase(ctx context.Context, event string, bridge Bridge, ids ...string) error {
	ids = byPage(ids)
	if err := k.checkRoom(ctx, event, ids); err != nil {
		return err
	}
	return k.erase(ctx, event, bridge, ids, func(string) {})
}

// erase takes the IDs as byPage returns them.
func (k *Keeper) erase(ctx context.Context, event string, bridge Bridge, ids []string, known func(id string)) error {
	count := progress.Counter(ctx, len(ids))
	for some := range slices.Chunk(ids, passUsers) {
		r := &eraseRequest{event: event, users: len(some), report: count}
		r.ids, r.lanes = idsByLane(some)
		if err := k.serve(ctx, r, bridge); err != nil {
			return err
		}
		for _, id := range some {
			if r.known[bitpage.LaneOf(id)][id] {
				known(id)
			}
		}
	}
	return nil
}

func idsByLane(ids []string) (byLane [bitpage.Lanes][]string, lanes bitpage.LaneSet) {
	for _, id := range ids {
		lane := bitpage.LaneOf(id)
		byLane[lane], lanes = append(byLane[lane], id), lanes|lane.Set()
	}
	return byLane, lanes
}

// byPage returns the distinct IDs, those of a page together, so that a long list searches each page in few passes.
func byPage(ids []string) []string {
	users := ident.UsersOf(ids...)
	ordered := make([]string, 0, users.Len())
	for id := range roaring.Values(&users.Small) {
		ordered = append(ordered, strconv.FormatUint(uint64(id), 10))
	}
	var byLane [bitpage.Lanes][]string
	for name := range users.Names {
		lane := bitpage.NameLane(name)
		byLane[lane] = append(byLane[lane], name)
	}
	return append(ordered, slices.Concat(byLane[:]...)...)
}

// eraseRequest is one caller's users for one pass.
type eraseRequest struct {
	event string
	ids   [bitpage.Lanes][]string
	lanes bitpage.LaneSet
	users int

	// The holder of the Keeper's turn uses these.
	served bool
	err    error
	known  [bitpage.Lanes]map[string]bool

	mu       sync.Mutex
	report   func(swept int) // nil once the caller has gone
	reported bitpage.LaneSet
}

func (r *eraseRequest) noteSwept(lane bitpage.Lane) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.report != nil && r.lanes&^r.reported&lane.Set() != 0 {
		r.reported |= lane.Set()
		r.report(len(r.ids[lane]))
	}
}

// eraseQueue is the requests whose callers are waiting.
type eraseQueue struct {
	mu      sync.Mutex
	waiting []*eraseRequest
}

func (q *eraseQueue) join(r *eraseRequest) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.waiting = append(q.waiting, r)
}

func (q *eraseQueue) leave(r *eraseRequest) {
	r.mu.Lock()
	r.report = nil
	r.mu.Unlock()
	q.mu.Lock()
	defer q.mu.Unlock()
	q.waiting = slices.DeleteFunc(q.waiting, func(other *eraseRequest) bool { return other == r })
}

// alongWith returns a request, and those that fit into its pass.
func (q *eraseQueue) alongWith(first *eraseRequest) []*eraseRequest {
	q.mu.Lock()
	defer q.mu.Unlock()
	shared, users := []*eraseRequest{first}, first.users
	for _, r := range q.waiting {
		if r != first && !r.served && r.event == first.event && users+r.users <= passUsers {
			shared, users = append(shared, r), users+r.users
		}
	}
	return shared
}

// serve waits for the turn, and runs a pass unless an earlier holder's has taken the request along.
func (k *Keeper) serve(ctx context.Context, r *eraseRequest, bridge Bridge) error {
	k.erases.join(r)
	defer k.erases.leave(r)
	if err := k.Redis.Acquire(ctx, k.eraseTurn, 1); err != nil {
		return err
	}
	defer k.eraseTurn.Release(1)
	if r.served {
		return r.err
	}
	shared := k.erases.alongWith(r)
	p := &pass{Keeper: k, event: r.event, bridge: bridge, swept: func(lane bitpage.Lane) {
		for _, other := range shared {
			other.noteSwept(lane)
		}
	}}
	for _, other := range shared {
		for lane, ids := range other.ids {
			p.ids[lane] = append(p.ids[lane], ids...)
		}
	}
	errs := p.run(ctx)
	for _, other := range shared {
		// One caller who gives up fails no other: they run a pass of their own.
		other.err, other.known = errs.worst(other.lanes), p.known
		other.served = other.err == nil || ctx.Err() == nil
	}
	return r.err
}
