package httpapi_test

import (
	"context"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/httpapi"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
)

// documentedStream has the code of "Requests that stay open" in docs/embedding.md.
func documentedStream(agg *aggregator.Aggregator, messages <-chan string) gin.HandlerFunc {
	return func(c *gin.Context) {
		keepOnline := time.Tick(30 * time.Second)
		_ = agg.MarkValue(c.MustGet("userID"))
		for {
			select {
			case <-keepOnline:
				_ = agg.MarkValue(c.MustGet("userID"))
			case message := <-messages:
				c.SSEvent("message", message)
				c.Writer.Flush()
			case <-c.Request.Context().Done():
				return
			}
		}
	}
}

func TestTheDocumentedStreamKeepsItsUserOnline(t *testing.T) {
	redistest.Slow(t)
	onSite(t, redistest.Mini(t), http1, func(t *testing.T, s *site) {
		track := httpapi.Track(s.agg, userID)
		silent := func(c *gin.Context) { <-c.Request.Context().Done() }
		s.engine.GET("/documented", track, signIn(1), documentedStream(s.agg, nil))
		s.engine.GET("/marked-at-start", signIn(2), track, silent)
		s.engine.GET("/marked-at-end", track, signIn(3), silent)
		open, hangUp := context.WithCancel(t.Context())
		for _, path := range []string{"/documented", "/marked-at-start", "/marked-at-end"} {
			go s.engine.ServeHTTP(httptest.NewRecorder(), httptest.NewRequestWithContext(open, http.MethodGet, path, nil))
		}
		synctest.Wait()
		s.expectActive("", "1", "2")

		time.Sleep(7 * time.Minute)
		s.expectActive("", "1")

		hangUp()
		synctest.Wait()
		s.expectActive("", "1", "3")
		time.Sleep(7 * time.Minute)
		s.expectActive("")
	})
}

func TestTheDocsShowTheStreamThatIsTested(t *testing.T) {
	unindented := func(path string) string {
		text, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		return strings.ReplaceAll(string(text), "\t", "")
	}
	block := regexp.MustCompile("(?s)### Requests that stay open.*?```go\n(.+?)```").FindStringSubmatch(unindented("../docs/embedding.md"))
	if block == nil || !strings.Contains(unindented("track_open_test.go"), block[1]) {
		t.Errorf("documentedStream lacks the code of the docs: %q", block)
	}
}
