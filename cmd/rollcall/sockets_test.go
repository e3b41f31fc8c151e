package main

import (
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

// socketFolder is short, as the path of a socket must be.
func socketFolder(t *testing.T) string {
	t.Helper()
	folder, err := os.MkdirTemp("", "rc")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = os.RemoveAll(folder) })
	return folder
}

func TestUnixSocketsFromStartToStop(t *testing.T) {
	t.Parallel()
	folder := socketFolder(t)
	web, sets := filepath.Join(folder, "http 1%.sock"), filepath.Join(folder, "statsd.sock")
	start := func() *server {
		s := serve(t, "--listen", "unix://"+web, "--statsd", "unixgram://"+sets, "--statsd-events", "active,course:*", "--data", filepath.Join(folder, "data"))
		s.url = "unix://" + web
		return s
	}
	killed := start()
	launch(t, "--listen", "unix://"+web).expectExit(1, "--listen", "in use")
	launch(t, "--statsd", "unixgram://"+sets).expectExit(1, "--statsd", "in use")
	killed.expect("ok", "health")
	killed.signal(syscall.SIGKILL)
	<-killed.exited

	s := start()
	for _, path := range []string{web, sets} {
		if file, err := os.Stat(path); err != nil || file.Mode() != fs.ModeSocket|0o666 {
			t.Errorf("%s: %v, %v; want a socket for every local user", path, file, err)
		}
	}
	if output, err := command(t, []string{"ROLLCALL_LISTEN=unix://" + web}, "health").CombinedOutput(); err != nil {
		t.Errorf("health by the server's variable: %v: %s", err, output)
	}
	if _, err := s.client("mark", "ann"); err != nil {
		t.Fatal(err)
	}
	sender, err := net.Dial("unixgram", sets)
	if err != nil {
		t.Fatal(err)
	}
	defer sender.Close()
	for id := range 100 {
		if _, err := fmt.Fprintf(sender, "active:%d|s\nactive:bob|s|#event:course:1\nreview:1|s", id); err != nil {
			t.Fatal(err)
		}
	}
	s.signal(syscall.SIGTERM)
	s.expectExit(0, "not in --statsd-events")
	if left, _ := filepath.Glob(filepath.Join(folder, "*.sock")); len(left) > 0 {
		t.Errorf("%q are left", left)
	}
	s.expectRefusal("no answer from unix://"+web, "count")

	s = start()
	s.expect("101", "count", "--last", "1h")
	s.expect("bob", "list", "--last", "1h", "--event", "course:1")
	s.expect("active course:1", "events")
}

func TestBadSocketFlagsNameTheCause(t *testing.T) {
	t.Parallel()
	folder := socketFolder(t)
	file := filepath.Join(folder, "notes")
	if err := os.WriteFile(file, []byte("mine"), 0o600); err != nil {
		t.Fatal(err)
	}
	for flags, cause := range map[string]string{
		"--listen unix://" + file:                                   "not a socket",
		"--statsd unixgram://" + file:                               "not a socket",
		"--listen unix://rollcall.sock":                             "unix:///run/",
		"--statsd unixgram:" + file:                                 "unixgram:///run/",
		"--listen unix://" + folder + "/none/s":                     "no such file or directory",
		"--listen unix:///" + strings.Repeat("a", 200):              "the path has 201 bytes",
		"--statsd 127.0.0.1:0":                                      "use udp://HOST:PORT",
		"--statsd udp://127.0.0.1:":                                 "use udp://HOST:PORT",
		"--statsd udp://127.0.0.1:0/":                               "use udp://HOST:PORT",
		"--statsd udp://127.0.0.1":                                  "missing port",
		"--statsd udp://127.0.0.1:0 --statsd-events a*b":            "not a valid pattern",
		"--statsd-events review":                                    "need --statsd",
		"--listen unix://" + folder + "/s --token t --mark-token t": "equals",
	} {
		launch(t, strings.Fields(flags)...).expectExit(1, cause)
	}
	if content, err := os.ReadFile(file); string(content) != "mine" {
		t.Errorf("the file now has %q, %v", content, err)
	}
}
