package httpapi_test

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/rollcall/rollcall/httpapi"
)

func TestDashboardFiles(t *testing.T) {
	s := newService(t)
	for path, contentType := range map[string]string{
		"/":                        "text/html",
		"/dashboard/main.js":       "javascript",
		"/dashboard/page.css":      "text/css",
		"/dashboard/uplot/LICENSE": "text/plain",
	} {
		header := s.expect(200, "GET "+path, "").header
		policy := header.Get("Content-Security-Policy")
		if !strings.Contains(header.Get("Content-Type"), contentType) || !strings.HasPrefix(policy, "default-src 'none'") || strings.Contains(policy, "unsafe") {
			t.Errorf("%s has headers %v, want %s under a strict policy", path, header, contentType)
		}
		again := httptest.NewRequest(http.MethodGet, path, nil)
		again.Header.Set("If-None-Match", header.Get("ETag"))
		if status := s.serve(again).status; status != http.StatusNotModified {
			t.Errorf("%s with its ETag = %d, want 304", path, status)
		}
	}
	for _, path := range []string{"/dashboard/", "/dashboard/uplot", "/dashboard/absent.js", "/dashboard/../routes.go"} {
		s.send("GET "+path, "").expectRefusal(t, 404, "not_found", "no file")
	}
}

func TestDashboardMountsOnAnyGroup(t *testing.T) {
	s := newService(t)
	httpapi.Register(s.engine.Group("/slashed/"), s.agg)
	httpapi.Register(s.engine.Group("/tenants/:name"), s.agg)
	s.expect(200, "GET /slashed/", "")
	s.expect(200, "GET /tenants/a:b/dashboard/main.js", "")
	s.expect(200, "GET /tenants/a:b", "")
}
