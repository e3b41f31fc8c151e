package store

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/rollcall/rollcall/internal/bitpage"
)

// A journal's head only grows, unless Redis loses writes. Running processes then send their recent marks again,
// and their receipts tell them if that is not enough. This file notices a loss that no running process answers for.

const (
	// ReplayReach is for how long a process can send its delivered marks again.
	ReplayReach = 5 * time.Minute
	// resendPatience is how long a running process takes at most to notice a loss and say so.
	resendPatience = 20 * time.Second

	// settledField of the meta has, as "LANE:HEAD ...", where the writes of the processes that have closed end.
	settledField = "settled"
	// resentField of the meta is when a process last began to send its marks again, by Redis's clock.
	resentField = "resent"
)

// Heads is what a process knows of each journal. Only what it knew before it asked can be compared with a reply.
type Heads [bitpage.Lanes]knownHead

type knownHead struct {
	// setbacks counts the times that the journal went back. A reply from before the latest says nothing.
	setbacks uint64
	// latest is the highest head that was seen. Nobody could send the records up to settled again.
	latest, settled int64
}

// headWatch is ready as its zero value, and safe for concurrent use.
type headWatch struct {
	mu          sync.Mutex
	epoch       string // of the meta
	settledText string
	known       Heads
	lanes       [bitpage.Lanes]laneHistory
}

type laneHistory struct {
	epoch string
	// seenAt is when the latest head was seen, by Redis's clock.
	seenAt int64
	// aging is the heads that will be settled once they have lasted for ReplayReach, oldest first.
	aging []seenHead
	// own is where this process's latest record ends.
	own int64
	// fallen is the head to which the journal has gone back, until somebody answers for that.
	fallen *seenHead
	// unrecordedLoss is the time of a loss that this process could not put into the meta, or 0.
	unrecordedLoss int64
}

// KnownHeads does no I/O.
func (s *Store) KnownHeads() Heads {
	s.heads.mu.Lock()
	defer s.heads.mu.Unlock()
	return s.heads.known
}

// readSettled takes in what closed processes have left in the meta.
func (w *headWatch) readSettled(found Survey) {
	w.mu.Lock()
	defer w.mu.Unlock()
	epoch := found.Meta["epoch"]
	if w.epoch != "" && epoch != w.epoch { // a new meta records its own loss
		for lane := range bitpage.Lanes {
			w.startOver(lane)
		}
		w.settledText = ""
	}
	w.epoch = epoch
	if text := found.Meta[settledField]; text != w.settledText {
		w.settledText = text
		for lane, head := range parseSettled(text) {
			w.known[lane].settled = max(w.known[lane].settled, head)
		}
	}
}

func (w *headWatch) startOver(lane bitpage.Lane) {
	w.known[lane], w.lanes[lane] = knownHead{setbacks: w.known[lane].setbacks + 1}, laneHistory{}
}

// CheckHead takes in a lane's head, which was asked for after KnownHeads gave before. It returns
// the time before which history may be missing because the journal has gone back, or 0.
func (s *Store) CheckHead(ctx context.Context, found *Survey, before *Heads, lane bitpage.Lane, epoch string, head int64) (lostAt int64) {
	s.servers.mu.Lock()
	isFragile := s.servers.said.Fragile
	s.servers.mu.Unlock()

	w, now := &s.heads, s.Now()
	w.mu.Lock()
	isLost := w.see(found, before[lane], lane, epoch, seenHead{head, now}, isFragile)
	lostAt = w.lanes[lane].unrecordedLoss
	if w.lanes[lane].fallen != nil { // the answer is too low until the marks are sent again
		lostAt = now.Unix()
	}
	w.mu.Unlock()
	if !isLost {
		return lostAt
	}

	s.Log.Error("Redis has gone back to an earlier state, and has lost marks that no running process can send again", zap.Stringer("lane", lane))
	if err := s.NoteLoss(ctx, found.Epoch, now.Unix()); err != nil {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.lanes[lane].unrecordedLoss = now.Unix()
		return now.Unix()
	}
	if settled := parseSettled(found.Meta[settledField]); settled[lane] > head { // or else every new process would find the loss anew
		settled[lane] = 0
		s.Run(ctx, s.NoteLaneCall(settledField, found.Meta[settledField], settled.String(), 0))
	}
	return now.Unix()
}

