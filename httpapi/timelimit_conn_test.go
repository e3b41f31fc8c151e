package httpapi

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/rollcall/rollcall/internal/api"
)

// pipeListener has no sockets, so that a server's deadlines run on fake time.
type pipeListener chan net.Conn

func (l pipeListener) Accept() (net.Conn, error) {
	if conn, open := <-l; open {
		return conn, nil
	}
	return nil, net.ErrClosed
}
func (l pipeListener) Close() error   { close(l); return nil }
func (l pipeListener) Addr() net.Addr { return &net.UnixAddr{} }

func TestTimeLimitsOnAConnection(t *testing.T) {
	embedded, sidecar := context.Background(), (&api.Hosting{WorkLimit: 5 * time.Minute}).Context()
	const cutOff = "unexpected EOF"
	for _, c := range []struct {
		name                    string
		base                    context.Context
		middleware, work, stall time.Duration
		want                    string
		after                   time.Duration
	}{
		{"past the WriteTimeout", embedded, 0, time.Hour, 0, "time limit of 1m (its WriteTimeout)", 59 * time.Second},
		{"after slow middleware", embedded, 10 * time.Second, time.Hour, 0, "time limit of 1m", 69 * time.Second},
		{"slow work in a sidecar", sidecar, 0, 4 * time.Minute, 0, "done", 4 * time.Minute},
		{"past a sidecar's limit", sidecar, 0, time.Hour, 0, "time limit of 5m;", 5 * time.Minute},
		{"a slow reader", sidecar, 0, 0, 59 * time.Second, "done", 59 * time.Second},
		{"a stalled reader", sidecar, 0, 0, 61 * time.Second, cutOff, 61 * time.Second},
	} {
		t.Run(c.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				engine := gin.New()
				engine.GET("/", func(*gin.Context) { time.Sleep(c.middleware) }, handle(withTimeLimit(checkRedis, func(g *gin.Context) error {
					select {
					case <-time.After(c.work):
						g.JSON(http.StatusOK, strings.Repeat("done", 10_000)) // more than the server buffers
						return nil
					case <-g.Request.Context().Done():
						return g.Request.Context().Err()
					}
				})))
				server := &http.Server{
					Handler: engine, ReadTimeout: 10 * time.Second, WriteTimeout: time.Minute,
					BaseContext: func(net.Listener) context.Context { return c.base },
				}
				listener := make(pipeListener)
				go func() { _ = server.Serve(listener) }()
				defer server.Close()
				client, conn := net.Pipe()
				listener <- conn

				began := time.Now()
				fmt.Fprint(client, "GET / HTTP/1.1\r\nHost: localhost\r\n\r\n")
				time.Sleep(c.stall)
				if got := readReply(client); !strings.Contains(got, c.want) || time.Since(began) != c.after {
					t.Errorf("after %v: %.200s; want %q after %v", time.Since(began), got, c.want, c.after)
				}
			})
		})
	}
}

// readReply returns the body, or why there is none.
func readReply(conn net.Conn) string {
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil {
		return err.Error()
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return err.Error()
	}
	return string(body)
}

func TestAPanicInBackgroundWorkReachesTheRequest(t *testing.T) {
	defer func() {
		if cause := recover(); !strings.Contains(fmt.Sprint(cause), "bug") {
			t.Errorf("the request recovered %v, want the work's panic", cause)
		}
	}()
	_ = await(t.Context(), func() { panic("bug") })
}
