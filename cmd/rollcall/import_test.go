package main

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/rollcall/rollcall/internal/testkit/redistest"
)

// output runs a client command with some standard input, and returns what it prints.
func (s *server) output(stdin string, args ...string) string {
	s.t.Helper()
	cmd := command(s.t, []string{"ROLLCALL_SERVER=" + s.url}, args...)
	var stderr strings.Builder
	cmd.Stdin, cmd.Stderr = strings.NewReader(stdin), &stderr
	stdout, err := cmd.Output()
	if err != nil {
		s.t.Fatalf("rollcall %q: %v: %s", args, err, &stderr)
	}
	return string(stdout)
}

// load imports a log with the columns id, time and event.
func (s *server) load(log string, flags ...string) {
	s.t.Helper()
	s.output(log, append([]string{"import", "-", "--id-column", "id", "--time-column", "time", "--event-column", "event"}, flags...)...)
}

func TestImportOfARealLogWithTextIDsTwice(t *testing.T) {
	path := redistest.SharedData(t, "wikipedia-readers.csv")
	s := serve(t, "--keep-days", "10000d", "--redis", redistest.Real(t).URL())
	for range 2 {
		s.expect("imported 63524 rows", "import", path, "--id-column", "uuid", "--time-column", "unix_seconds")
	}
	s.expect("10000", "count", "--period", "all")
	for i, want := range []int{1061, 1122, 1122, 1010, 876, 1050, 1229, 1164, 1145, 1214, 1028, 868, 926, 1187, 1161, 1166} {
		s.expect(strconv.Itoa(want), "count", "--period", fmt.Sprintf("2014-01-%02d", 7+i))
	}
}

func TestTimesWithoutAnOffsetAreInTheFlagsZone(t *testing.T) {
	s := serve(t, "--keep-days", "10000d", "--zone", "Asia/Kathmandu")
	s.load("id;time;event\n1;2025-03-04 23:00:00;a\n", "--time-zone", "Asia/Kathmandu")
	s.load("id;time;event\n2;04/03/2025 23:00;a\n", "--time-format", "%d/%m/%Y %H:%M", "--time-zone", "UTC")
	s.expect("1", "list", "--event", "a", "--period", "2025-03-04")
	s.expect("2", "list", "--event", "a", "--period", "2025-03-05")
}

func TestImportFitsItsRequestsToASmallBuffer(t *testing.T) {
	s := serve(t, "--keep-days", "10000d", "--max-buffer", "256KiB", "--redis", redistest.Real(t).URL())
	var log strings.Builder
	log.WriteString("id,time,event\n")
	for i := range 12_000 {
		log.WriteString("a-rather-long-name-" + strconv.Itoa(i) + ",2025-03-04,active\n")
	}
	s.load(log.String())
	s.expect("12000", "count", "--period", "all")
}
