package connection

import (
	"context"
	_ "embed"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/rollcall/rollcall/internal/redisrun"
	"github.com/rollcall/rollcall/internal/store"
)

// How an erase or a drop reaches connections
//
// It comes here once it is in the erase log and has been announced, and takes these steps:
//
//  1. It changes a field of the state, so that no process joins anybody before it has read that log. A process
//     that has read it ends its own connections (process_erase.go), and so never sends them again.
//  2. It takes the users out of every holder (erase_holders.go).
//  3. It deletes the entries of the stream that name them, those of step 2 included (erase_stream.go).
//  4. It notes that these members of the erase log are done, and waits for a replica.
//
// An erase that never gets here is known only by the digests in the log. Any process that hears of one takes
// the same steps for it (erase_unfinished.go). erase_marks.go keeps sessions from marking erased users.

var (
	//go:embed lua/erase_state.lua
	eraseStateLua string
	//go:embed lua/erase_done.lua
	eraseDoneLua string

	eraseStateScript = redisrun.NewScript(eraseStateLua)
	eraseDoneScript  = redisrun.NewScript(eraseDoneLua)
)

const (
	// doneTTL is how long Redis remembers that an erase is done. Forgetting it too soon costs only a needless search.
	doneTTL = 10 * time.Minute
	// scriptMembers is how many members of the erase log one script takes.
	scriptMembers = 1000
)

// Eraser ends the connections of erased users and dropped events in Redis. It is safe for concurrent use.
type Eraser struct {
	holders *Holders
	store   *store.Store
	// patience is how long an erase is left to the process that began it.
	patience time.Duration

	// hearing is held while a page of a session's users is marked. It guards heard and markedAt.
	hearing sync.Mutex
	heard   *heardErasures // the latest
	// markedAt is when a session's users were last marked, by the machine's clock.
	markedAt time.Time

	// reading guards unfinished, which is what Redis had when the process had heard up to unfinishedAsOf.
	reading        *semaphore.Weighted
	unfinished     store.Erasures
	unfinishedAsOf int64

	// finishedAsOf is what the process had heard when FinishOthers last left nothing to do.
	finishedAsOf atomic.Int64
}

// NewEraser does no I/O.
func NewEraser(holders *Holders) *Eraser {
	return &Eraser{
		holders:  holders,
		store:    holders.store,
		patience: time.Second,
		heard:    &heardErasures{number: 1},
		reading:  semaphore.NewWeighted(1),
	}
}

// Erase ends some users' connections to an event, or to all if that is "". It adds to
// known those who had any, now or so lately that the stream names them.
func (e *Eraser) Erase(ctx context.Context, event string, ids []string, known map[string]bool) error {
	if len(ids) == 0 {
		return nil
	}
	return e.erase(ctx, event, ids, known)
}

// Drop ends all connections to an event.
func (e *Eraser) Drop(ctx context.Context, event string) error {
	return e.erase(ctx, event, nil, nil)
}

// erase takes no IDs to mean everybody. known may be nil.
func (e *Eraser) erase(ctx context.Context, event string, ids []string, known map[string]bool) error {
	state, err := e.readState(ctx)
	if err != nil || !state.exists {
		return err
	}
	if !state.mayChange {
		e.store.Log.Warn("this Redis user may not change connections, so a process that may will end those of this erase " +
			"in a few seconds: grant the commands in docs/redis.acl")
		return nil
	}

	users := make(map[string]bool, len(ids))
	members := make([]string, len(ids))
	for i, id := range ids {
		users[id] = true
		members[i] = store.EraseLogMember(id, event)
	}
	if ids == nil {
		members = []string{store.EraseLogMember("", event)}
	}
	concerns := func(pair Pair) bool {
		isErased := (event == "" || pair.Event == event) && (ids == nil || users[pair.User])
		if isErased && known != nil {
			known[pair.User] = true
		}
		return isErased
	}
	return e.end(ctx, erasure{
		event:    event,
		ids:      ids,
		concerns: concerns,
		ends:     func(held Held) bool { return concerns(held.Pair) },
		members:  members,
		asOf:     state.now,
	})
}

// erasure is one or more erases, as connections need to know them.
type erasure struct {
	// event and ids narrow the search, where they are set.
	event string
	ids   []string
	// concerns picks the pairs that the stream must not name, and ends those that leave.
	concerns func(Pair) bool
	ends     func(Held) bool
	// members are those of the erase log. This covers their erases up to asOf, by Redis's clock.
	members []string
	asOf    time.Time
}

// end takes the steps at the top of this file.
func (e *Eraser) end(ctx context.Context, erased erasure) error {
	if _, err := e.holders.NoteErase(ctx); err != nil {
		return err
	}
	if err := e.removeFromHolders(ctx, erased); err != nil {
		return err
	}
	if err := e.removeFromStream(ctx, erased); err != nil {
		return err
	}

	receipt := e.store.Keys.ConnectionReceipt(store.NewToken())
	keys := []string{e.store.Keys.ConnectionState(), e.store.Keys.ConnectionErases(), receipt}
	var calls []redisrun.Call
	for members := range slices.Chunk(erased.members, scriptMembers) {
		call := eraseDoneScript.Call(keys, erased.asOf.UnixMicro(), int(doneTTL.Seconds()))
		call.Args = redisrun.AppendPointers(call.Args, members)
		calls = append(calls, call)
	}
	if err := e.store.Redis.RunAll(ctx, calls); err != nil {
		return err
	}
	return e.store.Redis.Confirm(ctx, receipt, 1)
}

// eraseState is what an erase needs to know first. Its times go by Redis's clock.
type eraseState struct {
	// exists is false in a namespace that has never had a connection.
	exists bool
	// mayChange is false for a Redis user without the commands of connections.
	mayChange bool
	now       time.Time
	// checked is the time up to which all erases in the log have reached connections.
	checked time.Time
}

func (e *Eraser) readState(ctx context.Context) (state eraseState, err error) {
	var now, checked int64
	call := eraseStateScript.Call([]string{e.store.Keys.ConnectionState(), e.store.Keys.ConnectionChanges()})
	err = e.store.Redis.RunOne(ctx, call, &state.exists, &state.mayChange, &now, &checked)
	state.now = time.UnixMicro(now)
	state.checked = time.UnixMicro(checked)
	return state, err
}
