package httpapi_test

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/httpapi"
	"github.com/rollcall/rollcall/internal/testkit/rig"
)

func TestMain(m *testing.M) {
	gin.SetMode(gin.TestMode)
	os.Exit(m.Run())
}

// service is an app with the routes mounted at its root.
type service struct {
	t      *testing.T
	engine *gin.Engine
	agg    *aggregator.Aggregator
	ns     *rig.Namespace // nil unless newService made it
}

func newService(t *testing.T, opts ...aggregator.Option) *service {
	p, ns := rig.Embedded(t, opts...)
	s := serviceOn(t, p)
	s.ns = ns
	return s
}

func serviceOn(t *testing.T, p *rig.Process) *service {
	s := &service{t: t, engine: gin.New(), agg: p.Aggregator}
	httpapi.Register(s.engine, s.agg)
	return s
}

// reply spells the field names again, so that a renamed field fails a test.
type reply struct {
	status int
	header http.Header
	text   string

	Accepted       int            `json:"accepted"`
	Refused        refusedIDs     `json:"refused"`
	Count          int            `json:"count"`
	IDs            []string       `json:"ids"`
	NextCursor     string         `json:"next_cursor"`
	Active         activeByID     `json:"active"`
	Counts         map[string]int `json:"counts"`
	From           string         `json:"from"`
	To             string         `json:"to"`
	AsOf           string         `json:"as_of"`
	RedisReachable bool           `json:"redis_reachable"`
	Warnings       []notice       `json:"warnings"`
	Error          notice         `json:"error"`

	LastSeen map[string]any `json:"last_seen"`
	Points   []struct {
		Count int `json:"count"`
	} `json:"points"`
	Cohorts []struct {
		Size     int   `json:"size"`
		Returned []int `json:"returned"`
	} `json:"cohorts"`
}

// activeByID is nil for the reply of /v1/activity, whose field of that name is a list.
type activeByID map[string]bool

func (p *activeByID) UnmarshalJSON(text []byte) error {
	if text[0] == '[' {
		return nil
	}
	return json.Unmarshal(text, (*map[string]bool)(p))
}

// refusedIDs is nil for the status, whose field of that name is an object.
type refusedIDs []refusedID

type refusedID struct {
	Item  int `json:"item"`
	Index int `json:"index"`
	notice
}

func (p *refusedIDs) UnmarshalJSON(text []byte) error {
	if text[0] == '{' {
		return nil
	}
	return json.Unmarshal(text, (*[]refusedID)(p))
}

type notice struct {
	Code    string `json:"code"`
	Message string `json:"message"`
}

// send takes a route such as "GET /v1/active".
func (s *service) send(route, body string) reply {
	s.t.Helper()
	method, target, _ := strings.Cut(route, " ")
	return s.serve(httptest.NewRequest(method, target, strings.NewReader(body)))
}

func (s *service) serve(request *http.Request) reply {
	s.t.Helper()
	recorder := httptest.NewRecorder()
	s.engine.ServeHTTP(recorder, request)
	r := reply{status: recorder.Code, header: recorder.Header(), text: recorder.Body.String()}
	if strings.HasPrefix(r.header.Get("Content-Type"), "application/json") {
		if err := json.Unmarshal(recorder.Body.Bytes(), &r); err != nil {
			s.t.Fatalf("reply %q: %v", r.text, err)
		}
	}
	return r
}

func (s *service) expect(status int, route, body string) reply {
	s.t.Helper()
	r := s.send(route, body)
	if r.status != status {
		s.t.Fatalf("%s %.100s = %d %s, want %d", route, body, r.status, r.text, status)
	}
	return r
}

func (s *service) expectActive(query string, want ...string) {
	s.t.Helper()
	r := s.expect(http.StatusOK, "GET /v1/active?"+query, "")
	if !slices.Equal(r.IDs, want) || r.Count != len(want) || r.IDs == nil {
		s.t.Errorf("active for %q = %s, want %q", query, r.text, want)
	}
}

func (s *service) ago(d time.Duration) string {
	return s.ns.Now().Add(-d).UTC().Format(time.RFC3339)
}

func (r reply) expectRefusal(t *testing.T, status int, code, mention string) {
	t.Helper()
	if r.status != status || r.Error.Code != code || r.Error.Message == "" || !strings.Contains(r.Error.Message, mention) {
		t.Errorf("reply = %d %.300s, want %d %s that mentions %q", r.status, r.text, status, code, mention)
	}
}
