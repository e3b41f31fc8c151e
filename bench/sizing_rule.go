package main

// bucketLoad is one minute, hour or day that Redis holds.
type bucketLoad struct {
	users float64 // of an average event
	open  bool
}

// predictMemory is the sizing rule of docs/performance.md, in bytes. idRange is
// the highest small ID plus the number of names.
func predictMemory(buckets []bucketLoad, idRange, events, names float64) float64 {
	const userBytes, nameBytes, fewUsers, allocator = 2, 133, 1000, 1.25
	var perEvent float64
	for _, bucket := range buckets {
		if bucket.open && bucket.users >= fewUsers {
			perEvent += idRange / 8
		} else {
			perEvent += min(userBytes*bucket.users, idRange/8)
		}
	}
	return allocator * (events*perEvent + nameBytes*names)
}
