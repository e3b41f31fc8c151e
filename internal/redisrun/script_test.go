package redisrun_test

import (
	"io/fs"
	"os"
	"path"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"github.com/rollcall/rollcall/internal/redisrun"
	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
)

func TestOnlyThePreludeIndexesAScriptsInputs(t *testing.T) {
	inputs := regexp.MustCompile(`\b(KEYS|ARGV|keysTaken|argsTaken)\b`)
	internal := os.DirFS("..")
	checked := 0
	testkit.Must(t, fs.WalkDir(internal, ".", func(name string, _ fs.DirEntry, err error) error {
		if err != nil || path.Ext(name) != ".lua" || name == "redisrun/prelude.lua" {
			return err
		}
		checked++
		source, err := fs.ReadFile(internal, name)
		for i, line := range strings.Split(string(source), "\n") {
			if inputs.MatchString(line) {
				t.Errorf("%s:%d: read inputs into named variables with takeKeys and takeArgs: %s", name, i+1, line)
			}
		}
		return err
	}))
	if checked == 0 {
		t.Error("no script was found")
	}
}

func TestAScriptTakesItsInputsInOrder(t *testing.T) {
	script := redisrun.NewScript(`
		local firstKey = takeKeys(1)
		local first, count = takeArgs(2)
		local list, none = takeArgList(count), takeArgList(0)
		local left = argsLeft()
		return {firstKey, takeKeyList(keysLeft()), first, list, none, left, takeArgs(1)}`)
	redistest.Each(t, func(t *testing.T, server *redistest.Server) {
		call := script.Call([]string{"{k}1", "{k}2", "{k}3"}, "a", 2, "b", "c", "d")
		result := newRunner(server.Client()).Run(t.Context(), call)[0]
		want := redisrun.Reply{"{k}1", []any{"{k}2", "{k}3"}, "a", []any{"b", "c"}, []any{}, int64(1), "d"}
		if result.Err != nil || !reflect.DeepEqual(result.Reply, want) {
			t.Errorf("got %v, %v, want %v", result.Reply, result.Err, want)
		}
	})
}
