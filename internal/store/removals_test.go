package store

import (
	"math/rand/v2"
	"slices"
	"testing"
)

func TestErasesAreCountedOnceInWhateverOrderTheLanesGiveThem(t *testing.T) {
	const hour = 3600
	var times []int64
	for burst := range int64(8) {
		times = append(times, burst*hour, burst*hour+60, burst*hour+500)
	}
	want := []Removal{{First: 0, Last: 3*hour + 500, Count: 12}}
	for burst := int64(4); burst < 8; burst++ {
		want = append(want, Removal{First: burst * hour, Last: burst*hour + 500, Count: 3})
	}
	random := rand.New(rand.NewPCG(1, 2))
	for range 100 {
		random.Shuffle(len(times), func(i, j int) { times[i], times[j] = times[j], times[i] })
		var got []Removal
		for _, at := range times {
			got = withErase(got, Removal{First: at, Last: at, Count: 1})
		}
		if !slices.Equal(got, want) {
			t.Fatalf("erases at %v make %+v, want %+v", times, got, want)
		}
	}
}
