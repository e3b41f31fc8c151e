package sidecar

import (
	"crypto/subtle"
	"net/http"
	"strings"

	"github.com/gin-gonic/gin"

	"github.com/rollcall/rollcall/internal/wire"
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

// requireToken lets the holders of full do anything, those of marksOnly mark,
// and anybody probe health and load the dashboard, which holds no data.
func requireToken(full, marksOnly token) gin.HandlerFunc {
	return func(c *gin.Context) {
		route := c.FullPath() // empty unless the method matches too
		given := bearerToken(c.Request.Header)
		switch route {
		case "/healthz", "/readyz", wire.DashboardRoute, wire.DashboardFilesRoute:
			// The challenge lets the dashboard ask for the token before any request has failed.
			if !full.matches(given) {
				c.Header("WWW-Authenticate", "Bearer")
			}
			return
		}
		isMark := route == "/v1/marks" || route == "/v1/marks/*id"
		switch {
		case isMark && marksOnly.matches(given), full.matches(given):
		case marksOnly.matches(given):
			wire.Refuse(c, wire.Errorf(wire.Forbidden, "the mark token allows only POST /v1/marks and /v1/marks/{id}; use the server's --token"))
		default:
			c.Header("WWW-Authenticate", "Bearer")
			wire.Refuse(c, wire.Errorf(wire.Unauthorized,
				`the token is missing or wrong; send the server's --token, or for marks its --mark-token, as "Authorization: Bearer TOKEN"`))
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
