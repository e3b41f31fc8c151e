package httpapi

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/gin-gonic/gin"
)

func TestPathIDDoesNotDependOnEngineSettings(t *testing.T) {
	const refused = "<refused>"
	ids := map[string]string{
		"42":                 "42",
		"org%2F42":           "org/42",
		"%2f":                "/",
		"a+b":                "a+b",
		"a+b%2Fc%20d":        "a+b/c d",
		"100%25":             "100%",
		"%252F":              "%2F",
		"%252F%2F":           "%2F/",
		"%E7%94%A8%E6%88%B7": "用户",
		"用%2F户":              "用/户",
		"org/42":             refused,
		"42/":                refused,
		"/42":                refused,
		"a%2Fb/c":            refused,
		"v1/marks/7":         refused,
	}
	for settings := range 16 {
		for base, basePath := range map[string]string{"": "", "/t/:tenant/": "/t/a%20b"} {
			engine := gin.New()
			engine.UseRawPath = settings&1 != 0
			engine.UseEscapedPath = settings&2 != 0
			engine.UnescapePathValues = settings&4 != 0
			engine.RemoveExtraSlash = settings&8 != 0
			var got string
			engine.Group(base).POST("/v1/marks/*id", func(c *gin.Context) {
				var err error
				got, err = pathID(c)
				if err != nil {
					got = refused
				}
			})
			for sent, want := range ids {
				got = "<not routed>"
				target := basePath + "/v1/marks/" + sent
				engine.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, target, nil))
				if got != want {
					t.Errorf("settings %04b: ID of %s = %q, want %q", settings, target, got, want)
				}
			}
		}
	}
}