// see reports whether the head shows a loss that nobody will make up for.
func (w *headWatch) see(found *Survey, before knownHead, lane bitpage.Lane, epoch string, head seenHead, isFragile bool) (isLost bool) {
	known, history := &w.known[lane], &w.lanes[lane]
	if before.setbacks != known.setbacks {
		return false
	}
	switch {
	case history.epoch != "" && history.epoch != epoch: // NoteLane records the loss of a whole lane
		w.startOver(lane)
	case head.offset < before.settled:
		w.startOver(lane)
		isLost = true
	case head.offset < before.latest:
		*known = knownHead{setbacks: known.setbacks + 1, settled: known.settled}
		history.aging = slices.DeleteFunc(history.aging, func(seen seenHead) bool { return seen.offset > head.offset })
		history.own, history.fallen = min(history.own, head.offset), new(head)
	case history.seenAt == 0 && isFragile:
		// A snapshot from before this process began lacks the marks of the process that it has replaced.
		known.settled = max(known.settled, head.offset)
	}

	if fallen := history.fallen; fallen != nil {
		if head.offset > fallen.offset || found.Recorded(resentField) >= history.seenAt {
			history.fallen = nil
		} else if head.at.Sub(fallen.at) > resendPatience {
			history.fallen, isLost = nil, true
		}
	}
	if history.fallen == nil {
		history.seenAt = found.RedisTime.Unix()
	}
	history.epoch, known.latest = epoch, max(known.latest, head.offset)
	known.settled = max(known.settled, history.age(head))
	return isLost
}

// age returns the highest head that has now lasted for ReplayReach, or 0.
func (h *laneHistory) age(head seenHead) (settled int64) {
	const spacing = 10 * time.Second
	for len(h.aging) > 0 && head.at.Sub(h.aging[0].at) > ReplayReach+spacing {
		settled, h.aging = min(h.aging[0].offset, head.offset), h.aging[1:]
	}
	if len(h.aging) == 0 || head.at.Sub(h.aging[len(h.aging)-1].at) >= spacing {
		h.aging = append(h.aging, head)
	}
	return settled
}

// NoteOwnHead remembers where a record of this process ends.
func (s *Store) NoteOwnHead(lane bitpage.Lane, head int64) {
	s.heads.mu.Lock()
	defer s.heads.mu.Unlock()
	s.heads.lanes[lane].own = head
}

// NoteResending tells the other processes that this one answers for writes that Redis has lost.
func (s *Store) NoteResending(ctx context.Context, found Survey) {
	// If another process gets there first, it says the same.
	s.Run(ctx, s.NoteLaneCall(resentField, found.Meta[resentField], fmt.Sprint(found.RedisTime.Unix()), 0))
}

// Leave records what a closing process alone knows: the marks that it has refused, and that nobody can send its writes again.
func (s *Store) Leave(ctx context.Context) error {
	if s.heads.withOwn(settledHeads{}) == (settledHeads{}) && !s.refusals.any() {
		return nil
	}
	const attempts = 5 // a whole fleet may close at once
	for range attempts {
		found, err := s.Survey(ctx, false)
		if err != nil {
			return err
		}
		s.RecordRefusals(ctx, found)
		recorded := parseSettled(found.Meta[settledField])
		settled := s.heads.withOwn(recorded)
		if settled == recorded && !s.refusals.any() {
			break
		}
		if err := s.RunOne(ctx, s.NoteLaneCall(settledField, found.Meta[settledField], settled.String(), 0)); err != nil {
			return err
		}
	}
	return nil
}

func (w *headWatch) withOwn(settled settledHeads) settledHeads {
	w.mu.Lock()
	defer w.mu.Unlock()
	for lane := range settled {
		settled[lane] = max(settled[lane], w.lanes[lane].own)
	}
	return settled
}

// settledHeads is the meta's settledField.
type settledHeads [bitpage.Lanes]int64

func parseSettled(text string) (settled settledHeads) {
	for field := range strings.FieldsSeq(text) {
		var lane uint
		var head int64
		if _, err := fmt.Sscanf(field, "%d:%d", &lane, &head); err == nil && lane < uint(len(settled)) {
			settled[lane] = head
		}
	}
	return settled
}

func (s settledHeads) String() string {
	var fields []string
	for lane, head := range s {
		if head > 0 {
			fields = append(fields, fmt.Sprintf("%d:%d", lane, head))
		}
	}
	return strings.Join(fields, " ")
}
