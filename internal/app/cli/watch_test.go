package cli

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

// script is a server that gives each connection the next of some replies, and then a refusal.
type script []string

// Replies that are not simply a stream.
const (
	down       = "down"
	thenSilent = "silence"
)

func (s *script) RoundTrip(request *http.Request) (*http.Response, error) {
	text := `{"error":{"code":"unauthorized","message":"the script has ended"}}`
	if len(*s) > 0 {
		text, *s = (*s)[0], (*s)[1:]
	}
	response := &http.Response{StatusCode: http.StatusOK, Header: http.Header{"Content-Type": {"text/event-stream"}}}
	switch {
	case text == down:
		return nil, errors.New("connection refused")
	case strings.HasPrefix(text, "{"):
		response.StatusCode = http.StatusServiceUnavailable
	}
	text, staysOpen := strings.CutSuffix(text, thenSilent)
	rest, end := io.Pipe()
	if staysOpen {
		context.AfterFunc(request.Context(), func() { end.CloseWithError(context.Cause(request.Context())) })
	} else {
		_ = end.Close()
	}
	response.Body = io.NopCloser(io.MultiReader(strings.NewReader(text), rest))
	return response, nil
}

// watchScript runs watch under a fake clock, until it gives up.
func watchScript(t *testing.T, replies script, args ...string) (stdout, stderr string, took time.Duration) {
	t.Setenv("ROLLCALL_SERVER", "http://localhost")
	http.DefaultClient.Transport = &replies
	defer func() { http.DefaultClient.Transport = nil }()
	synctest.Test(t, func(t *testing.T) {
		var code int
		began := time.Now()
		stdout, stderr, code = run(t, append([]string{"watch"}, args...)...)
		if code != exitFailure {
			t.Errorf("exit code = %d; stderr: %s", code, stderr)
		}
		took = time.Since(began)
	})
	return stdout, stderr, took
}

func sse(name, data string) string { return "event: " + name + "\ndata: " + data + "\n\n" }

func TestWatchPrintsEachChangeOnceAcrossConnections(t *testing.T) {
	replies := script{
		sse("snapshot", `{"ids":["1"],"more":true}`) + sse("snapshot", `{"ids":["=2"],"more":false}`) + ": keep-alive\n\n" + sse("later", "{}") +
			sse("trouble", `{"error":{"code":"redis_unavailable","message":"Redis is down"}}`) +
			sse("change", `{"joined":["a b"],"left":["1"],"count":2,"as_of":"2026-03-08T12:00:00.5+05:30"}`) + `event: change` + "\n" + `data: {"joined":["cut`,
		down,
		`{"error":{"code":"shutting_down","message":""}}`,
		sse("snapshot", `{"ids":["half"],"more":true}`) + thenSilent,
		sse("snapshot", `{"ids":["3","a b"],"more":false}`),
	}
	for flag, want := range map[string]string{
		"--last=1m": "joined 1\njoined =2\njoined a b\nleft 1\njoined 3\nleft =2\n",
		"--csv":     "change,id\njoined,1\njoined,'=2\njoined,a b\nleft,1\njoined,3\nleft,'=2\n",
		"--json": `{"joined":["1","=2"],"left":[],"count":2}` + "\n" + `{"joined":["a b"],"left":["1"],"count":2,"as_of":"2026-03-08T12:00:00.5+05:30"}` + "\n" +
			`{"joined":["3"],"left":["=2"],"count":2}` + "\n",
	} {
		stdout, stderr, _ := watchScript(t, replies, flag)
		if stdout != want {
			t.Errorf("watch %s printed %q, want %q", flag, stdout, want)
		}
		for _, mention := range []string{"Redis is down", "up to date again", "nothing for 45s", "the script has ended"} {
			if !strings.Contains(stderr, mention) {
				t.Errorf("stderr lacks %q: %s", mention, stderr)
			}
		}
	}
}

