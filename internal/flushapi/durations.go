package flushapi

import (
	"slices"
	"time"
)

// Bounds are the longest times of the buckets of Durations: from a warm query to a request's time limit.
var Bounds = [...]time.Duration{
	100 * time.Microsecond, 250 * time.Microsecond, 500 * time.Microsecond,
	time.Millisecond, 2500 * time.Microsecond, 5 * time.Millisecond,
	10 * time.Millisecond, 25 * time.Millisecond, 50 * time.Millisecond,
	100 * time.Millisecond, 250 * time.Millisecond, 500 * time.Millisecond,
	time.Second, 2500 * time.Millisecond, 5 * time.Second, 10 * time.Second, 30 * time.Second,
}

// Durations counts work by how long it took. The last bucket has no bound.
type Durations [len(Bounds) + 1]uint64

// BucketOf returns an index into Durations.
func BucketOf(took time.Duration) int {
	bucket, _ := slices.BinarySearch(Bounds[:], took)
	return bucket
}
