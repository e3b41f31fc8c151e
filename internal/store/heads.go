package store

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/rollcall/rollcall/internal/bitpage"
)

// A journal's head only grows, unless Redis loses writes. Running processes then send their recent marks again,
// and their receipts tell them if that is not enough. This file notices a loss that no running process answers for.

const (
	// ReplayWindow is for how long a process can send its delivered marks again.
	ReplayWindow = 5 * time.Minute
	// resendPatience is how long a running process takes at most to notice a loss and say so.
	resendPatience = 20 * time.Second
)

// Heads is what a process knows of each journal. Only what it knew before it asked can be compared with a reply.
type Heads [bitpage.Lanes]knownHead

type knownHead struct {
	// setbacks counts the times that the journal went back. A reply from before the latest says nothing.
	setbacks uint64
	// latest is the highest head that was seen. Nobody could send the records up to settled again.
	latest, settled int64
	// fellAt is the Unix time at which the journal was found to have gone back, until somebody answers for that. Otherwise it is 0.
	fellAt int64
}

// Doubtful returns the lanes that a query must look at even if it needs none of their pages: those that have gone back,
// and those with a known head that the meta has lost. If the registry has lost something too, that is all with a known head.
func (h *Heads) Doubtful(found *Metadata, registryHasLost bool) (lanes bitpage.LaneSet) {
	for lane := range bitpage.Lanes {
		isKnown := h[lane].latest > 0 || h[lane].settled > 0
		if h[lane].fellAt != 0 || (isKnown && (registryHasLost || found.Meta.LaneEpochs[lane] == "")) {
			lanes |= lane.Set()
		}
	}
	return lanes
}

// headWatch is ready as its zero value, and safe for concurrent use.
type headWatch struct {
	mu          sync.Mutex
	epoch       string // of the meta
	settledText string
	known       Heads
	lanes       [bitpage.Lanes]laneHistory
	own         [bitpage.Lanes]ownHead
	// unrecordedLoss is the time of a loss that this process could not put into the meta, or 0.
	unrecordedLoss int64
}

type laneHistory struct {
	epoch string
	// wholeAt and wholeByRedis are when the journal was last seen not to have gone back, by this machine's clock and by Redis's.
	wholeAt, wholeByRedis int64
	// aging is the heads that will be settled once they have lasted for ReplayReach, oldest first.
	aging []seenHead
}

// KnownHeads does no I/O.
func (s *Store) KnownHeads() Heads {
	s.heads.mu.Lock()
	defer s.heads.mu.Unlock()
	return s.heads.known
}

// readSettled takes in what closed processes have left in the meta.
func (w *headWatch) readSettled(found Metadata, now time.Time) {
	w.mu.Lock()
	defer w.mu.Unlock()
	epoch := found.Meta.Epoch
	if w.epoch != "" && epoch != w.epoch { // a new meta records its own loss
		for lane := range bitpage.Lanes {
			w.startOver(lane)
		}
	}
	w.epoch = epoch
	if found.Meta.stored[settledField] == w.settledText {
		return
	}
	w.settledText = found.Meta.stored[settledField]
	for i, head := range found.Meta.settled() {
		history, laneEpoch := &w.lanes[i], found.Meta.LaneEpochs[bitpage.Lane(i)]
		if head > w.known[i].settled && (history.epoch == "" || history.epoch == laneEpoch) {
			w.known[i].settled, history.epoch, history.wholeAt = head, laneEpoch, now.Unix()
		}
	}
}

func (w *headWatch) startOver(lane bitpage.Lane) {
	w.known[lane], w.lanes[lane] = knownHead{setbacks: w.known[lane].setbacks + 1}, laneHistory{}
}

// lostAt returns the time before which history may be missing though the meta does not say so, or 0.
func (w *headWatch) lostAt(now time.Time) int64 {
	w.mu.Lock()
	defer w.mu.Unlock()
	for lane := range w.known {
		if w.known[lane].fellAt != 0 { // answers are too low until the marks are sent again
			return now.Unix()
		}
	}
	return w.unrecordedLoss
}

