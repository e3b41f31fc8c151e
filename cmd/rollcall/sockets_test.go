package main

import (
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/rollcall/rollcall/internal/testkit/redistest"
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

func TestEveryStatsDAddressListens(t *testing.T) {
	t.Parallel()
	folder := socketFolder(t)
	data, path := filepath.Join(folder, "data"), filepath.Join(folder, "a.sock")
	s := serve(t, "--data", data, "--statsd", "udp://127.0.0.1:0", "--statsd", "unixgram://"+path, "--statsd", "udp://127.0.0.1:0")
	logged := regexp.MustCompile(`as marks","address":"([^"]+)"`).FindAllStringSubmatch(s.log(), -1)
	if len(logged) != 3 {
		t.Fatalf("want three addresses in the log: %s", s.log())
	}
	sendToEach := func(id string) {
		for i, network := range []string{"udp", "unixgram", "udp"} {
			sender, err := net.Dial(network, logged[i][1])
			if err != nil {
				t.Fatal(err)
			}
			if _, err := fmt.Fprintf(sender, "active:%s%d|s\nactive:a|s:b|s", id, i); err != nil {
				t.Fatal(err)
			}
			_ = sender.Close()
		}
	}
	sendToEach("early")
	for route, want := range map[string]string{
		"/v1/status": `"statsd":{"datagrams":3,"marks":3,`,
		"/metrics":   `rollcall_statsd_refused_total{cause="ambiguous"} 3`,
	} {
		redistest.Eventually(t, patience, func() error {
			response, err := http.Get(s.url + route)
			if err != nil {
				return err
			}
			defer response.Body.Close()
			body, err := io.ReadAll(response.Body)
			if err == nil && !strings.Contains(string(body), want) {
				return fmt.Errorf("%s lacks %s: %s", route, want, body)
			}
			return err
		})
	}

	// These wait in the sockets when the shutdown begins.
	s.signal(syscall.SIGSTOP)
	sendToEach("late")
	s.signal(syscall.SIGTERM)
	s.signal(syscall.SIGCONT)
	s.expectExit(0)
	serve(t, "--data", data).expect("6", "count", "--last", "1h")

	// The variable takes a list, and an address that fails leaves no file of the others.
	variable := "ROLLCALL_STATSD=unixgram://" + path + ",udp://127.0.0.1"
	output, err := command(t, []string{variable}, "serve", "--ephemeral", "--listen", "127.0.0.1:0").CombinedOutput()
	if err == nil || !strings.Contains(string(output), `--statsd "udp://127.0.0.1": `) {
		t.Errorf("with %s: %v: %s", variable, err, output)
	}
	if _, err := os.Stat(path); err == nil {
		t.Errorf("%s is left", path)
	}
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
