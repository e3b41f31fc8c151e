package testkit

import (
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"strings"
	"testing"
)

// childVariable has, in a child process, the name of the one test that it runs.
const childVariable = "ROLLCALL_TEST_CHILD"

// InChildProcess runs a test of memory use in a process that runs nothing else, so that no other test's
// goroutines and garbage are measured. liveHeap returns the bytes that are reachable in that process.
//
// The child repeats whatever the test does before this call, so make it the first thing.
func InChildProcess(t *testing.T, test func(liveHeap func() int64)) {
	t.Helper()
	if os.Getenv(childVariable) == t.Name() {
		test(liveHeap)
		return
	}

	levels := strings.Split(t.Name(), "/")
	for i, name := range levels {
		levels[i] = "^" + regexp.QuoteMeta(name) + "$"
	}
	child := exec.CommandContext(t.Context(), Get(os.Executable())(t),
		"-test.run="+strings.Join(levels, "/"), "-test.v", fmt.Sprint("-test.short=", testing.Short()))
	child.Env = append(os.Environ(), childVariable+"="+t.Name())
	output, err := child.CombinedOutput()

	// The child's lines are marked, or tools would take them for this process's results.
	log := "the child process printed:\n| " + strings.ReplaceAll(string(output), "\n", "\n| ")
	switch {
	case err == nil && strings.Contains(log, "--- PASS: "+t.Name()+" "):
		t.Log(log)
	case err == nil && strings.Contains(log, "--- SKIP: "+t.Name()+" "):
		t.Skip(log)
	default:
		t.Fatalf("%s\nand ended with %v", log, err)
	}
}

func liveHeap() int64 {
	runtime.GC()
	runtime.GC() // the first only ages what pools hold
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}
