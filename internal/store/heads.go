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
// and their receipts tell them if that is not enough. This file notices a loss that no running process makes up for.

const (
	// ReplayWindow is for how long a process can send its delivered marks again.
	ReplayWindow = 5 * time.Minute
	// resendPatience is how long a running process takes at most to notice a loss and say so.
	resendPatience = 20 * time.Second
)

// Heads is what a process knows of each journal. Only what it knew before it asked can be compared with a reply.
type Heads [bitpage.Lanes]knownHead

type knownHead struct {
	// rollbacks counts the times that the journal went back. A reply from before the latest says nothing.
	rollbacks uint64
	// latest is the highest head that was seen.
	latest int64
	// settled is the head up to which no running process could send the records again.
	settled int64
	// fellAt is the Unix time at which the journal was found to have gone back.
	// It is 0 if it has not, or once some process has begun to send its marks again.
	fellAt int64
}

// LanesToCheck returns the lanes that a query must look at even if it needs none of their pages: those that
// have gone back, and those with a known head that the meta has lost. If the registry has lost
// something too, it returns all that have a known head.
func (h *Heads) LanesToCheck(found *Metadata, registryHasLost bool) (lanes bitpage.LaneSet) {
	for lane := range bitpage.Lanes {
		isKnown := h[lane].latest > 0 || h[lane].settled > 0
		if h[lane].fellAt != 0 || (isKnown && (registryHasLost || found.Meta.LaneEpochs[lane] == "")) {
			lanes |= lane.Set()
		}
	}
	return lanes
}

// headWatch follows the journals' heads. The zero value is ready, and safe for concurrent use.
type headWatch struct {
	mu          sync.Mutex
	epoch       string // of the meta
	settledText string // the meta's field, as it was last parsed
	known       Heads
	lanes       [bitpage.Lanes]laneHistory
	own         [bitpage.Lanes]ownHead
	// lossesFound counts the losses that this process has found, and lossesRecorded those up to
	// the last that it has put into the meta. latestLoss is the Unix time of the last found.
	lossesFound, lossesRecorded int
	latestLoss                  int64
}

type laneHistory struct {
	epoch string
	// wholeAt and wholeByRedis are when the journal was last seen not to have gone back,
	// by this machine's clock and by Redis's.
	wholeAt, wholeByRedis int64
	// aging is the heads that will be settled once they have lasted for ReplayWindow, oldest first.
	aging []seenHead
}

// KnownHeads returns what this process knows of the journals. It does no I/O.
func (s *Store) KnownHeads() Heads {
	s.heads.mu.Lock()
	defer s.heads.mu.Unlock()
	return s.heads.known
}

// readSettled takes in the heads that closed processes have left in the meta.
func (w *headWatch) readSettled(meta *Meta, now time.Time) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.epoch != "" && meta.Epoch != w.epoch { // a new meta records its own loss
		for lane := range bitpage.Lanes {
			w.startOver(lane)
		}
	}
	w.epoch = meta.Epoch
	if meta.stored[settledField] == w.settledText {
		return
	}
	w.settledText = meta.stored[settledField]
	for lane, head := range meta.settled() {
		history := &w.lanes[lane]
		if head > w.known[lane].settled && (history.epoch == "" || history.epoch == meta.LaneEpochs[lane]) {
			w.known[lane].settled = head
			history.epoch = meta.LaneEpochs[lane]
			history.wholeAt = now.Unix()
		}
	}
}

// startOver forgets a lane's journal, and makes the replies that are on their way say nothing.
func (w *headWatch) startOver(lane bitpage.Lane) {
	w.known[lane] = knownHead{rollbacks: w.known[lane].rollbacks + 1}
	w.lanes[lane] = laneHistory{}
}

// recordedLosses returns how many of the losses found so far any later read of the meta will show.
func (w *headWatch) recordedLosses() int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.lossesRecorded
}

// lostAt returns the time before which history may be missing though the metadata does not say so, or 0.
func (w *headWatch) lostAt(found *Metadata, now time.Time) int64 {
	w.mu.Lock()
	defer w.mu.Unlock()
	for lane := range w.known {
		if w.known[lane].fellAt != 0 { // answers are too low until the marks are sent again
			return now.Unix()
		}
	}
	if found.recordedLosses < w.lossesFound { // the meta was read before the latest loss was recorded, if it ever is
		return w.latestLoss
	}
	return 0
}

