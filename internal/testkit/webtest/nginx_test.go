package webtest

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/rollcall/rollcall/internal/app/sidecar"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
)

// nginxConfig leaves buffering and time limits at their defaults. The rest keeps nginx in its folder.
const nginxConfig = `
daemon off;
master_process off;
pid nginx.pid;
error_log stderr;
events {}
http {
	access_log off;
	client_body_temp_path body;
	proxy_temp_path proxy;
	fastcgi_temp_path fastcgi;
	uwsgi_temp_path uwsgi;
	scgi_temp_path scgi;
	%s
}`

// startNginx serves some locations on loopback until the test ends, and returns its URL.
func startNginx(t *testing.T, locations string) string {
	t.Helper()
	return startNginxWith(t, func(address string) string { return "server { listen " + address + "; " + locations + " }" })
}

// startNginxWith is startNginx for a whole http block.
func startNginxWith(t *testing.T, blockFor func(address string) string) string {
	t.Helper()
	nginx, err := exec.LookPath("nginx")
	if err != nil {
		t.Skip("needs nginx on PATH")
	}
	free, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	address, folder := free.Addr().String(), t.TempDir()
	_ = free.Close()
	if err := os.WriteFile(filepath.Join(folder, "nginx.conf"), fmt.Appendf(nil, nginxConfig, blockFor(address)), 0o600); err != nil {
		t.Fatal(err)
	}
	cmd := exec.CommandContext(t.Context(), nginx, "-p", folder, "-c", "nginx.conf", "-e", "stderr")
	cmd.Stderr = t.Output()
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = cmd.Wait() }) // killed by now
	redistest.Eventually(t, pagePatience, func() error {
		_, err := os.Stat(filepath.Join(folder, "nginx.pid")) // written once it has the port
		return err
	})
	return "http://" + address + "/"
}

func TestStreamPassesThroughNginxAndEndsAtShutdown(t *testing.T) {
	s, stop := sidecarSite(t, sidecar.Config{})
	// Newer versions speak HTTP/1.1 to the upstream by default, and older ones 1.0.
	proxy := startNginx(t, fmt.Sprintf("location /1.0/ { proxy_pass %[1]s; proxy_http_version 1.0; } location /1.1/ { proxy_pass %[1]s; proxy_http_version 1.1; }", s.url))
	s.mark(`{"ids":[7]}`)
	streams := []stream{openStream(t, proxy+"1.0/v1/active/changes"), openStream(t, proxy+"1.1/v1/active/changes")}
	for _, changes := range streams {
		if got := changes.next("snapshot"); got != `{"ids":["7"],"more":false}` {
			t.Errorf("snapshot = %s", got)
		}
	}
	s.mark(`{"ids":["ann"]}`)
	for _, changes := range streams {
		if got := changes.next("change"); !strings.HasPrefix(got, `{"joined":["ann"],"left":[],"count":2,`) {
			t.Errorf("change = %s", got)
		}
	}

	began := time.Now()
	stop()
	if time.Since(began) >= 2*time.Second { // when the sidecar would cut requests off
		t.Errorf("the shutdown took %v", time.Since(began))
	}
	for _, changes := range streams {
		for changes.lines.Scan() {
			t.Log(changes.lines.Text())
		}
		if err := changes.lines.Err(); err != nil {
			t.Errorf("the stream ended with %v", err)
		}
	}
}
