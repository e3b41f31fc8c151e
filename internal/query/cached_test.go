package query

import (
	"fmt"
	"strings"
	"testing"
)

// The cache keeps a name for each step of a question, and does not count its bytes.
func TestEachFilterHasAShortResultNameOfItsOwn(t *testing.T) {
	long := make([]string, MaxFilterEvents)
	for i := range long {
		long[i] = fmt.Sprint(strings.Repeat("語", 60), i)
	}
	names := map[string]bool{}
	for _, filter := range []Filter{{}, {only: "staff"}, {except: "staff"}, {only: ListOf(long)}, {only: ListOf(long[1:])}} {
		r := Reading{attempt: &Attempt{filter: filter}}
		name := r.resultName("count")
		if names[name] || len(name) > 32 || name != r.resultName("count") {
			t.Errorf("the name %.40q of %d bytes is taken, long, or another each time", name, len(name))
		}
		names[name] = true
	}
}
