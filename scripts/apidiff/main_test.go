package main

import (
	"os"
	"strings"
	"testing"
	"testing/fstest"
)

// module has a public package lib, an internal one, and a public one that uses the first.
func module(t *testing.T, public, internal string) string {
	t.Helper()
	dir := t.TempDir()
	err := os.CopyFS(dir, fstest.MapFS{
		"go.mod":           {Data: []byte("module m\ngo 1.26")},
		"lib/a.go":         {Data: []byte(`package lib; import "m/internal/in"; var _ = in.Used; ` + public)},
		"internal/in/a.go": {Data: []byte("package in; const Used = 0; " + internal)},
		"user/a.go":        {Data: []byte(`package user; import "m/lib"; func Show(lib.Count) {}`)},
	})
	if err != nil {
		t.Fatal(err)
	}
	return dir
}

func TestBreaks(t *testing.T) {
	const (
		count = "type Count struct{ Users int }; func (Count) Sum() {}; "
		start = "func Start() {}; "
		alias = "type Count = in.Total; "
		sum   = "func (Total) Sum() {}; "
	)
	old := module(t, count+start, "")
	for name, c := range map[string]struct{ public, internal, want string }{
		"an addition":                  {count + start + "func Stop() {}", "", ""},
		"Start removed":                {count, "", "lib: Start: removed"},
		"a faithful alias":             {alias + start, sum + "type Total struct{ Users int }", ""},
		"an alias with another field":  {alias + start, sum + "type Total struct{ Users int64 }", "lib: Count.Users: changed from int to int64"},
		"an alias that lacks a method": {alias + start, "type Total struct{ Users int }", "lib: Count.Sum: removed"},
	} {
		t.Run(name, func(t *testing.T) {
			found, err := breaks(old, module(t, c.public, c.internal), []string{"./lib", "./user"})
			if got := strings.Join(found, "\n"); got != c.want || err != nil {
				t.Errorf("found %q and error %v, want %q", got, err, c.want)
			}
		})
	}
}

func TestATypeThatIsAnAliasInBothCopiesIsCompared(t *testing.T) {
	const alias = "type Count = in.Total"
	const sum, size = "func (*Total) Sum() {}; ", "func (Total) Size() {}; "
	old := module(t, alias, sum+size+"type Total struct{ Users int }")
	for internal, want := range map[string]string{
		sum + size + "type Total struct{ Users, More int }": "",
		sum + size + "type Total struct{ People int }":      "lib: Count.Users: removed",
		size + "type Total struct{ Users int }":             "lib: Count.Sum: removed",
		sum + "type Total struct{ Users int }":              "lib: Count.Size: removed",
	} {
		found, err := breaks(old, module(t, alias, internal), []string{"./lib", "./user"})
		if got := strings.Join(found, "\n"); got != want || err != nil {
			t.Errorf("%s: found %q and error %v, want %q", internal, got, err, want)
		}
	}
}

func TestAnAliasIsComparedWithTheTypeThatReplacesIt(t *testing.T) {
	old := module(t, "type Count = in.Total", "type Total struct{ Users int }")
	for public, want := range map[string]string{
		"type Count struct{ Users int `json:\"count\"` }": "",
		"type Count struct{ People int }":                 "lib: Count.Users: removed",
	} {
		found, err := breaks(old, module(t, public, ""), []string{"./lib", "./user"})
		if got := strings.Join(found, "\n"); got != want || err != nil {
			t.Errorf("%s: found %q and error %v, want %q", public, got, err, want)
		}
	}
}

func TestOnlyARowOfTheNextReleaseAnnouncesABreak(t *testing.T) {
	for text, announced := range map[string]bool{
		"| `Count.Sum` is gone. | Add them up. |":     true,
		"| `lib.Count.Sum` is gone. | Add them up. |": true,
		"":                           false,
		"`Count.Sum` is faster.":     false,
		"| `Count.Sum` is gone. | |": false,
		"| `Total` is gone. | Use `Count.Sum`. |":                      false,
		"| `Count.Summary` and `Count` are gone. | Add them up. |":     false,
		"| `user.Count.Sum` is gone. | Add them up. |":                 false,
		"## Last release\n\n| `Count.Sum` is slower. | Add them up. |": false,
	} {
		missing := unannounced([]string{"lib: Count.Sum: removed"}, "# Changelog\n\n## Next release\n\n"+text+"\n")
		if (len(missing) == 0) != announced {
			t.Errorf("with %q, these are unannounced: %q", text, missing)
		}
	}
}
