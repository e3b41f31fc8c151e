package live

import (
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/rollcall/rollcall/internal/ident"
	"github.com/rollcall/rollcall/internal/query"
)

// feed passes a view's changes to the queues of its streams. The zero value has none.
// The view's lock guards all of it but snapshots.
type feed struct {
	// notices counts those so far, which lets a stream tell which of them its snapshot includes.
	notices uint64
	// failing and warnings are what the streams were last told.
	failing  bool
	warnings []query.Warning

	// whole has the queues that get every change, and filters those that get only the changes of some users.
	whole   map[*noticeQueue]struct{}
	filters map[*idFilter]struct{}
	// byID finds the filters of a user, so that a change costs nothing for the streams that it does not concern.
	byID map[string]*followedUser

	snapshots snapshotSource
}

// eventChange is who has joined and left one event of a view by event, or else the whole view.
type eventChange struct {
	event        string // "" for the whole view
	joined, left query.IDs
	count        int // of the users afterwards
}

// notice is what a view tells its streams after a poll. All the streams without a filter share one.
type notice struct {
	number uint64
	users  int // who have joined or left
	status *viewStatus
	// err is set, and no change, if the poll has failed.
	err error

	// The first stream that needs the changes encodes them, so that no poll waits for that.
	encoding sync.Once
	raw      []eventChange
	encoded  []encodedChange
}

type encodedChange struct {
	event        string
	joined, left IDList
	count        int
}

func (n *notice) changes() []encodedChange {
	n.encoding.Do(func() {
		n.encoded = make([]encodedChange, len(n.raw))
		for i, change := range n.raw {
			n.encoded[i] = encodedChange{change.event, listOf(change.joined), listOf(change.left), change.count}
		}
		n.raw = nil
	})
	return n.encoded
}

// publish tells the streams of a good poll. It keeps the changes, and may reorder their users.
func (f *feed) publish(changes []eventChange, status *viewStatus) {
	f.notices++
	concernsAll := f.failing || !slices.Equal(f.warnings, status.coverage.Warnings)
	f.failing = false
	f.warnings = status.coverage.Warnings

	// The filters come first, since a stream that has the whole notice sorts its users.
	if len(f.filters) > 0 {
		f.publishFiltered(changes, status, concernsAll)
	}
	if len(f.whole) == 0 {
		return
	}
	n := &notice{number: f.notices, status: status, raw: changes}
	for _, change := range changes {
		n.users += change.joined.Len() + change.left.Len()
	}
	var d delivery
	for queue := range f.whole {
		d.add(queue, n)
	}
	d.finish()
}

// fail tells the streams that a poll has failed.
func (f *feed) fail(err error) {
	f.notices++
	f.failing = true
	n := &notice{number: f.notices, err: err}
	var d delivery
	f.eachQueue(func(queue *noticeQueue) { d.add(queue, n) })
	d.finish()
}

// end ends the streams with the error.
func (f *feed) end(err error) {
	f.eachQueue(func(queue *noticeQueue) { queue.end(err) })
}

func (f *feed) eachQueue(visit func(*noticeQueue)) {
	for queue := range f.whole {
		visit(queue)
	}
	for filter := range f.filters {
		visit(filter.queue)
	}
}

// addWhole has every change from now on put into the queue.
func (f *feed) addWhole(queue *noticeQueue) {
	if f.whole == nil {
		f.whole = map[*noticeQueue]struct{}{}
	}
	f.whole[queue] = struct{}{}
}

// idFilter is a stream that follows only some users. Both fields are nil when it has been removed.
type idFilter struct {
	queue *noticeQueue
	users []*followedUser
}

// followedUser is a user and their filters. Those that are removed stay in the
// list until they are half of it, so that removing one needs no search.
type followedUser struct {
	id      string
	filters []*idFilter
	removed int
}

// addFilter has the changes of some distinct users put into the queue from now on.
func (f *feed) addFilter(queue *noticeQueue, ids []string) *idFilter {
	if f.filters == nil {
		f.filters = map[*idFilter]struct{}{}
		f.byID = map[string]*followedUser{}
	}
	added := &idFilter{queue: queue, users: make([]*followedUser, len(ids))}
	f.filters[added] = struct{}{}
	for i, id := range ids {
		user := f.byID[id]
		if user == nil {
			user = &followedUser{id: strings.Clone(id)} // the ID may be a part of a long text
			f.byID[user.id] = user
		}
		user.filters = append(user.filters, added)
		added.users[i] = user
	}
	return added
}

func (f *feed) removeFilter(removed *idFilter) {
	delete(f.filters, removed)
	users := removed.users
	*removed = idFilter{}
	if len(f.filters) == 0 {
		f.filters, f.byID = nil, nil
		return
	}
	for _, user := range users {
		user.removed++
		if user.removed == len(user.filters) {
			delete(f.byID, user.id)
		} else if 2*user.removed >= len(user.filters) {
			user.filters = slices.Clone(slices.DeleteFunc(user.filters, (*idFilter).isRemoved))
			user.removed = 0
		}
	}
}

func (f *idFilter) isRemoved() bool { return f.queue == nil }

// publishFiltered gives each filter that the changes concern a notice of its own. Such a notice has no counts.
func (f *feed) publishFiltered(changes []eventChange, status *viewStatus, concernsAll bool) {
	notices := map[*idFilter]*notice{}
	noticeFor := func(to *idFilter) *notice {
		if notices[to] == nil {
			notices[to] = &notice{number: f.notices, status: status}
		}
		return notices[to]
	}
	for _, change := range changes {
		// changeFor counts one more user, and returns the filter's change of this event.
		changeFor := func(to *idFilter) *eventChange {
			n := noticeFor(to)
			n.users++
			if len(n.raw) == 0 || n.raw[len(n.raw)-1].event != change.event {
				n.raw = append(n.raw, eventChange{event: change.event})
			}
			return &n.raw[len(n.raw)-1]
		}
		f.eachFollower(change.joined, func(to *idFilter, id string) { addID(&changeFor(to).joined, id) })
		f.eachFollower(change.left, func(to *idFilter, id string) { addID(&changeFor(to).left, id) })
	}
	if concernsAll {
		for to := range f.filters {
			noticeFor(to)
		}
	}
	var d delivery
	for to, n := range notices {
		d.add(to.queue, n)
	}
	d.finish()
}

func (f *feed) eachFollower(ids query.IDs, visit func(to *idFilter, id string)) {
	visitAll := func(user *followedUser) {
		if user == nil {
			return
		}
		for _, to := range user.filters {
			if !to.isRemoved() {
				visit(to, user.id)
			}
		}
	}
	var buffer [10]byte
	for _, small := range ids.Small {
		digits := strconv.AppendUint(buffer[:0], uint64(small), 10)
		visitAll(f.byID[string(digits)])
	}
	for _, name := range ids.Names {
		visitAll(f.byID[name])
	}
}

func addID(ids *query.IDs, id string) {
	if small, isSmall := ident.Small(id); isSmall {
		ids.Small = append(ids.Small, small)
	} else {
		ids.Names = append(ids.Names, id)
	}
}
