package config

import "time"

// Connections is the timing and the limit of connections. Only tests change them.
type Connections struct {
	// Lease is how long a process may be cut off from Redis before its users leave.
	// Redis is told of one that is longer by Renewal, the time between two renewals.
	Lease, Renewal time.Duration
	// Grace is how long a user stays after their last connection has closed.
	Grace time.Duration
	// Batch is the least time between two sends of changes.
	Batch time.Duration
	// Limit is the most open connections in a process.
	Limit int

	// ManualLeases makes leases go by the aggregator's clock and not by Redis's. It suits a namespace of one process.
	ManualLeases bool
}

func defaultConnections() Connections {
	return Connections{
		Lease:   12 * time.Second,
		Renewal: 3 * time.Second,
		Grace:   5 * time.Second,
		Batch:   125 * time.Millisecond,
		Limit:   2_000_000,
	}
}
