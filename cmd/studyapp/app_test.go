package main

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/rollcall/rollcall/aggregator/aggregatortest"
)

const hola = `{"card":"hola","recalled":true}`

func init() { gin.SetMode(gin.TestMode) }

func newTestApp(t *testing.T) (*app, *aggregatortest.Clock) {
	t.Helper()
	agg, clock := aggregatortest.New(t)
	return newApp(agg, clock.Now), clock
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

func refresh(t *testing.T, app *app) {
	t.Helper()
	if err := app.refreshCurves(t.Context()); err != nil {
		t.Fatal(err)
	}
}

func TestEachLearnerGetsTheirOwnCurve(t *testing.T) {
	app, clock := newTestApp(t)
	call(t, app, "ada", "POST /reviews", hola, http.StatusNoContent)
	call(t, app, "grace", "POST /reviews", hola, http.StatusNoContent)
	call(t, app, "grace", "POST /reviews", hola, http.StatusNoContent)
	call(t, app, "ada", "GET /curve", "", http.StatusNotFound)

	clock.Advance(time.Hour)
	refresh(t, app)

	checkRecall(t, get[curve](t, app, "ada", "/curve"), map[int]float64{0: 0.9592, 1: 0.3529})
	checkRecall(t, get[curve](t, app, "grace", "/curve"), map[int]float64{0: 0.9794, 1: 0.5940})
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
