package aggregator_test

import (
	"cmp"
	"flag"
	"fmt"
	"testing"
)

var seedCount = flag.Int("seeds", 0, "how many seeds each property test runs on each kind of server, in place of its usual few")

// eachSeed runs a subtest for each of some seeds. They run one after another, since a parallel
// subtest waits behind all other tests of the package, and its parent's time then says nothing.
func eachSeed(t *testing.T, first, usualCount int, test func(t *testing.T, seed int)) {
	t.Helper()
	if testing.Short() {
		usualCount = 1
	}
	for i := range cmp.Or(*seedCount, usualCount) {
		t.Run(fmt.Sprint("seed ", first+i), func(t *testing.T) { test(t, first+i) })
	}
}
