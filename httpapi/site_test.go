package httpapi_test

import (
	"bufio"
	"context"
	"encoding/json"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/httpapi"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
	"github.com/rollcall/rollcall/internal/testkit/rig"
)

// site is a service behind a server with time limits, under a fake clock, and a second process on its Redis.
type site struct {
	*service
	peer   *service
	redis  *redistest.FakeTime
	sent   *redistest.Recorder // by the service
	server *http.Server
	client *http.Client
}

const (
	http1 = "HTTP/1.1"
	http2 = "HTTP/2.0"
)

func onSite(t *testing.T, store *redistest.Server, protocol string, test func(*testing.T, *site)) {
	own, other := store.Client(), store.Client()
	s := &site{sent: redistest.Record(own), redis: redistest.UnderFakeTime(t, own, other)}
	s.redis.Run(func(t *testing.T) {
		eachSecond := aggregator.WithFlushInterval(time.Second)
		s.service = serviceOn(t, rig.Start(t, own, eachSecond))
		s.peer = serviceOn(t, rig.Start(t, other, eachSecond))

		var protocols http.Protocols
		protocols.SetHTTP1(protocol == http1)
		protocols.SetUnencryptedHTTP2(protocol == http2)
		s.server = &http.Server{Handler: s.engine, Protocols: &protocols, ReadTimeout: 5 * time.Second, WriteTimeout: 10 * time.Second, IdleTimeout: time.Minute}
		listener := make(httpapi.PipeListener)
		go func() { _ = s.server.Serve(listener) }()
		t.Cleanup(func() { _ = s.server.Close() })
		s.client = &http.Client{Transport: &http.Transport{Protocols: &protocols, DialContext: func(context.Context, string, string) (net.Conn, error) {
			client, conn := net.Pipe()
			listener <- conn
			return client, nil
		}}}
		test(t, s)
	})
}

// onBothProtocols is for what depends on the connection.
func onBothProtocols(t *testing.T, test func(*testing.T, *site)) {
	for _, protocol := range []string{http1, http2} {
		t.Run(strings.ReplaceAll(protocol, "/", ""), func(t *testing.T) { onSite(t, redistest.Mini(t), protocol, test) })
	}
}

// follower is a client of the stream.
type follower struct {
	t      *testing.T
	header http.Header
	body   io.Closer
	lines  *bufio.Reader
}

// event spells the field names again, as reply does.
type event struct {
	name, data string // a comment has no name

	IDs      []string `json:"ids"`
	More     bool     `json:"more"`
	Event    string   `json:"event"`
	Reset    bool     `json:"reset"`
	Joined   []string `json:"joined"`
	Left     []string `json:"left"`
	Count    int      `json:"count"`
	AsOf     string   `json:"as_of"`
	Warnings []notice `json:"warnings"`
	Error    notice   `json:"error"`
}

func (s *site) follow(query string) *follower {
	s.t.Helper()
	return s.followAt("/v1/active/changes?" + query)
}

func (s *site) followAt(target string) *follower {
	s.t.Helper()
	response, err := s.client.Get("http://localhost" + target)
	if err != nil {
		s.t.Fatal(err)
	}
	s.t.Cleanup(func() { _ = response.Body.Close() })
	if response.StatusCode != http.StatusOK {
		text, _ := io.ReadAll(response.Body)
		s.t.Fatalf("following %q: %s %s", target, response.Status, text)
	}
	return &follower{t: s.t, header: response.Header, body: response.Body, lines: bufio.NewReader(response.Body)}
}

// read returns an event or a comment. The error is io.EOF only after a reply that ended properly.
func (f *follower) read() (e event, err error) {
	for {
		line, err := f.lines.ReadString('\n')
		if err != nil || line == "\n" {
			return e, err
		}
		switch field, value, _ := strings.Cut(strings.TrimSuffix(line, "\n"), ": "); field {
		case "event":
			e.name = value
		case "":
			e.data = value
		case "data":
			e.data = value
			if err := json.Unmarshal([]byte(value), &e); err != nil {
				return e, err
			}
		default:
			f.t.Errorf("the stream has the line %q", line)
		}
	}
}

// next skips comments, for up to ten minutes.
func (f *follower) next(name string) event {
	f.t.Helper()
	for began := time.Now(); ; {
		e, err := f.read()
		if e.name == name && err == nil {
			return e
		}
		if e.name != "" || err != nil || time.Since(began) > 10*time.Minute {
			f.t.Fatalf("got %q %.200s, %v; want a %s", e.name, e.data, err, name)
		}
	}
}

// drain reads to the end, and returns the last event or comment and how the stream ended.
func (f *follower) drain() (last event, err error) {
	for began := time.Now(); time.Since(began) < 10*time.Minute; {
		e, err := f.read()
		if err != nil {
			return last, err
		}
		last = e
	}
	return last, nil
}
