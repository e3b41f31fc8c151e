package connection

import (
	"context"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sync/semaphore"

	"github.com/rollcall/rollcall/internal/redisrun"
	"github.com/rollcall/rollcall/internal/store"
)

const (
	// hearingLimit is how long one attempt to read the erase log holds up leaves and renewals.
	hearingLimit = time.Second
	// hearingPatience is how long joins wait for the erase log, since one shard that is down must not
	// stop them all. Any that the log would have stopped leave when it is heard.
	hearingPatience = 3 * time.Second
)

// sender keeps Redis's copy of a process's pairs current.
//
// It numbers its steps, and each quotes the last that Redis has confirmed. So Redis skips one that comes late, and
// tells when it has lost one. The sender then compares all its pairs with those in Redis, and sends the difference.
// It does the same if the number of pairs is not what it should be.
type sender struct {
	process *Process
	wake    chan struct{}

	// turn guards the rest, and is held during I/O.
	turn *semaphore.Weighted
	name string
	// version is that of the last step sent, and confirmed of the last that Redis has applied, or 0 to begin anew.
	version, confirmed int64
	// mayExist is whether Redis may have the holder.
	mayExist    bool
	renewedAt   time.Time
	knownErased string
	// mustCompare is set while Redis may have other pairs than it has confirmed.
	mustCompare, isComparing bool
	comparisons              int32
	// miscountedAt is since when Redis's number of pairs has been wrong, or zero.
	miscountedAt time.Time
	// isFull is set while Redis refuses joins. They are then offered only with renewals.
	isFull bool
	// eraseRefusals counts the latest steps whose joins were refused for an erase.
	eraseRefusals int
	// waitedToHear is how long joins have waited for the erase log. An outage of the connections' own shard does not count.
	waitedToHear time.Duration
}

func newSender(p *Process) *sender {
	return &sender{
		process: p,
		wake:    make(chan struct{}, 1),
		turn:    semaphore.NewWeighted(1),
		name:    newProcessName(),
		// No state has this. An erase leaves no trace where nobody has ever connected, so the first join must wait for the log.
		knownErased: "unknown",
	}
}

func newProcessName() string { return processPrefix + store.NewToken() }

// keepSending sends a change at once if all has been quiet, and otherwise gathers them for a moment.
func (s *sender) keepSending() {
	p := s.process
	for p.ctx.Err() == nil {
		began := time.Now()
		if err := s.sendAll(p.ctx); err != nil {
			redisrun.Sleep(p.ctx, s.retryPause())
			continue
		}
		redisrun.Sleep(p.ctx, p.settings.Batch-time.Since(began))
		waitFor(p.ctx, s.wake, s.untilRenewal())
	}
}

func (s *sender) retryPause() time.Duration {
	return max(s.process.settings.Renewal/12, s.process.settings.Batch)
}

func (s *sender) untilRenewal() time.Duration {
	if s.turn.Acquire(s.process.ctx, 1) != nil {
		return 0
	}
	defer s.turn.Release(1)
	if !s.mayExist && !s.isFull {
		return forever
	}
	return s.process.settings.Renewal - time.Since(s.renewedAt)
}

func (s *sender) isRenewalDue() bool { return time.Since(s.renewedAt) >= s.process.settings.Renewal }

// sendAll sends what has changed, and renews the lease if that is due. A full Redis is trouble, but no error.
func (s *sender) sendAll(ctx context.Context) error {
	if err := s.turn.Acquire(ctx, 1); err != nil {
		return err
	}
	defer s.turn.Release(1)
	var err error
	for isDone := false; !isDone && err == nil; {
		if s.mustCompare {
			err = s.compare(ctx)
		} else {
			isDone, err = s.sendStep(ctx)
		}
	}
	if err == nil && s.isFull {
		s.report(errFull)
	} else if ctx.Err() == nil {
		s.report(err)
	}
	return err
}

// report records what is wrong, and logs when that begins and ends.
func (s *sender) report(trouble error) {
	p := s.process
	p.mu.Lock()
	before := p.trouble
	p.trouble = trouble
	p.mu.Unlock()
	if trouble != nil && before == nil {
		p.holders.store.Log.Warn("this process's connections are not reaching Redis", zap.Error(trouble))
	} else if trouble == nil && before != nil {
		p.holders.store.Log.Info("this process's connections are reaching Redis again")
	}
}

// unsent is some changes that have been taken for a step.
type unsent struct {
	joins  []*member
	leaves []Pair
	// isAll says that no more were to be had. If so, Redis should have pairs of them afterwards.
	isAll bool
	pairs int
}

func (p *Process) takeUnsent(withJoins bool) (taken unsent) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for pair := range p.unsentLeaves {
		// Joins get a share of each step, so that a mass of leaves does not hold them up.
		if len(taken.leaves) == scriptPairs-min(len(p.unsentJoins), scriptPairs/2) {
			break
		}
		taken.leaves = append(taken.leaves, pair)
		delete(p.unsentLeaves, pair)
	}
	for m := range p.unsentJoins {
		if !withJoins || len(taken.joins)+len(taken.leaves) == scriptPairs {
			break
		}
		taken.joins = append(taken.joins, m)
		m.mayBeStored = true
		delete(p.unsentJoins, m)
	}
	taken.isAll = len(p.unsentLeaves) == 0 && (len(p.unsentJoins) == 0 || !withJoins)
	taken.pairs = p.pairs
	// A map keeps the size that it once had, and takes that long to go through.
	if len(p.unsentJoins) == 0 {
		p.unsentJoins = map[*member]struct{}{}
	}
	if len(p.unsentLeaves) == 0 {
		p.unsentLeaves = pairSet{}
	}
	return taken
}

