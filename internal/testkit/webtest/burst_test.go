package webtest

import (
	"fmt"
	"net/http"
	"net/url"
	"os/exec"
	"slices"
	"sync"
	"testing"

	"github.com/rollcall/rollcall/internal/testkit"
)

const (
	burstUsers     = 3000
	requestsAtOnce = 64
)

// The listener's sockets hold a whole burst within the kernel's default limits,
// so this does not depend on when a busy machine lets the sidecar run.
func TestTheExamplesCountEveryUserOfABurst(t *testing.T) {
	ids := slices.Clone(awkwardIDs)
	forms := []string{"%d", "zoë-%d", "用户%d", "auth0|%d", "🙂 %d", "urn:x:%d"}
	for i := len(ids); i < burstUsers; i++ {
		ids = append(ids, fmt.Sprintf(forms[i%len(forms)], i))
	}
	for name, start := range map[string]func(*testing.T, site) string{
		"nginx": startNginxExample, "Express": startExpressExample, "Django": startDjangoExample,
	} {
		t.Run(name, func(t *testing.T) {
			s := statsDSite(t, "udp://127.0.0.1:0")
			visitAtOnce(t, start(t, s), ids)
			s.awaitMarks(marksByEvent{"active": ids})
			s.awaitRefusals(0)
		})
	}
}

// visitAtOnce sends one request for each user, so that no lost mark is made up for by another.
func visitAtOnce(t *testing.T, app string, ids []string) {
	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: requestsAtOnce}}
	defer client.CloseIdleConnections()
	var visitors sync.WaitGroup
	for first := range requestsAtOnce {
		visitors.Go(func() {
			for i := first; i < len(ids); i += requestsAtOnce {
				response, err := client.Get(app + "?user=" + url.QueryEscape(ids[i]))
				if err != nil {
					t.Error(err)
					return
				}
				_ = response.Body.Close()
				if response.StatusCode != http.StatusOK {
					t.Errorf("%q got %s", ids[i], response.Status)
					return
				}
			}
		})
	}
	visitors.Wait()
}

// startServerProcess runs a server that prints its port, until the test ends, and returns its URL.
func startServerProcess(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	output, err := cmd.StdoutPipe()
	testkit.Must(t, err)
	cmd.Stderr = t.Output()
	testkit.Must(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() }) // killed by now
	var port int
	_, err = fmt.Fscanln(output, &port)
	testkit.Must(t, err)
	return fmt.Sprintf("http://127.0.0.1:%d/", port)
}

func startExpressExample(t *testing.T, s site) string {
	return startServerProcess(t, nodeCommand(t, nil, `
		import express from "express";
		const app = express();
		app.use((req, res, next) => {
			req.user = { id: req.query.user };
			next();
		});
		`+replaced(t, exampleIn(t, "languages.md", "Express", "js"), "8125", s.statsDPort())+`
		app.get("/", (req, res) => res.end());
		const server = app.listen(0, "127.0.0.1", () => console.log(server.address().port));`))
}

func startDjangoExample(t *testing.T, s site) string {
	return startServerProcess(t, djangoCommand(t, s, `
from types import SimpleNamespace
from django.conf import settings
from django.core.servers.basehttp import ThreadedWSGIServer, WSGIRequestHandler
from django.core.wsgi import get_wsgi_application
from django.http import HttpResponse
from django.urls import path


def sign_in(get_response):
    def middleware(request):
        request.user = SimpleNamespace(is_authenticated=True, pk=request.GET["user"])
        return get_response(request)

    return middleware


class Server(ThreadedWSGIServer):
    request_queue_size = 128


settings.configure(
    SECRET_KEY="test", ROOT_URLCONF="__main__", ALLOWED_HOSTS=["127.0.0.1"], LOGGING_CONFIG=None,
    MIDDLEWARE=["django.middleware.common.CommonMiddleware", "__main__.sign_in", "__main__.rollcall"],
)
urlpatterns = [path("", lambda request: HttpResponse())]
server = Server(("127.0.0.1", 0), WSGIRequestHandler)
server.set_app(get_wsgi_application())
print(server.server_port, flush=True)
server.serve_forever()
`))
}