// CheckHead takes in a lane's head, which was asked for after KnownHeads gave before.
// If that shows a loss, it records it and returns its time, and otherwise 0.
func (s *Store) CheckHead(
	ctx context.Context, found *Metadata, before *Heads, lane bitpage.Lane, epoch string, head int64,
) (lostAt int64) {
	w := &s.heads
	now := s.Now()
	isFragile := s.IsFragile()
	w.mu.Lock()
	isLost := w.see(found, before[lane], lane, epoch, seenHead{head, now}, isFragile)
	if isLost {
		w.lossesFound++
		w.latestLoss = now.Unix()
	}
	lossNumber := w.lossesFound
	w.mu.Unlock()
	if !isLost {
		return 0
	}

	s.Log.Error("Redis has gone back to an earlier state, and has lost marks that no running process can send again",
		zap.Stringer("lane", lane))
	if err := s.NoteLoss(ctx, found.Meta.Epoch, now.Unix()); err != nil {
		return now.Unix()
	}
	w.mu.Lock()
	w.lossesRecorded = max(w.lossesRecorded, lossNumber)
	w.mu.Unlock()

	// The settled head is lowered, or else every new process would find the loss anew.
	// If this fails, the next one tries again.
	_ = s.changeSettled(ctx, func(_ Metadata, settled *settledHeads) {
		settled[lane] = min(settled[lane], head)
	})
	return now.Unix()
}

// see takes in a head, and reports whether it shows a loss that nobody will make up for.
func (w *headWatch) see(
	found *Metadata, before knownHead, lane bitpage.Lane, epoch string, head seenHead, isFragile bool,
) (isLost bool) {
	known, history := &w.known[lane], &w.lanes[lane]
	if before.rollbacks != known.rollbacks {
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
	case kept < before.settled: // nobody can send these records again
		w.startOver(lane)
		isLost = true
	case kept < before.latest: // some running process should send these again
		*known = knownHead{rollbacks: known.rollbacks + 1, settled: known.settled, fellAt: head.at.Unix()}
		history.aging = slices.DeleteFunc(history.aging, func(seen seenHead) bool { return seen.offset > kept })
		w.own[lane].head = min(w.own[lane].head, kept)
	case history.wholeByRedis == 0 && isFragile:
		// A snapshot from before this process began lacks the marks of the process that it has replaced.
		known.settled = max(known.settled, head.offset)
	}

	// After a fall, some process must say in time that it is sending its marks again.
	switch {
	case known.fellAt == 0, found.Meta.resentAt >= history.wholeByRedis:
		known.fellAt = 0
	case head.at.Sub(time.Unix(known.fellAt, 0)) > resendPatience:
		known.fellAt = 0
		isLost = true
	}
	if known.fellAt == 0 {
		history.wholeAt = head.at.Unix()
		history.wholeByRedis = found.RedisTime.Unix()
	}
	history.epoch = epoch
	known.latest = max(known.latest, head.offset)
	known.settled = max(known.settled, history.age(head))
	return isLost
}

// age takes in a head, and returns the highest that has newly lasted for ReplayWindow, or 0.
func (h *laneHistory) age(head seenHead) (settled int64) {
	const spacing = 10 * time.Second
	for len(h.aging) > 0 && head.at.Sub(h.aging[0].at) > ReplayWindow+spacing {
		settled = min(h.aging[0].offset, head.offset)
		h.aging = h.aging[1:]
	}
	if len(h.aging) == 0 || head.at.Sub(h.aging[len(h.aging)-1].at) >= spacing {
		h.aging = append(h.aging, head)
	}
	return settled
}

// NoteResending tells the other processes that this one is sending its marks again after a loss.
func (s *Store) NoteResending(ctx context.Context, found Metadata) error {
	// If another process gets there first, it says the same.
	return s.setMeta(ctx, &found.Meta, resentField, fmt.Sprint(found.RedisTime.Unix()))
}

// seenHead is a journal's head, and when this process saw it.
type seenHead struct {
	offset int64
	at     time.Time
}
