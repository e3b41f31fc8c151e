package main

import (
	"os"
	"strings"
	"testing"
	"testing/fstest"
)

// module has a public package flush, an internal one, and a public one that uses the first.
func module(t *testing.T, public, internal string) string {
	t.Helper()
	dir := t.TempDir()
	err := os.CopyFS(dir, fstest.MapFS{
		"go.mod":           {Data: []byte("module m\ngo 1.26")},
		"flush/a.go":       {Data: []byte(`package flush; import "m/internal/in"; var _ = in.Used; ` + public)},
		"internal/in/a.go": {Data: []byte("package in; const Used = 0; " + internal)},
		"user/a.go":        {Data: []byte(`package user; import "m/flush"; func Show(flush.Count) {}`)},
	})
	if err != nil {
		t.Fatal(err)
	}
	return dir
}

func TestBreaks(t *testing.T) {
	const (
		count  = "type Count struct{ Users int }; func (Count) Sum() {}; "
		start  = "func Start(in.Config) {}; "
		config = "type Config struct{ A int }; "
		alias  = "type Count = in.Total; "
		sum    = "func (Total) Sum() {}; "
	)
	old := module(t, count+start, config)
	for name, c := range map[string]struct{ public, internal, want string }{
		"an addition":                    {count + start + "func Stop() {}", config, ""},
		"other internal types for Start": {count + "func Start(in.Parts, int) {}", "type Parts struct{}", ""},
		"Start removed":                  {count, config, "flush: Start: removed"},
		"a faithful alias":               {alias + start, config + sum + "type Total struct{ Users int }", ""},
		"an alias with another field":    {alias + start, config + sum + "type Total struct{ Users int64 }", "flush: Count.Users: changed from int to int64"},
		"an alias that lacks a method":   {alias + start, config + "type Total struct{ Users int }", "flush: Count.Sum: removed"},
	} {
		t.Run(name, func(t *testing.T) {
			found, err := breaks(old, module(t, c.public, c.internal), []string{"./flush", "./user"})
			if got := strings.Join(found, "\n"); got != c.want || err != nil {
				t.Errorf("found %q and error %v, want %q", got, err, c.want)
			}
		})
	}
}
