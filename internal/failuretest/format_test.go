package failuretest

import (
	"strings"
	"testing"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/config"
	"github.com/rollcall/rollcall/internal/store"
)

// inEachFormat runs a test once for each storage format, in parallel.
func inEachFormat(t *testing.T, test func(*testing.T)) {
	for _, name := range []string{"format 1", "format 2"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t)
		})
	}
}

// formatOf is the format in which a test's processes make their namespace:
// the latest, unless it is within a subtest called "format 1".
func formatOf(t *testing.T) store.Format {
	if strings.Contains(t.Name()+"/", "/format_1/") {
		return store.Format1
	}
	return store.Format2
}

func inFormat(format store.Format) aggregator.Option {
	return func(c *config.Config) { c.NewFormat = int(format) }
}
