package main

import (
	"encoding/json"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/aggregator/aggregatortest"
)

const hola = `{"card":"hola","recalled":true}`

func init() { gin.SetMode(gin.TestMode) }

func newTestApp(t *testing.T) (*app, *aggregatortest.Clock) {
	t.Helper()
	agg, clock := aggregatortest.New(t, aggregator.WithFlushInterval(time.Hour)) // so that only the clock brings changes
	app, err := newApp(agg, clock.Now)
	if err != nil {
		t.Fatal(err)
	}
	for _, course := range app.courses {
		<-course.here.Ready()
	}
	return app, clock
}

// call sends a request such as "GET /curve", checks its status and returns the body.
func call(t *testing.T, app *app, token, route, body string, wantStatus int) []byte {
	t.Helper()
	method, target, _ := strings.Cut(route, " ")
	request := httptest.NewRequest(method, target, strings.NewReader(body))
	request.Header.Set("Authorization", "Bearer "+token)
	if password, isAdmin := admins[token]; isAdmin {
		request.SetBasicAuth(token, password)
	}
	reply := httptest.NewRecorder()
	app.routes().ServeHTTP(reply, request)
	if reply.Code != wantStatus {
		t.Fatalf("%s as %q = %d %s, want %d", route, token, reply.Code, reply.Body, wantStatus)
	}
	return reply.Body.Bytes()
}

func get[T any](t *testing.T, app *app, token, target string) (reply T) {
	t.Helper()
	if err := json.Unmarshal(call(t, app, token, "GET "+target, "", http.StatusOK), &reply); err != nil {
		t.Fatal(err)
	}
	return reply
}

func TestEachLearnerGetsTheirOwnCurve(t *testing.T) {
	app, _ := newTestApp(t)
	call(t, app, "ada", "POST /reviews", hola, http.StatusNoContent)
	call(t, app, "grace", "POST /reviews", hola, http.StatusNoContent)
	call(t, app, "grace", "POST /reviews", hola, http.StatusNoContent)

	checkRecall(t, get[curve](t, app, "ada", "/curve"), map[int]float64{0: 1, 1: 0.3679})
	checkRecall(t, get[curve](t, app, "grace", "/curve"), map[int]float64{0: 1, 1: 0.6065})
	call(t, app, "alan", "GET /curve", "", http.StatusNotFound)
}

func TestTheCatalogueCountsEachCoursesRecentLearners(t *testing.T) {
	app, clock := newTestApp(t)
	call(t, app, "alan", "GET /courses/spanish", "", http.StatusOK)
	clock.Advance(10 * time.Minute)
	call(t, app, "grace", "GET /courses/spanish", "", http.StatusOK)
	call(t, app, "alan", "GET /courses/music", "", http.StatusOK)
	call(t, app, "alan", "GET /courses/latin", "", http.StatusNotFound)
	call(t, app, "ada", "GET /courses/spanish", "", http.StatusOK)

	if got, want := get[map[string]int](t, app, "ada", "/courses"), map[string]int{"spanish": 2, "music": 1}; !maps.Equal(got, want) {
		t.Errorf("the catalogue = %v, want %v", got, want)
	}
}

func TestAdminSeesOnlyAuthenticatedLearners(t *testing.T) {
	const active = "/admin/activity/v1/active?last=2h"
	app, _ := newTestApp(t)
	call(t, app, "grace", "POST /reviews", hola, http.StatusNoContent)
	call(t, app, "mallory", "POST /reviews", hola, http.StatusUnauthorized)
	call(t, app, "", "POST /heartbeat", "", http.StatusUnauthorized)
	call(t, app, "ada", "GET "+active, "", http.StatusUnauthorized)

	got := get[struct{ IDs []string }](t, app, "admin", active).IDs
	if want := []string{"2"}; !slices.Equal(got, want) {
		t.Errorf("active users = %v, want %v", got, want)
	}
}

func TestBadReviewsAreRefused(t *testing.T) {
	app, _ := newTestApp(t)
	tooLong := `{"card":"` + strings.Repeat("a", maxReviewBytes) + `"}`
	for _, body := range []string{"", "{", `{"recalled":true}`, tooLong} {
		call(t, app, "ada", "POST /reviews", body, http.StatusBadRequest)
	}
	if len(app.decks) != 0 {
		t.Errorf("decks = %v, want none", app.decks)
	}
}
