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

// matches compares in a time that tells nothing of the token's bytes, or of whether given has
// its length. Comparing hashes would be as safe, at several times the cost.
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

// requireToken lets the holders of full do anything, those of marksOnly mark and keep sessions, those of
// readsOnly query, and anybody probe health and load the dashboard, which holds no data.
func requireToken(full, marksOnly, readsOnly token) gin.HandlerFunc {
	return func(c *gin.Context) {
		scope := api.ScopeOf(c.Request.Method, c.FullPath())
		given := bearerToken(c.Request.Header)
		if scope == api.OpenScope {
			// The challenge lets the dashboard ask for the token before any request has failed.
			if !full.matches(given) && !readsOnly.matches(given) {
				c.Header("WWW-Authenticate", "Bearer")
			}
			return
		}
		switch {
		case scope == api.MarkScope && marksOnly.matches(given), full.matches(given):
		case readsOnly.matches(given):
			if scope != api.ReadScope {
				api.Refuse(c, api.Errorf(api.Forbidden,
					"the read token allows only queries, the status and the metrics; use the server's --token"))
			}
		case marksOnly.matches(given):
			api.Refuse(c, api.Errorf(api.Forbidden,
				"the mark token allows only POST /v1/marks, /v1/marks/{id} and the routes of sessions; use the server's --token"))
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
