package httpapi

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/rollcall/rollcall/internal/api"
	"github.com/rollcall/rollcall/internal/store"
)

// connectTo serves route under the sidecar's time limits, on fake time.
func connectTo(t *testing.T, hosting *api.Hosting, route func(*gin.Context) error) net.Conn {
	engine := gin.New()
	engine.Use(gin.Recovery())
	engine.Any("/", handle(route))
	hosting.WorkLimit = 5 * time.Minute
	server := &http.Server{
		Handler: engine, ReadTimeout: 10 * time.Second, WriteTimeout: time.Minute,
		BaseContext: func(net.Listener) context.Context { return hosting.Context() },
	}
	listener := make(pipeListener)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(func() { _ = server.Close() })
	client, conn := net.Pipe()
	listener <- conn
	return client
}

// slowOperation takes three steps of ten minutes.
func slowOperation(c *gin.Context) error {
	return operate(c, "the test", func(ctx context.Context) (string, error) {
		for step := range int64(3) {
			store.ReportProgress(ctx, step, 3)
			time.Sleep(10 * time.Minute)
		}
		return "done", ctx.Err()
	}, replyJSON)
}

const asksForProgress = "Accept: text/event-stream\r\n"

// readOutcome returns a reply's status, and its body's lines or events without repeats.
func readOutcome(t *testing.T, conn net.Conn) []string {
	t.Helper()
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		t.Fatal(err)
	}
	text := strings.NewReplacer("event: ", "", "\ndata:", "", "\n\n", "\n").Replace(string(body))
	return slices.Compact(strings.Split(strings.TrimSpace(response.Status+"\n"+text), "\n"))
}

func TestAnOperationOutlastsTheTimeLimitsAndReportsProgressOnRequest(t *testing.T) {
	plain := []string{"200 OK", `"done"`}
	events := []string{"200 OK", `progress {"done":0,"total":3}`, `progress {"done":1,"total":3}`, `progress {"done":2,"total":3}`, `end "done"`}
	for request, want := range map[string][]string{
		"HTTP/1.1\r\n": plain,
		"HTTP/1.1\r\nRollcall-Progress: true\r\n":                     plain,
		"HTTP/1.1\r\nAccept: */*\r\n":                                 plain,
		"HTTP/1.1\r\nAccept: application/json, text/event-stream\r\n": plain,
		"HTTP/1.0\r\n" + asksForProgress:                              events,
		"HTTP/1.1\r\n" + asksForProgress:                              events,
	} {
		synctest.Test(t, func(t *testing.T) {
			conn := connectTo(t, &api.Hosting{}, withoutTimeLimit(slowOperation))
			fmt.Fprint(conn, "POST / "+request+"Host: localhost\r\n\r\n")
			if got := readOutcome(t, conn); !slices.Equal(got, want) {
				t.Errorf("for %q the reply is %q, want %q", request, got, want)
			}
		})
	}
}

func TestAnOperationsErrorIsAStatusUntilProgressHasBeenSent(t *testing.T) {
	const failure = `{"error":{"code":"limit_exceeded","message":"no room"}}`
	for delay, want := range map[time.Duration][]string{
		0:           {"400 Bad Request", failure},
		time.Second: {"200 OK", `progress {"done":0,"total":0}`, "trouble " + failure},
	} {
		synctest.Test(t, func(t *testing.T) {
			conn := connectTo(t, &api.Hosting{}, withoutTimeLimit(func(c *gin.Context) error {
				return operate(c, "the test", func(context.Context) (string, error) {
					time.Sleep(delay)
					return "", api.Errorf(api.LimitExceeded, "no room")
				}, replyJSON)
			}))
			before := api.Refusals()[api.LimitExceeded]
			fmt.Fprint(conn, "POST / HTTP/1.1\r\nHost: localhost\r\n"+asksForProgress+"\r\n")
			if got := readOutcome(t, conn); !slices.Equal(got, want) {
				t.Errorf("after %v the reply is %q, want %q", delay, got, want)
			}
			if api.Refusals()[api.LimitExceeded] == before {
				t.Errorf("the error after %v was not counted", delay)
			}
		})
	}
}

