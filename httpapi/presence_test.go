package httpapi_test

import (
	"errors"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/httpapi"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
)

// offer mounts a handler with that scope for every request.
func (s *site) offer(path string, scope httpapi.Scope) {
	s.engine.GET(path, httpapi.Presence(s.agg, func(*gin.Context) (httpapi.Scope, error) { return scope, nil }))
}

func TestPresenceShowsNoMoreThanItsScope(t *testing.T) {
	onSite(t, redistest.Mini(t), http1, func(t *testing.T, s *site) {
		s.markAll("room:1", "ann", "bob", "cat")
		s.markAll("room:2", "dan")
		s.markAll("active", "eve")
		s.expect(200, "POST /v1/marks?sync=true", `{"event":"room:1","ids":["old"],"at":"`+time.Now().Add(-time.Hour).Format(time.RFC3339)+`"}`)
		s.offer("/room", httpapi.Scope{User: "ann", Event: "room:1", Everybody: true})
		s.offer("/friends", httpapi.Scope{User: "ann", Event: "room:1", IDs: []string{"bob", "", "ann", "zed"}})
		s.offer("/nil", httpapi.Scope{User: "ann", Event: "room:1"})
		s.offer("/empty", httpapi.Scope{User: "ann", Event: "room:1", IDs: []string{}})
		s.offer("/rooms", httpapi.Scope{User: "ann", Pattern: "room:*", Everybody: true})
		s.markAll("staff", "ann", "dan")
		s.markAll("plan:pro", "ann", "bob")
		s.offer("/guests", httpapi.Scope{User: "ann", Pattern: "room:*", Everybody: true, Except: []string{"staff"}})
		s.offer("/paying", httpapi.Scope{User: "ann", Event: "room:1", Everybody: true, Only: []string{"plan:*"}, Except: []string{"staff"}})
		s.offer("/hours", httpapi.Scope{User: "ann", Event: "room:1", Window: aggregator.Last(2 * time.Hour), IDs: []string{"old"}})

		for target, want := range map[string]string{
			"/room":                          `"ann","bob","cat"`,
			"/room?event=*&last=2h&room=own": `"ann","bob","cat"`,
			"/room?id=cat&id=dan":            `"cat"`,
			"/friends":                       `"ann","bob"`,
			"/friends?id=bob&id=cat":         `"bob"`,
			"/friends?id=cat":                ``,
			"/nil":                           ``,
			"/nil?id=ann":                    ``,
			"/empty":                         ``,
			"/rooms?by=event":                `"ann","bob","cat","dan"`,
			"/guests":                        `"bob","cat"`,
			"/guests?id=ann&id=bob":          `"bob"`,
			"/guests?except=&only=staff":     `"bob","cat"`,
			"/paying":                        `"bob"`,
			"/hours":                         `"old"`,
		} {
			if got := s.followAt(target).next("snapshot").data; got != `{"ids":[`+want+`],"more":false}` {
				t.Errorf("%s shows %s, want %s", target, got, want)
			}
		}

		friends := s.followAt("/friends")
		friends.next("snapshot")
		s.peer.markAll("room:1", "stranger")
		time.Sleep(3 * time.Second)
		s.peer.markAll("room:1", "zed")
		if got := friends.next("change").data; !strings.HasPrefix(got, `{"joined":["zed"],"left":[],"count":3,`) {
			t.Errorf("the friends' first change is %s", got)
		}
	})
}

