package spool

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rollcall/rollcall/internal/buffer"
	"github.com/rollcall/rollcall/internal/testkit"
)

func TestAMergedEntryKeepsEachUsersTimeOnDisk(t *testing.T) {
	early, late := sample("1", "70000", "ann", "bob"), sample("5", "70000", "bob", "cy")
	late[0].Begun = late[0].Begun.Add(3 * time.Second)
	file := testkit.Get(encode("app", buffer.Compact(slices.Concat(early, late))))(t)
	entry := testkit.Get(decode("app", file))(t)[0]
	for _, id := range []string{"1", "5", "70000", "ann", "bob", "cy"} {
		want := early[0].Begun
		if late[0].Users.Has(id) {
			want = late[0].Begun
		}
		if got := entry.BegunFor(id); !got.Equal(want) {
			t.Errorf("%s was marked at %v, want %v", id, got, want)
		}
	}

	_, body, _ := strings.Cut(string(file), "\n")
	const delays = `"delays":[0,3000000000],"delay_of":"AAEBAAEB"`
	for _, wrong := range []string{`"delays":[0,3],"delay_of":"AAEB"`, `"delays":[0],"delay_of":"AAEBAAEB"`, `"delays":[3,0],"delay_of":"AAEBAAEB"`} {
		if _, err := decode("app", sealed(strings.Replace(body, delays, wrong, 1))); err == nil {
			t.Errorf("%s was taken in the place of %s", wrong, delays)
		}
	}
}
