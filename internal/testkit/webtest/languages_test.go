package webtest

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	datadog "github.com/DataDog/datadog-go/v5/statsd"

	"github.com/rollcall/rollcall/internal/api"
	"github.com/rollcall/rollcall/internal/app/sidecar"
	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
)

var awkwardIDs = []string{"0", "007", "auth0|42", "a|s|b", "urn:x:1", "zoë", `"q"\`, "ann@example.com#1", "18446744073709551617", "3f2504e0-4f89-41d3-9a0c-0305e82c3301"}

// marksByEvent is the plain map that answers are held against.
type marksByEvent map[string][]string

func seededMarks() marksByEvent {
	random, marks := rand.New(rand.NewPCG(17, 0)), marksByEvent{}
	for _, event := range []string{"active", "course:42", "course:日本語", "Signed Up"} {
		marks[event] = slices.Clone(awkwardIDs)
		for range 150 {
			marks[event] = append(marks[event], fmt.Sprint(random.IntN(400)))
		}
	}
	return marks
}

// overEachSocket runs a test on a sidecar with a UDP listener, and on one with a Unix socket.
func overEachSocket(t *testing.T, test func(t *testing.T, s site, isUnix bool)) {
	t.Run("udp", func(t *testing.T) { test(t, statsDSite(t, "udp://127.0.0.1:0"), false) })
	t.Run("unix", func(t *testing.T) {
		folder, err := os.MkdirTemp("", "rc") // the test's own may be too long a path
		testkit.Must(t, err)
		t.Cleanup(func() { _ = os.RemoveAll(folder) })
		test(t, statsDSite(t, "unixgram://"+filepath.Join(folder, "s")), true)
	})
}

func statsDSite(t *testing.T, address string) site {
	s, _ := sidecarSite(t, sidecar.Config{StatsD: sidecar.StatsDConfig{Addresses: []string{address}, Events: []string{"active", "course:*", "Signed Up"}}})
	return s
}

// awaitMarks waits until the sidecar has exactly these users in exactly these events.
func (s site) awaitMarks(want marksByEvent) {
	s.t.Helper()
	redistest.Eventually(s.t, pagePatience, func() error {
		counts := get[struct{ Counts map[string]int }](s, "v1/counts?last=1h&events=*").Counts
		if events := slices.Sorted(maps.Keys(counts)); !slices.Equal(events, slices.Sorted(maps.Keys(want))) {
			return fmt.Errorf("the events are %q", events)
		}
		for event, ids := range want {
			got := get[struct{ IDs []string }](s, "v1/active?last=1h&limit=100000&event="+url.QueryEscape(event)).IDs
			slices.Sort(got)
			if !slices.Equal(got, slices.Compact(slices.Sorted(slices.Values(ids)))) {
				return fmt.Errorf("%s has %d users, %.500s, want %.500s", event, len(got), fmt.Sprint(got), fmt.Sprint(ids))
			}
		}
		return nil
	})
}

// awaitRefusals waits until the listener has refused so many placeholders, and nothing else.
func (s site) awaitRefusals(placeholders uint64) {
	s.t.Helper()
	redistest.Eventually(s.t, pagePatience, func() error {
		refused := get[struct{ StatsD api.StatsDCounts }](s, "v1/status").StatsD.Refused
		if !maps.Equal(refused, map[string]uint64{"placeholder": placeholders, "malformed": 0, "ambiguous": 0, "sampled": 0, "oversized": 0, "not_taken": 0}) {
			return fmt.Errorf("refused %v", refused)
		}
		return nil
	})
}

func (s site) statsDPort() string {
	_, port, err := net.SplitHostPort(s.statsd)
	testkit.Must(s.t, err)
	return port
}

func TestDatadogGoMarksThroughEachSocket(t *testing.T) {
	overEachSocket(t, func(t *testing.T, s site, isUnix bool) {
		address := s.statsd
		if isUnix {
			address = "unix://" + address
		}
		client, err := datadog.New(address, datadog.WithTags([]string{"env:test"}), datadog.WithWriteTimeout(pagePatience))
		testkit.Must(t, err)
		marks := seededMarks()
		for event, ids := range marks {
			for _, id := range ids {
				testkit.Must(t, client.Set("active", id, []string{"event:" + event}, 1))
			}
		}
		testkit.Must(t, client.Set("Signed Up", "by name", nil, 1))
		marks["Signed Up"] = append(marks["Signed Up"], "by name")
		testkit.Must(t, client.Set("visitors", "7", nil, 1))
		testkit.Must(t, client.Incr("active", nil, 1))
		testkit.Must(t, client.SimpleEvent("deployed", "a|b\nc"))
		testkit.Must(t, client.SimpleServiceCheck("db", datadog.Ok))
		testkit.Must(t, client.Close())
		s.awaitMarks(marks)
		s.awaitRefusals(0)
	})
}

// nodeCommand runs a module that finds its input, as JSON, in the constant "input".
func nodeCommand(t *testing.T, input any, module string) *exec.Cmd {
	t.Helper()
	root := redistest.Root(t)
	if _, err := os.Stat(filepath.Join(root, "node_modules", "hot-shots")); err != nil {
		t.Skip("needs Node and `npm ci`")
	}
	encoded, err := json.Marshal(input)
	testkit.Must(t, err)
	cmd := exec.CommandContext(t.Context(), "node", "--input-type=module", "--eval", fmt.Sprintf("const input = %s;\n%s", encoded, module))
	cmd.Dir, cmd.Env = root, []string{"PATH=" + os.Getenv("PATH")}
	return cmd
}

func runNode(t *testing.T, input any, module string) string {
	t.Helper()
	output, err := nodeCommand(t, input, module).CombinedOutput()
	if err != nil {
		t.Fatalf("node: %v\n%s", err, output)
	}
	return string(output)
}

// replaced fails if the docs no longer have the text.
func replaced(t *testing.T, code, old, replacement string) string {
	t.Helper()
	if strings.Count(code, old) != 1 {
		t.Fatalf("want %q once in:\n%s", old, code)
	}
	return strings.Replace(code, old, replacement, 1)
}

func TestTheExpressExampleMarksThroughEachSocket(t *testing.T) {
	overEachSocket(t, func(t *testing.T, s site, isUnix bool) {
		target := fmt.Sprintf(`protocol: "uds", path: %q`, s.statsd)
		if !isUnix {
			target = `host: "127.0.0.1", port: ` + s.statsDPort()
		}
		marks := marksByEvent{"active": seededMarks()["active"], "course:日本語": awkwardIDs}
		output := runNode(t, marks, `
			import express from "express";
			import { once } from "node:events";
			const app = express();
			app.use((req, res, next) => {
				if (req.query.user) req.user = { id: req.query.user };
				next();
			});
			`+replaced(t, exampleIn(t, "languages.md", "Express", "js"), `host: "127.0.0.1", port: 8125`, target)+`
			app.get("/", (req, res) => res.end());
			const server = app.listen(0, "127.0.0.1");
			await once(server, "listening");
			for (const user of ["", ...input.active]) await fetch("http://127.0.0.1:" + server.address().port + "/?" + new URLSearchParams({ user }));
			for (const id of input["course:日本語"]) statsd.set("active", id, ["event:course:日本語"]);
			statsd.set("active", undefined);
			statsd.close(() => process.exit());`)
		if output != "" {
			t.Errorf("the app printed %s", output)
		}
		s.awaitMarks(marks)
		s.awaitRefusals(1)
	})
}

func TestTheTenantExampleSkipsRefusedRequests(t *testing.T) {
	s := statsDSite(t, "udp://127.0.0.1:0")
	output := runNode(t, []string{"1?user=ann&status=200", "1?user=eve&status=403", "9?user=eve&status=404", "1?user=bob&status=201"}, `
		import express from "express";
		import { StatsD } from "hot-shots";
		import { once } from "node:events";
		const statsd = new StatsD({ host: "127.0.0.1", port: `+s.statsDPort()+`, maxBufferSize: 1400 });
		const app = express();
		`+exampleIn(t, "languages.md", "An event per tenant", "js")+`
		app.get("/courses/:course", (req, res) => {
			req.user = { id: req.query.user };
			res.sendStatus(Number(req.query.status));
		});
		const server = app.listen(0, "127.0.0.1");
		await once(server, "listening");
		for (const path of input) await fetch("http://127.0.0.1:" + server.address().port + "/courses/" + path);
		statsd.close(() => process.exit());`)
	if output != "" {
		t.Errorf("the app printed %s", output)
	}
	s.awaitMarks(marksByEvent{"course:1": {"ann", "bob"}})
}

// djangoCommand runs the manual's middleware for a site, followed by a program.
func djangoCommand(t *testing.T, s site, program string, args ...string) *exec.Cmd {
	t.Helper()
	pythons := []string{"python3", "/usr/bin/python3"}
	found := slices.IndexFunc(pythons, func(python string) bool {
		return exec.CommandContext(t.Context(), python, "-c", "import django").Run() == nil
	})
	if found < 0 {
		t.Skip("needs Python with Django")
	}
	example := replaced(t, exampleIn(t, "languages.md", "Django", "python"), "8125", s.statsDPort())
	return exec.CommandContext(t.Context(), pythons[found], append([]string{"-c", example + program}, args...)...)
}

func TestTheDjangoExampleMarks(t *testing.T) {
	s := statsDSite(t, "udp://127.0.0.1:0")
	ids := []string{"1", "2", "42", "1", "9007199254740993"}
	program := `
import sys
import django
from django.conf import settings
from django.core.management import call_command
from django.http import HttpResponse
from django.test import Client
from django.urls import path

settings.configure(
    SECRET_KEY="test", ROOT_URLCONF="__main__", ALLOWED_HOSTS=["testserver"],
    DATABASES={"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": ":memory:"}},
    INSTALLED_APPS=["django.contrib." + app for app in ("auth", "contenttypes", "sessions")],
    MIDDLEWARE=["django.contrib.sessions.middleware.SessionMiddleware", "django.contrib.auth.middleware.AuthenticationMiddleware", "__main__.rollcall"],
)
django.setup()
call_command("migrate", verbosity=0)
urlpatterns = [path("", lambda request: HttpResponse())]
from django.contrib.auth.models import User

