package store

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"time"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/redisrun"
)

// Session is a series of scripts in one lane, each of which relies on the work of those before it.
//
// A failover can undo that work unseen. So Redis counts the session's scripts in a key, the receipt, and
// each script brings the count that this process has seen. If Redis has less, or if a guarded field of the
// lane's state has changed, the script does nothing and fails with [redisrun.Stale].
//
// The scripts open with lua/session.lua. A Session is not safe for concurrent use.
type Session struct {
	// Receipt is the count that the next script requires. Run raises it to the highest that Redis has returned.
	// A caller whose scripts need one another within a round trip, as a fold's do, counts them here itself.
	Receipt int64
	// ReceiptTTL is how long the receipt outlives the next script. Zero has that script delete it.
	ReceiptTTL time.Duration

	store                           *Store
	token                           string
	stateKey, receiptKey, expiryKey string
	guards                          []Guard
	isBroken                        bool
}

// Guard is a field of a lane's state, and the value that it must still have. A missing field has the value "".
type Guard struct{ Field, Value string }

// GuardEraseVersion stops a session once the lane's erase version, the field "erased" of its state, is another.
// Whatever can make a writer's marks or ordinals void advances it: an erase, a drop, a reclaim, or new settings.
func GuardEraseVersion(version string) Guard { return Guard{"erased", version} }

// GuardEpoch stops a session once the lane has been lost, even if it has been begun again.
func GuardEpoch(epoch string) Guard { return Guard{"epoch", epoch} }

// GuardKeepRevision stops a session once the lane has another revision of the retention.
func GuardKeepRevision(revision int64) Guard {
	return Guard{revisionField, strconv.FormatInt(revision, 10)}
}

var errSplitByFailover = redisrun.Fail(redisrun.Stale, errors.New("a failover split the pipeline"))

// NewSession does no I/O. The token names the receipt, so no other session in the lane may use it at the same time.
func (s *Store) NewSession(lane bitpage.Lane, token string, receiptTTL time.Duration) *Session {
	return &Session{
		ReceiptTTL: receiptTTL,
		store:      s,
		token:      token,
		stateKey:   s.Keys.State(lane),
		receiptKey: s.Keys.Receipt(lane, token),
		expiryKey:  s.Keys.Expiry(lane),
	}
}

// Token returns the text that names the session.
func (s *Session) Token() string { return s.token }

// SetGuards replaces the guards for the calls that are made from here on.
func (s *Session) SetGuards(guards ...Guard) { s.guards = append(s.guards[:0], guards...) }

// IsBroken reports whether Redis has returned one receipt twice in a pipeline. Then a failover
// came between the two scripts and undid the first.
// Later calls may still run in Redis, but all are reported as failed.
func (s *Session) IsBroken() bool { return s.isBroken }

// Call starts the call of a script. The given keys and arguments follow the session's own, and more can be appended.
func (s *Session) Call(script *redisrun.Script, keys []string, args ...any) redisrun.Call {
	all := make([]any, 0, 3+2*len(s.guards)+len(args))
	all = append(all, s.Receipt, int(s.ReceiptTTL.Seconds()), len(s.guards))
	for _, guard := range s.guards {
		all = append(all, guard.Field)
	}
	for _, guard := range s.guards {
		all = append(all, guard.Value)
	}
	return script.Call(slices.Concat([]string{s.stateKey, s.receiptKey, s.expiryKey}, keys), append(all, args...)...)
}

// RunInSessions runs calls that the session at the same index has made, and notes the receipt
// that each reply begins with. The replies that it returns start after the receipt.
func (s *Store) RunInSessions(ctx context.Context, sessions []*Session, calls []redisrun.Call) []redisrun.Result {
	type sessionReceipt struct {
		session *Session
		receipt int64
	}
	seen := map[sessionReceipt]bool{}
	results := s.Redis.Run(ctx, calls...)
	for i, session := range sessions {
		var receipt int64
		if err := results[i].Take(&receipt); err != nil {
			results[i].Err = err
			continue
		}
		if seen[sessionReceipt{session, receipt}] {
			session.isBroken = true
		}
		seen[sessionReceipt{session, receipt}] = true
		session.Receipt = max(session.Receipt, receipt)
	}
	for i, session := range sessions {
		if session.isBroken {
			results[i] = redisrun.Result{Err: errSplitByFailover}
		}
	}
	return results
}

// Run is [Store.RunInSessions] for calls of this session alone. If any fails, it returns only the first error.
func (s *Session) Run(ctx context.Context, calls ...redisrun.Call) ([]redisrun.Result, error) {
	results := s.store.RunInSessions(ctx, slices.Repeat([]*Session{s}, len(calls)), calls)
	for _, result := range results {
		if result.Err != nil {
			return nil, result.Err
		}
	}
	return results, nil
}

// RunOne runs a call of this session, and scans its reply after the receipt.
func (s *Session) RunOne(ctx context.Context, call redisrun.Call, into ...any) error {
	return s.store.RunInSessions(ctx, []*Session{s}, []redisrun.Call{call})[0].Scan(into...)
}

// Confirm ends the session once its scripts have reached a replica, if there is one.
func (s *Session) Confirm(ctx context.Context) error {
	return s.store.Redis.Confirm(ctx, s.receiptKey, s.Receipt)
}
