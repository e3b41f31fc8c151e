package main

import (
	"math"
	"slices"
)

// bucketLoad is one minute, hour or day that Redis holds.
type bucketLoad struct {
	users float64 // of an average event
	open  bool
}

// predictMemory is the sizing rule of docs/performance.md, in bytes. idRange is
// the highest small ID plus the number of names.
func predictMemory(buckets []bucketLoad, idRange, events, names float64) float64 {
	const eventBytes, nameBytes, allocator, pageIDs, busyUsers = 130, 133, 1.25, 1e6, 1000
	pages := math.Ceil(idRange / pageIDs)
	areBusy := slices.ContainsFunc(buckets, func(b bucketLoad) bool { return b.users >= busyUsers*pages })
	total := eventBytes*events + nameBytes*names
	for _, bucket := range buckets {
		switch {
		case !areBusy:
			total += sheetBytes(bucket.users, events, pages)
		case bucket.open:
			total += events * idRange / 8
		default:
			total += events * min(2*bucket.users, idRange/8)
		}
	}
	return allocator * total
}

// sheetBytes is one bucket of small events.
func sheetBytes(users, events, pages float64) float64 {
	const userBytes, entryBytes, keyBytes, slots = 3, 8, 100, 64
	entries := events * min(users, pages)
	return userBytes*users*events + entryBytes*entries + keyBytes*min(entries, slots*pages)
}
