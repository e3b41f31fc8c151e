package connection

import (
	"context"
	"time"
)

// This file is how a sender finds and mends the difference between the process's pairs and those in Redis.

// beginAnew follows a step that Redis has refused because it does not have the holder as it was.
func (s *sender) beginAnew(ctx context.Context, outcome string) error {
	s.confirmed = 0
	s.renewedAt = time.Time{}
	s.mustCompare = true
	switch outcome {
	case isClearing:
		// Those of the old name's pairs that have not left yet will stay, since the new name has them too.
		s.name = newProcessName()
	case isDamaged:
		return s.process.holders.wipe(ctx)
	}
	return nil
}

// checkCount has the pairs compared if their number stays wrong. For a moment it may be, while an erase is under way.
func (s *sender) checkCount(isRight bool) {
	switch {
	case isRight:
		s.miscountedAt = time.Time{}
	case s.miscountedAt.IsZero():
		s.miscountedAt = time.Now()
	case time.Since(s.miscountedAt) >= s.process.settings.Renewal/2:
		s.mustCompare = true
	}
}

// compare reads the holder's pairs, and queues the joins and leaves that make them this process's.
func (s *sender) compare(ctx context.Context) error {
	_ = s.hearErases(ctx) // so that no pair is sent again that an erase has taken out; if it fails, Redis refuses the joins
	s.mustCompare = false
	s.miscountedAt = time.Time{}
	s.comparisons++

	s.isComparing = true
	err := s.readStored(ctx)
	s.isComparing = false
	if err != nil {
		s.mustCompare = true
	}
	if !s.mustCompare {
		s.process.queueMissing(s.comparisons)
	}
	return err
}

// readStored goes through the holder's pairs in Redis. It stops early if the comparison has to begin again.
func (s *sender) readStored(ctx context.Context) error {
	// A step comes first, so that a loss during the reading shows at the next one.
	if _, err := s.sendStep(ctx); err != nil || s.mustCompare {
		return err
	}
	for page, err := range s.process.holders.Pairs(ctx, s.name) {
		if err != nil {
			return err
		}
		s.process.noteFound(page, s.comparisons)
		// Changes and renewals do not wait for a long reading.
		if _, err := s.sendStep(ctx); err != nil || s.mustCompare {
			return err
		}
	}
	return nil
}

// noteFound takes in pairs that Redis has.
func (p *Process) noteFound(found []Held, comparison int32) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, held := range found {
		if m := p.memberLocked(held.Pair); m != nil {
			m.foundIn = comparison
			m.mayBeStored = true
		} else {
			p.unsentLeaves[held.Pair] = struct{}{}
		}
	}
}

// queueMissing has the members join that a comparison has not found.
func (p *Process) queueMissing(comparison int32) {
	p.mu.Lock()
	defer p.mu.Unlock()
	queue := func(m *member) {
		if m.foundIn != comparison {
			p.unsentJoins[m] = struct{}{}
		}
	}
	p.eachMemberLocked(everyEvent, queue, p.yieldLocked)
}
