package admin

import (
	"context"
	"slices"
	"strconv"
	"sync"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/ident"
	"github.com/rollcall/rollcall/internal/store"
)

// A pass costs about as much for thousands of users as for one. So the callers of one process wait in a queue,
// and whoever gets the lock runs one pass for all of them.

// usersPerPass bounds a pass, since every query reads the list of users who are being erased.
const usersPerPass = 10_000

// eraseInPasses takes the IDs as distinctByPage returns them. It calls onFound with each that a sweep has found.
func (a *Admin) eraseInPasses(
	ctx context.Context, event string, bridge Bridge, ids []string, onFound func(id string),
) error {
	addProgress := store.CountProgress(ctx, len(ids))
	for some := range slices.Chunk(ids, usersPerPass) {
		request := newEraseRequest(event, some, addProgress)
		if err := a.awaitPass(ctx, request, bridge); err != nil {
			return err
		}
		for _, id := range some {
			if request.known[bitpage.LaneOf(id)][id] {
				onFound(id)
			}
		}
	}
	return nil
}

// distinctByPage returns each ID once, with those of a page together, so that a long list sweeps each page in few passes.
func distinctByPage(ids []string) []string {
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

// awaitPass waits for the lock, and runs a pass unless that of an earlier caller has taken the request along.
func (a *Admin) awaitPass(ctx context.Context, request *eraseRequest, bridge Bridge) error {
	a.erases.join(request)
	defer a.erases.leave(request)
	if err := a.store.Redis.Acquire(ctx, a.eraseLock, 1); err != nil {
		return err
	}
	defer a.eraseLock.Release(1)
	if request.isServed {
		return request.err
	}

	shared := a.erases.sharingPassWith(request)
	pass := &erasePass{admin: a, event: request.event, bridge: bridge}
	pass.onSwept = func(lane bitpage.Lane) {
		for _, r := range shared {
			r.noteSwept(lane)
		}
	}
	for _, r := range shared {
		for lane, ids := range r.ids {
			pass.ids[lane] = append(pass.ids[lane], ids...)
		}
	}
	errs := pass.run(ctx)
	for _, r := range shared {
		r.err = errs.worst(r.lanes)
		r.known = pass.known
		// If this caller has given up, the others do not fail with it: they run a pass of their own.
		r.isServed = r.err == nil || ctx.Err() == nil
	}
	return request.err
}

// eraseRequest is one caller's users for one pass.
type eraseRequest struct {
	event string
	ids   [bitpage.Lanes][]string
	lanes bitpage.LaneSet
	users int

	// Admin.eraseLock guards these.
	isServed bool
	err      error
	known    [bitpage.Lanes]map[string]bool

	mu          sync.Mutex      // guards the fields below
	addProgress func(users int) // nil once the caller has gone
	unswept     bitpage.LaneSet
}

func newEraseRequest(event string, ids []string, addProgress func(users int)) *eraseRequest {
	r := &eraseRequest{event: event, users: len(ids), addProgress: addProgress}
	for _, id := range ids {
		lane := bitpage.LaneOf(id)
		r.ids[lane] = append(r.ids[lane], id)
		r.lanes |= lane.Set()
	}
	r.unswept = r.lanes
	return r
}

// noteSwept reports the request's users in a lane as done. A lane that is swept again counts once.
func (r *eraseRequest) noteSwept(lane bitpage.Lane) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.addProgress != nil && r.unswept&lane.Set() != 0 {
		r.unswept &^= lane.Set()
		r.addProgress(len(r.ids[lane]))
	}
}

func (r *eraseRequest) stopReporting() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.addProgress = nil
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
	r.stopReporting()
	q.mu.Lock()
	defer q.mu.Unlock()
	q.waiting = slices.DeleteFunc(q.waiting, func(other *eraseRequest) bool { return other == r })
}

// sharingPassWith returns a request, and the waiting ones that fit into its pass. The caller has Admin.eraseLock.
func (q *eraseQueue) sharingPassWith(first *eraseRequest) []*eraseRequest {
	q.mu.Lock()
	defer q.mu.Unlock()
	shared := []*eraseRequest{first}
	users := first.users
	for _, r := range q.waiting {
		if r != first && !r.isServed && r.event == first.event && users+r.users <= usersPerPass {
			shared = append(shared, r)
			users += r.users
		}
	}
	return shared
}
