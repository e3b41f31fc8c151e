package query

import "testing"

// LimitBatches lets a small export meet the limits of a large one.
func LimitBatches(t *testing.T, steps, keys int, bytes int64) {
	oldSteps, oldKeys, oldBytes := batchSteps, batchKeys, batchBytes
	t.Cleanup(func() { batchSteps, batchKeys, batchBytes = oldSteps, oldKeys, oldBytes })
	batchSteps, batchKeys, batchBytes = steps, keys, bytes
}
