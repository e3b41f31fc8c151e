package connection

import (
	"context"
	"time"

	"github.com/rollcall/rollcall/internal/store"
)

// A session's users are read from Redis and then marked. An erase spares marks that were made after it,
// so it would spare those of a user who was read before it had reached their session. There are three cases:
//
//   - The process had heard of the erase before it read. It then looks in Redis for erases that are unfinished.
//   - It hears of it between reading and marking. The mark is left out.
//   - It hears of it later. The erase then applies to the process's marks up to the last time that it marked a
//     session's users. Redis takes none of them before, as flush/erase.go explains.

// heardErasures is a list of what the process has heard, in order. Each part lives as long as a call may need it.
type heardErasures struct {
	number   int64 // from 1
	erasures store.Erasures
	next     *heardErasures
}

// NoteErasures takes in the erases and drops of any process. It does no I/O.
// It returns further erasures for the caller to apply to the marks that this process holds.
func (e *Eraser) NoteErasures(erasures store.Erasures) (further store.Erasures) {
	e.hearing.Lock()
	defer e.hearing.Unlock()
	e.heard.next = &heardErasures{number: e.heard.number + 1, erasures: erasures}
	e.heard = e.heard.next
	return erasures.MovedTo(e.markedAt)
}

func (e *Eraser) latestHeard() *heardErasures {
	e.hearing.Lock()
	defer e.hearing.Unlock()
	return e.heard
}

// markGuard keeps erased users out of the marks for pairs that are read after it was made.
type markGuard struct {
	eraser     *Eraser
	unfinished store.Erasures
	// since is what the process had heard before it asked for unfinished.
	since *heardErasures
}

func (e *Eraser) guardMarks(ctx context.Context) (markGuard, error) {
	if err := e.store.Redis.Acquire(ctx, e.reading, 1); err != nil {
		return markGuard{}, err
	}
	defer e.reading.Release(1)
	heard := e.latestHeard()
	if e.unfinishedAsOf != heard.number {
		_, unfinished, err := e.readUnfinished(ctx)
		if err != nil {
			return markGuard{}, err
		}
		e.unfinished = erasuresOf(unfinished)
		e.unfinishedAsOf = heard.number
	}
	return markGuard{eraser: e, unfinished: e.unfinished, since: heard}, nil
}

// mark passes those of the pairs that are not erased to markUsers, by event.
func (g markGuard) mark(pairs []Held, markUsers func(map[string][]string) error) error {
	g.eraser.hearing.Lock()
	defer g.eraser.hearing.Unlock()
	users := map[string][]string{}
	for _, held := range pairs {
		if !g.isErased(held) {
			users[held.Event] = append(users[held.Event], held.User)
		}
	}
	err := markUsers(users)
	g.eraser.markedAt = time.Now()
	return err
}

func (g markGuard) isErased(held Held) bool {
	for heard := g.since.next; heard != nil; heard = heard.next {
		if !heard.erasures.Latest(held.Event, held.User).IsZero() {
			return true
		}
	}
	return joinedBefore(held, &g.unfinished)
}
