package main

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/zap/zaptest"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
)

// startApp serves the whole app on loopback until stop or the end of the test.
func startApp(t *testing.T, redisURL string) (url string, stop func()) {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	var served sync.WaitGroup
	served.Go(func() {
		defer listener.Close()
		if err := serve(ctx, listener, redisURL, zaptest.NewLogger(t)); err != nil {
			t.Errorf("serve: %v", err)
		}
	})
	stop = func() { cancel(); served.Wait() }
	t.Cleanup(stop)
	return "http://" + listener.Addr().String(), stop
}

func asAda(method, url, body string, wantStatus int) error {
	request, err := http.NewRequest(method, url, strings.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Authorization", "Bearer ada")
	reply, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer reply.Body.Close()
	if reply.StatusCode != wantStatus {
		return fmt.Errorf("%s %s = %s, want %d", method, url, reply.Status, wantStatus)
	}
	return nil
}

func TestAReviewGivesACurveWithNoSetUp(t *testing.T) {
	url, _ := startApp(t, "")
	if err := cmp.Or(asAda(http.MethodPost, url+"/reviews", hola, http.StatusNoContent), asAda(http.MethodGet, url+"/curve", "", http.StatusOK)); err != nil {
		t.Fatal(err)
	}
}

func TestShutdownDeliversTheLastMarks(t *testing.T) {
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		url, stop := startApp(t, s.URL())
		if err := asAda(http.MethodPost, url+"/reviews", hola, http.StatusNoContent); err != nil {
			t.Fatal(err)
		}
		stop()

		other, err := aggregator.New(s.Client())
		if err != nil {
			t.Fatal(err)
		}
		defer other.Close(t.Context())
		active, err := other.Active(t.Context(), aggregator.Last(time.Hour))
		if err != nil {
			t.Fatal(err)
		}
		if got := active.Count(); got != 1 {
			t.Errorf("another process counts %d users, want 1", got)
		}
	})
}

func TestBadRedisURLIsNotEchoed(t *testing.T) {
	_, _, err := openRedis("redis://user:hunter2@127.0.0.1:port")
	if err == nil || strings.Contains(err.Error(), "hunter2") {
		t.Errorf("error = %v, want a refusal without the password", err)
	}
}
