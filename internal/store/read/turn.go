package read

import (
	"runtime"
	"time"
)

const (
	// turnTime is how long a read may work before it needs a turn, and then for how long it keeps one.
	turnTime = 2 * time.Millisecond
	// longestWait ends the wait for a turn, so that no query depends on another's progress.
	longestWait = time.Second
)

// turns has an item for each long read that is working on pages, in any namespace of the process. It leaves one
// processor free. While all are busy, Go looks at the network only every 10 ms, and then puts an app's request
// behind every query that is waiting to run.
var turns = make(chan struct{}, max(1, runtime.GOMAXPROCS(0)-1))

// turn is one read's use of turns. A short read never takes one, and so never waits for a long one.
type turn struct {
	// worked is the length of the read's earlier stretches of work.
	worked time.Duration
	// began is the start of the present stretch, or the zero time between two.
	began  time.Time
	isHeld bool
}

// work comes before each piece of work. A long read waits there for a turn, or lets others have theirs.
func (t *turn) work() {
	switch {
	case t.began.IsZero():
	case time.Since(t.began) < turnTime:
		return
	default:
		t.pause()
	}
	if t.worked >= turnTime {
		t.isHeld = takeTurn()
	}
	t.began = time.Now()
}

// pause gives up the turn, if the read has one. It comes before any wait for Redis, and when the read ends.
func (t *turn) pause() {
	if t.began.IsZero() {
		return
	}
	t.worked += time.Since(t.began)
	t.began = time.Time{}
	if t.isHeld {
		t.isHeld = false
		<-turns
	}
}

func takeTurn() (taken bool) {
	select {
	case turns <- struct{}{}:
		return true
	case <-time.After(longestWait):
		return false
	}
}