func TestWatchWaitsOnlyForAServerThatItHasReached(t *testing.T) {
	if _, stderr, took := watchScript(t, script{down}); took != 0 || !strings.Contains(stderr, "no answer") {
		t.Errorf("without a server, watch ended after %v with %q", took, stderr)
	}
	replies := append(script{sse("snapshot", `{"ids":[],"more":false}`)}, strings.Fields(strings.Repeat(down+" ", 100))...)
	if _, stderr, took := watchScript(t, replies); took < 10*time.Second || took > 31*time.Second || !strings.Contains(stderr, "no answer") {
		t.Errorf("after the server had gone, watch ended after %v with %q", took, stderr)
	}
}

func TestWatchByEventPrintsWhatEachEventLostBetweenConnections(t *testing.T) {
	replies := script{
		sse("snapshot", `{"ids":["1"],"more":true,"event":"=a","reset":true}`) + sse("snapshot", `{"ids":["2"],"more":false,"event":"=a"}`) +
			sse("snapshot", `{"ids":["1"],"more":false,"event":"b c","complete":true}`) +
			sse("change", `{"joined":["3"],"left":[],"event":"d","count":1,"as_of":"2026-03-08T12:00:00Z"}`),
		sse("snapshot", `{"ids":["half"],"more":false,"event":"=a","reset":true}`),
		sse("snapshot", `{"ids":["2"],"more":false,"event":"=a","reset":true}`) + sse("snapshot", `{"ids":["3"],"more":false,"event":"d","complete":true}`),
		sse("snapshot", `{"ids":[],"more":false,"event":"*","reset":true,"complete":true}`),
	}
	for flag, want := range map[string]string{
		"--connected": "joined 1\t=a\njoined 2\t=a\njoined 1\tb c\njoined 3\td\nleft 1\t=a\nleft 1\tb c\nleft 2\t=a\nleft 3\td\n",
		"--csv":       "change,id,event\njoined,1,'=a\njoined,2,'=a\njoined,1,b c\njoined,3,d\nleft,1,'=a\nleft,1,b c\nleft,2,'=a\nleft,3,d\n",
	} {
		if stdout, _, _ := watchScript(t, replies, "--by=event", flag); stdout != want {
			t.Errorf("watch %s printed %q, want %q", flag, stdout, want)
		}
	}
	stdout, _, _ := watchScript(t, replies, "--by=event", "--json")
	if want := `{"joined":["1","2"],"left":[],"event":"=a","count":2}` + "\n"; !strings.HasPrefix(stdout, want) {
		t.Errorf("watch --json printed %q, want first %q", stdout, want)
	}
}

// queryRecorder refuses every request, and keeps the query string of the last.
type queryRecorder struct {
	script
	query string
}

func (r *queryRecorder) RoundTrip(request *http.Request) (*http.Response, error) {
	r.query = request.URL.RawQuery
	return r.script.RoundTrip(request)
}

func TestWatchSendsItsFlags(t *testing.T) {
	t.Setenv("ROLLCALL_SERVER", "http://localhost")
	defer func() { http.DefaultClient.Transport = nil }()
	for want, args := range map[string][]string{
		"by=event&connected=true&event=a%2A&id=x%2Cy&id=z": {"--event=a*", "--by=event", "--connected", "--id=x,y", "--id=z"},
		"last=1m":                     {"--last=1m"},
		"except=staff%2Cbot&only=pro": {"--only=pro", "--except=staff", "--except=bot"},
	} {
		server := &queryRecorder{}
		http.DefaultClient.Transport = server
		_, stderr, _ := run(t, append([]string{"watch"}, args...)...)
		if server.query != want {
			t.Errorf("watch %q asked for %q, want %q; stderr: %s", args, server.query, want, stderr)
		}
	}
	// Leaving it out would follow everybody.
	if _, stderr, _ := run(t, "watch", "--id="); !strings.Contains(stderr, "--id is empty") {
		t.Errorf("watch with an empty ID printed %q", stderr)
	}
}
