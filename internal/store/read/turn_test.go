package read

import "testing"

// TurnsTaken returns how many reads hold a turn.
func TurnsTaken() int { return len(turns) }

func TestOnlyALongReadWaitsForATurn(t *testing.T) {
	others := make([]turn, cap(turns))
	for i := range others {
		others[i].worked = turnTime
		others[i].work()
		defer others[i].pause()
	}

	var short turn
	short.work()
	if short.isHeld || short.began.IsZero() {
		t.Errorf("a short read is at %+v, want it at work without a turn", short)
	}

	long := turn{worked: turnTime}
	atWork := make(chan struct{})
	go func() {
		long.work()
		close(atWork)
	}()
	others[0].pause()
	<-atWork
	defer long.pause()
	if !long.isHeld || len(turns) != cap(turns) {
		t.Errorf("a long read is at %+v with %d of %d turns taken, want it to have the one given up", long, len(turns), cap(turns))
	}
}