func TestPresenceRefusesAScopeThatIsNotClear(t *testing.T) {
	s := newService(t)
	var scope func(*gin.Context) (httpapi.Scope, error)
	var logged string
	s.engine.GET("/here", func(c *gin.Context) {
		c.Next()
		logged = c.Errors.String()
	}, httpapi.Presence(s.agg, func(c *gin.Context) (httpapi.Scope, error) { return scope(c) }))

	for name, c := range map[string]struct {
		scope  httpapi.Scope
		status int
		logged string
	}{
		"nothing":                 {httpapi.Scope{}, 401, "Scope.User"},
		"a placeholder":           {httpapi.Scope{User: "undefined", Event: "a", Everybody: true}, 401, "Scope.User"},
		"no event":                {httpapi.Scope{User: "ann", Everybody: true}, 500, "Scope.Event"},
		"an event and a pattern":  {httpapi.Scope{User: "ann", Event: "a", Pattern: "*", Everybody: true}, 500, "Scope.Event"},
		"a pattern as the event":  {httpapi.Scope{User: "ann", Event: "secret:*", Everybody: true}, 400, "secret:*"},
		"everybody and no friend": {httpapi.Scope{User: "ann", Event: "a", Everybody: true, IDs: []string{}}, 500, "Scope.IDs"},
		"an empty filter":         {httpapi.Scope{User: "ann", Event: "a", Only: []string{}, Except: []string{"b"}}, 500, "no events"},
		"a bad filter":            {httpapi.Scope{User: "ann", Event: "a", Except: []string{"secret,*,"}}, 500, "secret"},
		"an expired sign-in":      {httpapi.Scope{User: "ann", Event: "a", Lifetime: -time.Second}, 403, "no longer"},
		"a window of days":        {httpapi.Scope{User: "ann", Event: "a", Window: aggregator.Last(100 * time.Hour)}, 400, "keep-minutes"},
	} {
		scope = func(*gin.Context) (httpapi.Scope, error) { return c.scope, nil }
		reply := s.send("GET /here", "")
		if reply.status != c.status || strings.Contains(reply.text, "secret") || !strings.Contains(logged, c.logged) {
			t.Errorf("%s: %d %s, and the log has %q; want %d and %q", name, reply.status, reply.text, logged, c.status, c.logged)
		}
	}

	allowed := httpapi.Scope{User: "ann", Event: "a", Everybody: true}
	scope = func(*gin.Context) (httpapi.Scope, error) { return allowed, errors.New("secret") }
	s.send("GET /here", "").expectRefusal(t, 403, "forbidden", "you may not")
	scope = func(c *gin.Context) (httpapi.Scope, error) {
		c.Status(http.StatusForbidden)
		return allowed, nil
	}
	s.send("GET /here", "").expectRefusal(t, 403, "forbidden", "")
	scope = func(c *gin.Context) (httpapi.Scope, error) {
		c.String(http.StatusNotFound, "no such room")
		return allowed, nil
	}
	if reply := s.send("GET /here", ""); reply.status != 404 || reply.text != "no such room" {
		t.Errorf("the scope's own reply became %d %s", reply.status, reply.text)
	}
}

func TestPresenceSendsNoWarningAndNoErrorsText(t *testing.T) {
	onSite(t, redistest.Mini(t), http1, func(t *testing.T, s *site) {
		s.markAll("tenant:secret", "7")
		s.offer("/here", httpapi.Scope{User: "ann", Event: aggregator.DefaultEvent, IDs: []string{"bob"}})
		s.offer("/new", httpapi.Scope{User: "ann", Event: "new", Everybody: true})
		admin, user := s.follow(""), s.followAt("/here")
		if got := admin.next("snapshot").data; !strings.Contains(got, "tenant:secret") {
			t.Fatalf("the test needs a warning that names another event, and got %s", got)
		}
		if got := user.next("snapshot").data; got != `{"ids":[],"more":false}` {
			t.Errorf("the user's snapshot is %s", got)
		}
		s.markAll("active", "stranger") // which ends the warning, and must not show
		admin.next("change")

		s.redis.Refuse()
		const hidden = `{"error":{"code":"redis_unavailable","message":"the server cannot say who is here now"}}`
		if got := user.next("trouble").data; got != hidden {
			t.Errorf("the trouble is %s", got)
		}
		if reply := s.send("GET /new", ""); reply.status != 503 || reply.text != hidden {
			t.Errorf("the refusal is %d %s", reply.status, reply.text)
		}
		s.redis.Heal()
		user.next("change")

		if err := s.agg.Close(t.Context()); err != nil {
			t.Fatal(err)
		}
		if last, _ := user.drain(); last.data != `ended (shutting_down): "the server cannot say who is here now"` {
			t.Errorf("the stream ended with %s", last.data)
		}
	})
}