func TestProgressWaitsForTheEndOfAnUpload(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		conn := connectTo(t, &api.Hosting{}, withoutTimeLimit(func(c *gin.Context) error {
			body := openUpload(c)
			return operate(c, "the test", func(context.Context) (string, error) {
				text, err := io.ReadAll(body)
				time.Sleep(time.Second)
				return string(text), err
			}, replyJSON)
		}))
		fmt.Fprint(conn, "POST / HTTP/1.1\r\nHost: localhost\r\nContent-Length: 3\r\n"+asksForProgress+"\r\n")
		for range 3 {
			time.Sleep(10 * time.Second)
			fmt.Fprint(conn, "x")
		}
		want := []string{"200 OK", `progress {"done":0,"total":0}`, `end "xxx"`}
		if got := readOutcome(t, conn); !slices.Equal(got, want) {
			t.Errorf("the reply is %q, want %q", got, want)
		}
	})
}

func TestAnOperationIsFinishedAndSavedAfterAHangUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		outcome := errors.New("never told")
		hosting := &api.Hosting{Changed: func(ctx context.Context, _ string, err error) error {
			outcome = errors.Join(err, ctx.Err())
			return nil
		}}
		conn := connectTo(t, hosting, withoutTimeLimit(slowOperation))
		fmt.Fprint(conn, "POST / HTTP/1.1\r\nHost: localhost\r\n"+asksForProgress+"\r\n")
		time.Sleep(time.Minute)
		synctest.Wait()
		_ = conn.Close()
		hosting.Background.Wait()
		if outcome != nil {
			t.Errorf("the outcome is %v", outcome)
		}
	})
}

func TestAnUploadMayTakeAnyTimeButNotStall(t *testing.T) {
	for pause, want := range map[time.Duration]string{50 * time.Second: `"xxxxxxxxxx"`, 70 * time.Second: "did not arrive in time"} {
		synctest.Test(t, func(t *testing.T) {
			conn := connectTo(t, &api.Hosting{}, withoutTimeLimit(func(c *gin.Context) error {
				body, err := readLongBody(c)
				if err != nil {
					return err
				}
				return operate(c, "the test", func(context.Context) (string, error) {
					time.Sleep(time.Hour)
					return body.text, nil
				}, replyJSON)
			}))
			fmt.Fprint(conn, "POST / HTTP/1.1\r\nHost: localhost\r\nContent-Length: 10\r\n\r\n")
			reply := make(chan string, 1)
			go func() { reply <- readReply(conn) }()
			for range 10 {
				time.Sleep(pause)
				fmt.Fprint(conn, "x")
			}
			if got := <-reply; !strings.Contains(got, want) {
				t.Errorf("with pauses of %v the reply is %s, want %s", pause, got, want)
			}
		})
	}
}

func TestABackupThatFailsIsNeverAWholeReply(t *testing.T) {
	part := strings.Repeat("p", writeBytes*3/4)
	for _, c := range []struct {
		parts int
		err   error
		want  string
	}{
		{3, nil, part + part + part},
		{1, context.DeadlineExceeded, `{"error":{"code":"redis_unavailable","message":"context deadline exceeded"}}`},
		{3, context.DeadlineExceeded, "unexpected EOF"},
	} {
		synctest.Test(t, func(t *testing.T) {
			conn := connectTo(t, &api.Hosting{}, func(g *gin.Context) error {
				return sendBackup(g, func(_ context.Context, to io.Writer) error {
					for range c.parts {
						time.Sleep(10 * time.Minute)
						fmt.Fprint(to, part)
					}
					time.Sleep(10 * time.Minute)
					return c.err
				})
			})
			fmt.Fprint(conn, "GET / HTTP/1.1\r\nHost: localhost\r\n\r\n")
			if got := readReply(conn); got != c.want {
				t.Errorf("%d parts and %v: got %.100s", c.parts, c.err, got)
			}
		})
	}
}

// compressing fails as gin-contrib/gzip does, which passes on as it is any write that begins like gzip.
type compressing struct{ gin.ResponseWriter }

func (w compressing) Write(data []byte) (int, error) {
	if strings.HasPrefix(string(data), "\x1f\x8b") {
		return 0, errors.New("this part would not be compressed")
	}
	return w.ResponseWriter.Write(data)
}

func TestNoPartOfABackupIsTakenForGzip(t *testing.T) {
	want := strings.Repeat("p", writeBytes) + strings.Repeat("\x1f\x8b", writeBytes)
	recorder := httptest.NewRecorder()
	c, _ := gin.CreateTestContext(recorder)
	c.Request = httptest.NewRequest(http.MethodGet, "/", nil)
	c.Writer = compressing{c.Writer}
	err := sendBackup(c, func(_ context.Context, to io.Writer) error {
		_, err := io.WriteString(to, want)
		return err
	})
	if got := recorder.Body.String(); err != nil || got != want {
		t.Errorf("got %d bytes, want %d: %v %v", len(got), len(want), err, c.Errors)
	}
}
