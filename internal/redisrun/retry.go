package redisrun

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"
)

// MaxConflicts is how often a compare-and-set is tried before it fails with ErrConflict.
const MaxConflicts = 60

// ErrConflict is a compare-and-set that another process has won.
var ErrConflict = Fail(Conflict, errors.New("compare-and-set lost"))

// BackOff pauses after so many conflicts, at random so that the rivals part.
func BackOff(ctx context.Context, conflicts int) {
	if conflicts > 0 {
		Sleep(ctx, rand.N(time.Millisecond<<min(conflicts-1, 6)))
	}
}