client = Client()
assert client.get("/").status_code == 200
for pk in sys.argv[1:]:
    client.force_login(User.objects.get_or_create(pk=pk, username=pk)[0])
    assert client.get("/").status_code == 200
`
	if output, err := djangoCommand(t, s, program, ids...).CombinedOutput(); err != nil {
		t.Fatalf("python: %v\n%s", err, output)
	}
	s.awaitMarks(marksByEvent{"active": ids})
	s.awaitRefusals(0)
}

// startNginxExample returns the URL of the manual's block, before an app that takes the user from the query.
func startNginxExample(t *testing.T, s site) string {
	t.Helper()
	app := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if user := r.URL.Query().Get("user"); user != "" {
			w.Header().Set("X-User", user)
		}
	}))
	t.Cleanup(app.Close)
	block := replaced(t, exampleIn(t, "languages.md", "nginx", "nginx"), "8125", s.statsDPort())
	block = replaced(t, block, "http://127.0.0.1:3000", app.URL)
	return startNginxWith(t, func(address string) string { return replaced(t, block, "listen 8000", "listen "+address) })
}

func TestTheNginxExampleMarksFromAResponseHeader(t *testing.T) {
	s := statsDSite(t, "udp://127.0.0.1:0")
	proxy := startNginxExample(t, s)
	for _, user := range append([]string{""}, awkwardIDs...) {
		response, err := http.Get(proxy + "?user=" + url.QueryEscape(user))
		testkit.Must(t, err)
		_ = response.Body.Close()
		if response.StatusCode != http.StatusOK || response.Header.Get("X-User") != "" {
			t.Errorf("for %q the visitor got %s and %v", user, response.Status, response.Header)
		}
	}
	s.awaitMarks(marksByEvent{"active": awkwardIDs})
	s.awaitRefusals(0)
}

func TestTheBatchExampleOutlastsAFailureAndABadID(t *testing.T) {
	s, _ := sidecarSite(t, sidecar.Config{})
	target, err := url.Parse(s.url)
	testkit.Must(t, err)
	var requests atomic.Int32
	flaky := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if requests.Add(1) == 1 {
			http.Error(w, "restarting", http.StatusServiceUnavailable)
			return
		}
		httputil.NewSingleHostReverseProxy(target).ServeHTTP(w, r)
	}))
	defer flaky.Close()
	output := runNode(t, append([]string{"bad\nid"}, awkwardIDs...), replaced(t, exampleIn(t, "languages.md", "Batches over HTTP", "js"), "http://127.0.0.1:8080", flaky.URL)+`
		for (const id of input) seen.add(id);
		for (let id = 1; id <= 25_000; id++) seen.add(id);
		setInterval(() => seen.size + unsent.length === 0 && process.exit(), 20);
		setTimeout(() => process.exit(1), 60_000);`)
	if !strings.Contains(output, "restarting") || !strings.Contains(output, "control character") {
		t.Errorf("the example printed %s", output)
	}
	if requests.Load() < 4 {
		t.Errorf("%d requests, want the one that failed and three batches", requests.Load())
	}
	want := slices.Clone(awkwardIDs)
	for id := range 25_000 {
		want = append(want, fmt.Sprint(id+1))
	}
	s.awaitMarks(marksByEvent{"active": want})
}
