package connection

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"sync"
	"time"

	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/fault"
	"github.com/rollcall/rollcall/internal/ident"
)

const (
	defaultSessionTTL = time.Minute
	minSessionTTL     = 5 * time.Second
	maxSessionTTL     = 24 * time.Hour
)

// sessionLimits keep whoever may call sessions from filling Redis.
var sessionLimits = Limits{Holders: 100_000, Pairs: 1_000_000, AllPairs: 5_000_000}

// Sessions serves the holders that clients name. Redis has all their state, so any process
// can serve any call. It is safe for concurrent use.
type Sessions struct {
	holders *Holders
	eraser  *Eraser
	limits  Limits
	// mark marks users, given by event, in the present minute.
	mark func(users map[string][]string) error

	// marked has the sessions whose users this process has marked in minute. Each process keeps its own,
	// since only it knows that its buffer has taken the marks.
	mu     sync.Mutex
	minute int64
	marked map[string]struct{}
}

// NewSessions does no I/O.
func NewSessions(holders *Holders, eraser *Eraser, mark func(users map[string][]string) error) *Sessions {
	return &Sessions{holders: holders, eraser: eraser, limits: sessionLimits, mark: mark}
}

// sessionHolder checks a session's name, and returns that of its holder. Redis gets only a digest,
// since a name may be a user's ID or a secret of their sign-in.
func sessionHolder(name string) (string, error) {
	if ident.Check(name) != nil {
		return "", fault.New(fault.ErrBadRequest,
			"%.64q cannot name a session: use 1 to %d bytes of UTF-8 without control characters", name, ident.MaxIDBytes)
	}
	if ident.IsPlaceholder(name) {
		return "", fault.New(fault.ErrBadRequest,
			"the session's name %q stands for a missing value: give each session a name of its own", name)
	}
	digest := sha256.Sum256([]byte(name))
	return SessionHolder(hex.EncodeToString(digest[:16])), nil
}

// Update starts or renews a session, and has valid pairs join and leave. A ttl of zero is the default.
// It marks the users who stay. Marking those who join is for the caller.
func (s *Sessions) Update(ctx context.Context, name string, ttl time.Duration, join, leave []Pair) (Applied, error) {
	holder, err := sessionHolder(name)
	if err != nil {
		return Applied{}, err
	}
	ttl = cmp.Or(ttl, defaultSessionTTL)
	if ttl < minSessionTTL || ttl > maxSessionTTL {
		return Applied{}, fault.New(fault.ErrBadRequest, "a session's ttl cannot be %s: use 5s to 24h", ttl)
	}
	joining := make(pairSet, len(join))
	for _, pair := range join {
		joining[pair] = struct{}{}
	}
	for _, pair := range leave {
		if _, joins := joining[pair]; joins {
			return Applied{}, fault.New(fault.ErrBadRequest,
				"user %q both joins and leaves %q: send only what happened last", pair.User, pair.Event)
		}
	}

	applied, err := s.holders.Apply(ctx, Batch{Holder: holder, Lease: ttl, Join: join, Leave: leave, Limits: s.limits})
	if err != nil {
		return Applied{}, s.explain(err)
	}
	hasOthers := applied.Pairs != len(joining)
	return applied, s.markOnceAMinute(ctx, holder, hasOthers)
}

// explain words the refusal at a limit, and passes any other error on.
func (s *Sessions) explain(err error) error {
	switch {
	case errors.Is(err, ErrTooManyHolders):
		return fault.New(fault.ErrLimitExceeded, "the namespace has its limit of %d sessions: "+
			"end some, shorten their ttl, or let one session hold many users", s.limits.Holders)
	case errors.Is(err, ErrHolderFull):
		return fault.New(fault.ErrLimitExceeded, "the session would pass its limit of %d users, each counted "+
			"once for each event: have some leave, or spread them over several sessions", s.limits.Pairs)
	case errors.Is(err, ErrTooManyPairs):
		return fault.New(fault.ErrLimitExceeded, "the namespace would pass its limit of %d connections: "+
			"have some users leave, or use a second --prefix", s.limits.AllPairs)
	}
	return err
}

// markOnceAMinute marks a session's users, unless this process has done so in the present minute.
// Without others than those who have just joined, there is nobody to read.
func (s *Sessions) markOnceAMinute(ctx context.Context, holder string, hasOthers bool) error {
	minute := calendar.MinuteOf(s.holders.store.Now())
	if s.isMarked(holder, minute) {
		return nil
	}
	if hasOthers {
		err := s.markAll(ctx, holder)
		if errors.Is(err, fault.ErrBufferFull) {
			return nil // the session has been renewed, and its next call tries again
		}
		if err != nil {
			return err
		}
	}
	s.noteMarked(holder, minute)
	return nil
}

func (s *Sessions) markAll(ctx context.Context, holder string) error {
	guard, err := s.eraser.guardMarks(ctx)
	if err != nil {
		return err
	}
	for page, err := range s.holders.Pairs(ctx, holder) {
		if err != nil {
			return err
		}
		if err := guard.mark(page, s.mark); err != nil {
			return err
		}
	}
	return nil
}

func (s *Sessions) isMarked(holder string, minute int64) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	_, isMarked := s.marked[holder]
	return isMarked && minute == s.minute
}

func (s *Sessions) noteMarked(holder string, minute int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if minute != calendar.MinuteOf(s.holders.store.Now()) {
		return // a slow call must not discard what is known of the next minute
	}
	// Sessions that start and end all the time must not fill the memory either.
	if s.marked == nil || minute != s.minute || len(s.marked) >= 2*s.limits.Holders {
		s.minute = minute
		s.marked = map[string]struct{}{}
	}
	s.marked[holder] = struct{}{}
}

// End has all of a session's users leave. A session that does not exist is no error.
func (s *Sessions) End(ctx context.Context, name string) error {
	holder, err := sessionHolder(name)
	if err != nil {
		return err
	}
	return s.holders.Release(ctx, holder)
}