// CheckHead takes in a lane's head, which was asked for after KnownHeads gave before.
// If that shows a loss, it records it and returns its time, and otherwise 0.
func (s *Store) CheckHead(ctx context.Context, found *Metadata, before *Heads, lane bitpage.Lane, epoch string, head int64) (lostAt int64) {
	w, now, isFragile := &s.heads, s.Now(), s.IsFragile()
	w.mu.Lock()
	isLost := w.see(found, before[lane], lane, epoch, seenHead{head, now}, isFragile)
	w.mu.Unlock()
	if !isLost {
		return 0
	}

	s.Log.Error("Redis has gone back to an earlier state, and has lost marks that no running process can send again", zap.Stringer("lane", lane))
	if err := s.NoteLoss(ctx, found.Meta.Epoch, now.Unix()); err != nil {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.unrecordedLoss = now.Unix()
		return now.Unix()
	}
	// Or else every new process would find the loss anew. If this fails, the next one tries again.
	_ = s.changeSettled(ctx, func(_ Metadata, settled *settledHeads) { settled[lane] = min(settled[lane], head) })
	return now.Unix()
}

// see reports whether the head shows a loss that nobody will make up for.
func (w *headWatch) see(found *Metadata, before knownHead, lane bitpage.Lane, epoch string, head seenHead, isFragile bool) (isLost bool) {
	known, history := &w.known[lane], &w.lanes[lane]
	if before.setbacks != known.setbacks {
		return false
	}
	isReplaced := history.epoch != "" && history.epoch != epoch
	kept := head.offset // how much is left of the journal that was known
	if isReplaced {
		kept = 0
	}
	switch {
	case isReplaced && (found.Meta.LostAt >= history.wholeAt || found.Meta.LaneEpochs[lane] == history.epoch):
		// The loss of the whole lane is on record, where a restore may have narrowed it, or else NoteLane records it.
		w.startOver(lane)
	case kept < before.settled:
		w.startOver(lane)
		isLost = true
	case kept < before.latest:
		*known = knownHead{setbacks: known.setbacks + 1, settled: known.settled, fellAt: head.at.Unix()}
		history.aging = slices.DeleteFunc(history.aging, func(seen seenHead) bool { return seen.offset > kept })
		w.own[lane].head = min(w.own[lane].head, kept)
	case history.wholeByRedis == 0 && isFragile:
		// A snapshot from before this process began lacks the marks of the process that it has replaced.
		known.settled = max(known.settled, head.offset)
	}

	switch {
	case known.fellAt == 0, found.Meta.resentAt >= history.wholeByRedis:
		known.fellAt = 0
	case head.at.Sub(time.Unix(known.fellAt, 0)) > resendPatience:
		known.fellAt, isLost = 0, true
	}
	if known.fellAt == 0 {
		history.wholeAt, history.wholeByRedis = head.at.Unix(), found.RedisTime.Unix()
	}
	history.epoch, known.latest = epoch, max(known.latest, head.offset)
	known.settled = max(known.settled, history.age(head))
	return isLost
}

// age returns the highest head that has now lasted for ReplayReach, or 0.
func (h *laneHistory) age(head seenHead) (settled int64) {
	const spacing = 10 * time.Second
	for len(h.aging) > 0 && head.at.Sub(h.aging[0].at) > ReplayWindow+spacing {
		settled, h.aging = min(h.aging[0].offset, head.offset), h.aging[1:]
	}
	if len(h.aging) == 0 || head.at.Sub(h.aging[len(h.aging)-1].at) >= spacing {
		h.aging = append(h.aging, head)
	}
	return settled
}

// NoteResending tells the other processes that this one answers for writes that Redis has lost.
func (s *Store) NoteResending(ctx context.Context, found Metadata) error {
	// If another process gets there first, it says the same.
	return s.setMeta(ctx, &found.Meta, resentField, fmt.Sprint(found.RedisTime.Unix()))
}

type seenHead struct {
	offset int64
	at     time.Time
}
