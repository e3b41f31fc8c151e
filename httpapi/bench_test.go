package httpapi_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"

	"github.com/gin-gonic/gin"

	"github.com/rollcall/rollcall/aggregator/aggregatortest"
	"github.com/rollcall/rollcall/httpapi"
)

// statusWriter keeps the recorder's allocations out of the figures.
type statusWriter struct {
	header http.Header
	status int
}

func (w *statusWriter) Header() http.Header         { return w.header }
func (w *statusWriter) WriteHeader(status int)      { w.status = status }
func (w *statusWriter) Write(p []byte) (int, error) { return len(p), nil }

func BenchmarkRequest(b *testing.B) {
	agg, _ := aggregatortest.New(b)
	engine := gin.New()
	httpapi.Register(engine, agg)
	empty := func(*gin.Context) {}
	engine.POST("/bare", signIn(1234567), empty)
	engine.POST("/tracked", signIn(1234567), httpapi.Track(agg, userID), empty)

	ids := make([]string, 1000)
	for i := range ids {
		ids[i] = strconv.Itoa(i * 9973)
	}
	for _, c := range []struct{ name, target, body string }{
		{"untracked", "/bare", ""},
		{"tracked", "/tracked", ""},
		{"ID in path", "/v1/marks/1234567", ""},
		{"1 ID", "/v1/marks", `{"ids":[1234567]}`},
		{"1000 IDs", "/v1/marks", `{"ids":[` + strings.Join(ids, ",") + `]}`},
	} {
		b.Run(c.name, func(b *testing.B) {
			body := strings.NewReader(c.body)
			request := httptest.NewRequest(http.MethodPost, c.target, body)
			writer := &statusWriter{header: http.Header{}}
			b.ReportAllocs()
			for b.Loop() {
				_, _ = body.Seek(0, io.SeekStart)
				engine.ServeHTTP(writer, request)
				if writer.status >= 300 {
					b.Fatalf("status %d", writer.status)
				}
			}
		})
	}
}
