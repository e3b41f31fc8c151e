package backup

import (
	"context"
	_ "embed"
	"errors"
	"slices"
	"time"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/redisrun"
	"github.com/rollcall/rollcall/internal/store"
)

var (
	//go:embed lua/visit.lua
	visitLua string

	visitScript = store.NewScript(store.ExpiryLua, store.SessionLua, store.EraseLogLua, visitLua)
)

// erasesPerScript is how many entries of an erase log one script lists or adds.
const erasesPerScript = 400

// errUndone says that Redis has lost writes since the work began, after which only starting again is safe.
var errUndone = errors.New("redis has lost writes, through a failover or a restart")

// laneSessions is the session of one backup or restore in every lane. A visit is one script in each. It fails
// with errUndone if Redis has lost something that it held at an earlier visit.
type laneSessions struct {
	store    *store.Store
	sessions [allLanes]*store.Session
	visited  time.Time
	of       [allLanes]laneVisit
}

// laneVisit is what the latest visit found in a lane.
type laneVisit struct {
	// laterErasesAfter is a score of the erase log that any erase after the visit will pass.
	laterErasesAfter    int64
	eraseVersion, epoch string
	head, folded        int64
	// logRead is the score up to which the erase log has been listed.
	logRead int64
}

var everyLane = append(slices.Collect(bitpage.AllLanes.All()), bitpage.MetaLane)

func newLaneSessions(s *store.Store) *laneSessions {
	l := &laneSessions{store: s}
	token := store.NewToken()
	for _, lane := range everyLane {
		l.sessions[lane] = s.NewSession(lane, token, store.ReceiptTTL)
	}
	return l
}

func (l *laneSessions) call(lane bitpage.Lane, listed int) redisrun.Call {
	c := l.sessions[lane].Call(visitScript, []string{l.store.Keys.EraseLog(lane)}, l.of[lane].logRead, listed)
	c.ReplyBytes = listed * 128
	return c
}

// run makes a call in each of some lanes, and again while its erase log has more. It gives the entries to note.
func (l *laneSessions) run(
	ctx context.Context, some []bitpage.Lane, callOf func(bitpage.Lane) redisrun.Call, note func(store.EraseLogEntry),
) error {
	run := func(unfinished []bitpage.Lane) []redisrun.Result {
		sessions := make([]*store.Session, len(unfinished))
		calls := make([]redisrun.Call, len(unfinished))
		for i, lane := range unfinished {
			sessions[i] = l.sessions[lane]
			calls[i] = callOf(lane)
		}
		return l.store.RunInSessions(ctx, sessions, calls)
	}
	take := func(lane bitpage.Lane, entries []store.EraseLogEntry, rest redisrun.Result) error {
		state := &l.of[lane]
		err := rest.Scan(&state.laterErasesAfter, &state.eraseVersion, &state.epoch, &state.head, &state.folded)
		if redisrun.IsStale(err) {
			return errUndone
		}
		for _, entry := range entries {
			state.logRead = entry.Score
			if len(entry.Member) <= maxMemberBytes { // or else it is not ours, and means nothing
				note(entry)
			}
		}
		return err
	}
	return store.ReadEraseLogs(some, run, take)
}

// visit looks at every lane. Unless note is nil, it also lists what their erase logs have gained.
func (l *laneSessions) visit(ctx context.Context, note func(store.EraseLogEntry)) error {
	l.visited = time.Now()
	listed := erasesPerScript
	if note == nil {
		listed = 0
	}
	return l.run(ctx, everyLane, func(lane bitpage.Lane) redisrun.Call { return l.call(lane, listed) }, note)
}

// add puts some entries into one lane's erase log, unless it has later ones for the same members.
func (l *laneSessions) add(ctx context.Context, entries []store.EraseLogEntry, logTTL int64) error {
	lane := entries[0].Lane
	c := l.call(lane, 0)
	c.Args = append(c.Args, logTTL)
	for _, entry := range entries {
		c.Args = append(c.Args, entry.Score, entry.Member)
	}
	return l.run(ctx, []bitpage.Lane{lane}, func(bitpage.Lane) redisrun.Call { return c }, nil)
}

// leave removes the receipts. Those that it cannot remove expire.
func (l *laneSessions) leave(ctx context.Context) {
	var calls []redisrun.Call
	for _, lane := range everyLane {
		l.sessions[lane].ReceiptTTL = 0
		calls = append(calls, l.call(lane, 0))
	}
	l.store.Redis.Run(ctx, calls...)
}

// explain turns the signs of a failover into an error that says what to do.
func explain(err error, advice string) error {
	if errors.Is(err, errUndone) || redisrun.IsStale(err) {
		return redisrun.Advise(redisrun.Stale, advice, err)
	}
	return err
}