// putBack has changes sent again, unless a later one has undone them.
func (p *Process) putBack(joins []*member, leaves []Pair) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, m := range joins {
		if m.room.members[m.user] == m {
			p.unsentJoins[m] = struct{}{}
		}
	}
	for _, pair := range leaves {
		if m := p.memberLocked(pair); m != nil {
			m.mayBeStored = true
		} else {
			p.unsentLeaves[pair] = struct{}{}
		}
	}
}

// sendStep sends one script's worth of changes, and reports whether that was all.
func (s *sender) sendStep(ctx context.Context) (isDone bool, err error) {
	p := s.process
	isRenewal := s.isRenewalDue() || (s.confirmed == 0 && !s.isFull)
	taken := p.takeUnsent(isRenewal || !s.isFull)
	if len(taken.joins)+len(taken.leaves) == 0 {
		if taken.pairs == 0 && isRenewal {
			return true, s.deleteHolder(ctx)
		}
		if !isRenewal {
			return true, nil
		}
	}
	if s.confirmed == 0 && !isRenewal { // a full Redis has refused the holder, so it has no pair to take away
		return taken.isAll, nil
	}

	var lease time.Duration
	if isRenewal {
		lease = p.settings.Lease + p.settings.Renewal
	}
	result, err := s.run(ctx, taken, lease)
	if err != nil {
		p.putBack(taken.joins, taken.leaves)
		return false, err
	}

	switch result.outcome {
	case isBehind, isClearing, isDamaged:
		p.putBack(taken.joins, taken.leaves)
		return false, s.beginAnew(ctx, result.outcome)
	case isFull:
		p.putBack(taken.joins, nil)
		s.isFull = true
		return false, nil
	case hasUnheardErase:
		p.putBack(taken.joins, nil)
		return false, s.catchUpWith(ctx, result.erased)
	}
	s.eraseRefusals = 0
	s.isFull = s.isFull && !isRenewal
	if taken.isAll && !s.isFull && !s.isComparing {
		s.checkCount(result.size == taken.pairs)
	}
	return taken.isAll && !s.mustCompare, nil
}

// run sends a step, and notes what Redis has confirmed.
func (s *sender) run(ctx context.Context, taken unsent, lease time.Duration) (stepResult, error) {
	s.version++
	s.mayExist = true
	next := step{
		holder: s.name, leaves: taken.leaves, lease: lease,
		version: s.version, leastVersion: s.confirmed, knownErased: s.knownErased,
	}
	for _, m := range taken.joins {
		next.joins = append(next.joins, m.pair())
	}
	if s.eraseRefusals >= 2 { // erases come so fast that joins would starve
		next.knownErased = anyErased
	}
	if s.process.settings.ManualLeases && lease > 0 { // the clock may jump by any time, and the process lives through it
		next.lease = forever
	}

	began := time.Now()
	result, err := s.process.holders.run(ctx, next)
	if err != nil {
		return result, err
	}
	if result.version == s.version {
		s.confirmed = s.version
	}
	if lease > 0 {
		s.renewedAt = began
	}
	return result, nil
}

// catchUpWith follows a step whose joins Redis has refused for an erase. After an error they are refused again.
func (s *sender) catchUpWith(ctx context.Context, erased string) error {
	began := time.Now()
	if err := s.hearErases(ctx); err != nil {
		s.waitedToHear += time.Since(began) + s.retryPause()
		if s.waitedToHear < hearingPatience {
			return err
		}
	}
	s.waitedToHear = 0
	s.eraseRefusals++
	s.knownErased = erased
	return nil
}

func (s *sender) hearErases(ctx context.Context) error {
	brief, cancel := context.WithTimeout(ctx, hearingLimit)
	defer cancel()
	return s.process.config.HearErases(brief)
}

// deleteHolder ends the traffic of a process that holds nobody.
func (s *sender) deleteHolder(ctx context.Context) error {
	if s.mayExist {
		if err := s.process.holders.Release(ctx, s.name); err != nil {
			return err
		}
		s.name = newProcessName() // so that no late script can touch its successor
	}
	s.mayExist, s.isFull, s.confirmed = false, false, 0
	return nil
}

// release cuts the lease down to the grace. Other processes then clear the holder, as they would a dead one.
func (s *sender) release(ctx context.Context) {
	if s.turn.Acquire(ctx, 1) != nil {
		return
	}
	defer s.turn.Release(1)
	if !s.mayExist {
		return
	}
	taken := s.process.takeUnsent(false)
	if taken.pairs == 0 {
		_ = s.deleteHolder(ctx)
		return
	}
	s.confirmed = min(s.confirmed, 1) // whatever Redis has of the holder should go
	_, _ = s.run(ctx, taken, s.process.settings.Grace)
}
