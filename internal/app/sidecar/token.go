package sidecar

import (
	"crypto/subtle"
	"net/http"
	"strings"

	"github.com/gin-gonic/gin"

	"github.com/rollcall/rollcall/internal/api"
)

// token is a bearer token. The empty one matches nothing.
type token []byte

// matches takes a time that tells nothing of the token's bytes or of whether
// given has its length. Comparing digests would too, at several times the cost.
func (t token) matches(given string) bool {
	if len(t) == 0 {
		return false
	}
	sameLength := subtle.ConstantTimeEq(int32(len(given)), int32(len(t)))
	compared := []byte(given)
	if sameLength == 0 {
		compared = t
	}
	return subtle.ConstantTimeCompare(compared, t)&sameLength == 1
}

// route is a method and a path as Gin spells it.
type route struct{ method, path string }

// readRoutes is all that the read token allows. A route that is not listed needs the full token.
var readRoutes = map[route]bool{
	{http.MethodGet, "/v1/active"}:         true,
	{http.MethodGet, "/v1/active/count"}:   true,
	{http.MethodPost, "/v1/active/check"}:  true,
	{http.MethodGet, "/v1/active/changes"}: true,
	{http.MethodGet, "/v1/counts"}:         true,
	{http.MethodPost, "/v1/last-seen"}:     true,
	{http.MethodGet, "/v1/series"}:         true,
	{http.MethodGet, "/v1/retention"}:      true,
	{http.MethodGet, "/v1/activity"}:       true,
	{http.MethodGet, "/v1/frequency"}:      true,
	{http.MethodGet, "/v1/lifecycle"}:      true,
	{http.MethodPost, "/v1/segment"}:       true,
	{http.MethodGet, "/v1/events"}:         true,
	{http.MethodGet, "/v1/export"}:         true,
	{http.MethodGet, "/v1/status"}:         true,
	{http.MethodGet, "/metrics"}:           true,
	{http.MethodGet, "/openapi.yaml"}:      true,
}

// requireToken lets the holders of full do anything, those of marksOnly mark, those of
// readsOnly query, and anybody probe health and load the dashboard, which holds no data.
func requireToken(full, marksOnly, readsOnly token) gin.HandlerFunc {
	return func(c *gin.Context) {
		path := c.FullPath() // empty unless the method matches too
		given := bearerToken(c.Request.Header)
		switch path {
		case "/healthz", "/readyz", api.DashboardRoute, api.DashboardFilesRoute:
			// The challenge lets the dashboard ask for the token before any request has failed.
			if !full.matches(given) && !readsOnly.matches(given) {
				c.Header("WWW-Authenticate", "Bearer")
			}
			return
		}
		isMark := path == "/v1/marks" || path == "/v1/marks/*id"
		switch {
		case isMark && marksOnly.matches(given), full.matches(given):
		case readsOnly.matches(given):
			if !readRoutes[route{c.Request.Method, path}] {
				api.Refuse(c, api.Errorf(api.Forbidden, "the read token allows only queries, the status and the metrics; use the server's --token"))
			}
		case marksOnly.matches(given):
			api.Refuse(c, api.Errorf(api.Forbidden, "the mark token allows only POST /v1/marks and /v1/marks/{id}; use the server's --token"))
		default:
			c.Header("WWW-Authenticate", "Bearer")
			api.Refuse(c, api.Errorf(api.Unauthorized,
				`the token is missing or wrong; send the server's --token, for marks its --mark-token, or for queries its --read-token, as "Authorization: Bearer TOKEN"`))
		}
	}
}

func bearerToken(header http.Header) string {
	values := header["Authorization"] // Get would spell the key anew for every mark
	if len(values) == 0 {
		return ""
	}
	scheme, given, _ := strings.Cut(values[0], " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return ""
	}
	return strings.TrimSpace(given)
}
