package cli

import (
	"fmt"
	"slices"

	"github.com/rollcall/rollcall/aggregator"
)

// warn prints each warning once, however many replies repeat it.
func (c console) warn(warnings []aggregator.Warning) {
	for _, warning := range warnings {
		c.reportOnce(fmt.Sprintf("warning: %s (%s)", warning.Message, warning.Code))
	}
}

func (c console) reportOnce(message string) {
	if !c.reported[message] {
		c.reported[message] = true
		c.report(message)
	}
}

func mergeWarnings(known, more []aggregator.Warning) []aggregator.Warning {
	for _, warning := range more {
		if !slices.Contains(known, warning) {
			known = append(known, warning)
		}
	}
	return known
}
