package webtest

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rollcall/rollcall/internal/app/cli"
	"github.com/rollcall/rollcall/internal/app/sidecar"
	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
	"github.com/rollcall/rollcall/internal/testkit/slowlink"
)

// keepAliveProxy has nginx's default buffering, and a second in place of its minute of patience.
const keepAliveProxy = `
upstream rollcall { server %s; keepalive 4; }
server {
	listen %s;
	location / {
		proxy_pass http://rollcall;
		proxy_http_version 1.1;
		proxy_set_header Connection "";
		proxy_set_header Host $http_host;
		proxy_read_timeout 1s;
	}
}`

// openTerminal returns a pseudo-terminal, and a function that closes it and returns what it showed.
func openTerminal(t *testing.T) (terminal *os.File, shown func() string) {
	t.Helper()
	screen, err := os.OpenFile("/dev/ptmx", os.O_RDWR, 0)
	testkit.Must(t, err)
	t.Cleanup(func() { _ = screen.Close() })
	testkit.Must(t, unix.IoctlSetPointerInt(int(screen.Fd()), unix.TIOCSPTLCK, 0))
	number, err := unix.IoctlGetInt(int(screen.Fd()), unix.TIOCGPTN)
	testkit.Must(t, err)
	terminal, err = os.OpenFile(fmt.Sprintf("/dev/pts/%d", number), os.O_RDWR|syscall.O_NOCTTY, 0)
	testkit.Must(t, err)
	text := make(chan []byte, 1)
	go func() {
		all, _ := io.ReadAll(screen) // it ends with an error when the terminal closes
		text <- all
	}()
	return terminal, func() string {
		_ = terminal.Close()
		return string(<-text)
	}
}

// proxiedSite returns a sidecar, and the URL of an nginx in front of it.
func proxiedSite(t *testing.T, redisURL string) (s site, proxy string) {
	t.Helper()
	s, _ = sidecarSite(t, sidecar.Config{Redis: sidecar.RedisConfig{URL: redisURL}})
	upstream := strings.Trim(strings.TrimPrefix(s.url, "http:"), "/")
	return s, startNginxWith(t, func(address string) string { return fmt.Sprintf(keepAliveProxy, upstream, address) })
}

func TestAnErasesProgressReachesATerminalThroughNginx(t *testing.T) {
	link, err := slowlink.Start(redistest.Real(t).Addr, slowlink.Config{RoundTrip: 100 * time.Millisecond})
	testkit.Must(t, err)
	t.Cleanup(link.Close)
	s, proxy := proxiedSite(t, "redis://"+link.Addr())
	s.mark(`{"ids":[1,2,3]}`)
	terminal, shown := openTerminal(t)
	code := cli.Run(t.Context(), []string{"forget", "1", "2", "nobody", "--server", proxy}, t.Output(), terminal)
	if said := shown(); code != 0 || !strings.Contains(said, "0/3") {
		t.Errorf("forget exits %d with %q", code, said)
	}
	if left := get[struct{ IDs []string }](s, "v1/active").IDs; fmt.Sprint(left) != "[3]" {
		t.Errorf("the users left are %v", left)
	}
}

func TestOperationsOutlastTheReadTimeoutOfNginx(t *testing.T) {
	redis := redistest.Real(t)
	s, proxy := proxiedSite(t, redis.URL())
	s.mark(`{"ids":[1,2,3,4,"ann"]}`)
	s.mark(`{"ids":[1],"event":"review"}`)
	backup := filepath.Join(t.TempDir(), "backup")
	if code := cli.Run(t.Context(), []string{"backup", backup, "--server", proxy}, t.Output(), t.Output()); code != 0 {
		t.Fatalf("backup exits %d", code)
	}

	for _, c := range []struct {
		args       []string
		onTerminal bool
		out, err   string
	}{
		{[]string{"forget", "1", "nobody"}, false, "forgot", ""},
		{[]string{"forget", "ann"}, false, "forgot ann", ""},
		{[]string{"drop-event", "review", "--yes"}, false, "dropped", ""},
		{[]string{"reclaim"}, false, "removed", ""},
		{[]string{"restore", backup}, true, "restored", "restoring"},
		{[]string{"settings", "--keep-days", "800d"}, false, "800d", ""},
	} {
		var out, notes strings.Builder
		stderr, shown := io.Writer(&notes), notes.String
		if c.onTerminal {
			stderr, shown = openTerminal(t)
		}
		redis.Freeze()
		thawed := make(chan struct{})
		time.AfterFunc(1500*time.Millisecond, func() {
			redis.Thaw()
			close(thawed)
		})
		ctx, cancel := context.WithTimeout(t.Context(), pagePatience)
		code := cli.Run(ctx, append(c.args, "--server", proxy), &out, stderr)
		cancel()
		<-thawed
		if said := shown(); code != 0 || !strings.Contains(out.String(), c.out) || !strings.Contains(said, c.err) {
			t.Errorf("%v exits %d with %q and %q", c.args, code, out.String(), said)
		}
	}
	if left := get[struct{ IDs []string }](s, "v1/active").IDs; fmt.Sprint(left) != "[2 3 4]" {
		t.Errorf("the users left are %v", left)
	}
}