func TestAUserWhoHasLostAccessLosesTheStream(t *testing.T) {
	onSite(t, redistest.Mini(t), http1, func(t *testing.T, s *site) {
		var isSignedOut atomic.Bool
		check := func(c *gin.Context) {
			if isSignedOut.Load() {
				c.AbortWithStatus(http.StatusUnauthorized)
			}
		}
		s.engine.Use(check)
		s.offer("/default", httpapi.Scope{User: "ann", Event: "a", Everybody: true})
		s.offer("/short", httpapi.Scope{User: "ann", Event: "a", Everybody: true, Lifetime: time.Minute})
		began := time.Now()
		short, usual := s.followAt("/short"), s.followAt("/default")
		go func() {
			if _, err := short.drain(); !errors.Is(err, io.EOF) || time.Since(began) > time.Minute {
				t.Errorf("the stream of a minute ended after %v with %v", time.Since(began), err)
			}
		}()
		isSignedOut.Store(true)
		_, err := usual.drain()
		if lasted := time.Since(began); !errors.Is(err, io.EOF) || lasted < 4*time.Minute || lasted > 5*time.Minute {
			t.Errorf("the stream ended after %v with %v", lasted, err)
		}
		s.expect(401, "GET /default", "")
	})
}

func TestOneUserCannotUseUpTheStreams(t *testing.T) {
	onSite(t, redistest.Mini(t), http1, func(t *testing.T, s *site) {
		s.engine.GET("/here", httpapi.Presence(s.agg, func(c *gin.Context) (httpapi.Scope, error) {
			return httpapi.Scope{User: c.Query("as"), Event: "room:" + c.Query("room"), Everybody: true}, nil
		}))
		var last *follower
		for range 32 {
			last = s.followAt("/here?as=ann&room=1")
		}
		s.send("GET /here?as=ann&room=2", "").expectRefusal(t, 429, "busy", "close a tab")
		s.followAt("/here?as=bob&room=1").next("snapshot")

		_ = last.body.Close()
		synctest.Wait()
		s.followAt("/here?as=ann&room=2").next("snapshot")
	})
}

// getWithLateBody sends a GET whose body, an empty object, comes after the delay. It returns the status.
func (s *site) getWithLateBody(target string, delay time.Duration) int {
	body, sender := io.Pipe()
	time.AfterFunc(delay, func() {
		_, _ = io.WriteString(sender, "{}")
		_ = sender.Close()
	})
	request, _ := http.NewRequest(http.MethodGet, "http://localhost"+target, body)
	request.ContentLength = 2
	response, err := s.client.Do(request)
	if err != nil {
		s.t.Error(err)
		return 0
	}
	defer response.Body.Close()
	return response.StatusCode
}

func TestALateBodyDoesNotPutOffTheEndOfAccess(t *testing.T) {
	onSite(t, redistest.Mini(t), http2, func(t *testing.T, s *site) {
		s.offer("/here", httpapi.Scope{User: "ann", Event: "a", Everybody: true, Lifetime: 2 * time.Second})
		if status := s.getWithLateBody("/here", time.Second); status != 200 {
			t.Errorf("within the lifetime the status is %d, want 200", status)
		}
		if status := s.getWithLateBody("/here", 3*time.Second); status != 403 {
			t.Errorf("after the lifetime the status is %d, want 403", status)
		}
	})
}

func TestRequestsThatAreStillArrivingCountAsStreamsOfTheirUser(t *testing.T) {
	onSite(t, redistest.Mini(t), http2, func(t *testing.T, s *site) {
		s.offer("/here", httpapi.Scope{User: "ann", Event: "a", Everybody: true})
		s.followAt("/here")
		var arriving sync.WaitGroup
		defer arriving.Wait()
		for range 31 {
			arriving.Go(func() { s.getWithLateBody("/here", 3*time.Second) })
		}
		time.Sleep(time.Second)
		if status := s.getWithLateBody("/here", 0); status != 429 {
			t.Errorf("the 33rd request has the status %d, want 429", status)
		}
	})
}
