package main

import (
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/coder/websocket"

	"github.com/rollcall/rollcall/aggregator/aggregatortest"
	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
)

// site is the app behind a real server, which WebSockets need.
type site struct {
	t     *testing.T
	app   *app
	clock *aggregatortest.Clock
	url   string
}

func newSite(t *testing.T, pingInterval time.Duration) site {
	app, clock := newTestApp(t)
	app.pingInterval = pingInterval
	server := httptest.NewServer(app.routes())
	t.Cleanup(server.Close)
	return site{t, app, clock, server.URL}
}

func (s site) send(method, path string, header http.Header, wantStatus int) (cookies []*http.Cookie) {
	s.t.Helper()
	request := testkit.Get(http.NewRequest(method, s.url+path, nil))(s.t)
	request.Header = header
	reply, err := http.DefaultClient.Do(request)
	testkit.Must(s.t, err)
	defer reply.Body.Close()
	if reply.StatusCode != wantStatus {
		s.t.Fatalf("%s %s = %s, want %d", method, path, reply.Status, wantStatus)
	}
	return reply.Cookies()
}

// signIn returns the header that a browser sends from then on.
func (s site) signIn(token string) http.Header {
	cookie := s.send(http.MethodPost, "/session", http.Header{"Authorization": {"Bearer " + token}}, http.StatusNoContent)[0]
	return http.Header{"Cookie": {cookie.Name + "=" + cookie.Value}}
}

func (s site) dial(course string, header http.Header, wantStatus int) *websocket.Conn {
	s.t.Helper()
	options := &websocket.DialOptions{HTTPHeader: header}
	socket, reply, err := websocket.Dial(s.t.Context(), s.url+"/courses/"+course+"/socket", options) //nolint:bodyclose // Dial does
	if reply == nil || reply.StatusCode != wantStatus {
		s.t.Fatalf("a socket for %s: %v, want the status %d", course, err, wantStatus)
	}
	if err == nil {
		s.t.Cleanup(func() { _ = socket.CloseNow() })
	}
	return socket
}

// awaitHere passes the grace again and again, since the server notices a socket in its own time.
func (s site) awaitHere(course string, want map[string]bool) {
	s.t.Helper()
	redistest.Eventually(s.t, time.Minute, func() error {
		s.clock.Advance(6 * time.Second)
		if got := get[struct{ Classmates map[string]bool }](s.t, s.app, "alan", "/courses/"+course).Classmates; !maps.Equal(got, want) {
			return fmt.Errorf("the classmates are %v, want %v", got, want)
		}
		return nil
	})
}

func TestASignOutClosesAllSocketsOfThatUserAlone(t *testing.T) {
	s := newSite(t, time.Hour)
	laptop, phone := s.signIn("ada"), s.signIn("ada")
	sockets := []*websocket.Conn{s.dial("spanish", laptop, 101), s.dial("spanish", phone, 101)}
	s.dial("spanish", s.signIn("grace"), 101)
	s.dial("music", s.signIn("alan"), 101)
	s.awaitHere("spanish", map[string]bool{"1": true, "2": true, "3": false})

	s.send(http.MethodDelete, "/session", laptop, http.StatusNoContent)
	for _, socket := range sockets {
		if _, _, err := socket.Read(t.Context()); websocket.CloseStatus(err) != websocket.StatusNormalClosure {
			t.Errorf("a socket ended with %v", err)
		}
	}
	s.awaitHere("spanish", map[string]bool{"1": false, "2": true, "3": false})
	s.dial("spanish", phone, http.StatusUnauthorized)
}

func TestASocketThatAnswersNoPingIsClosed(t *testing.T) {
	s := newSite(t, 500*time.Millisecond)
	s.dial("spanish", s.signIn("ada"), 101) // which answers pings only while it is read
	s.awaitHere("spanish", map[string]bool{"1": true, "2": false, "3": false})
	s.awaitHere("spanish", map[string]bool{"1": false, "2": false, "3": false})
}

func TestSocketsAndStreamsNeedASessionACourseAndTheAppsOwnOrigin(t *testing.T) {
	s := newSite(t, time.Hour)
	ada := s.signIn("ada")
	s.dial("spanish", nil, http.StatusUnauthorized)
	s.dial("latin", ada, http.StatusNotFound)
	s.send(http.MethodGet, "/courses/spanish/here", http.Header{}, http.StatusUnauthorized)
	s.send(http.MethodGet, "/courses/*/here", ada, http.StatusNotFound)
	s.send(http.MethodGet, "/admin/activity/v1/active", ada, http.StatusUnauthorized)
	ada.Set("Origin", "http://another.example")
	s.dial("spanish", ada, http.StatusForbidden)
}
