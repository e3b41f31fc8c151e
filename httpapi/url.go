package httpapi

import (
	"net/url"
	"strings"

	"github.com/gin-gonic/gin"

	"github.com/rollcall/rollcall/internal/api"
)

func pathID(c *gin.Context) (string, error) { return pathEnd(c, "ID", api.BadID) }

// pathEnd returns the text that ends a wildcard route, or refuses it with a code. It reads the URL itself:
// depending on the engine's settings, Gin's parameter may still be encoded,
// may have "+" turned into a space, and cannot tell "%2F" from "/".
func pathEnd(c *gin.Context, what string, code api.Code) (string, error) {
	// RawPath is empty when decoding lost nothing, and Path is then decoded already.
	path := c.Request.URL.Path
	encoded := false
	if raw := c.Request.URL.RawPath; raw != "" {
		path = raw
		encoded = true
	}
	text := skipSegments(path, strings.Count(c.FullPath(), "/")-1)
	if strings.Contains(text, "/") {
		return "", api.Errorf(code, "the %s %.64q in the path has a slash; write it as %%2F", what, text)
	}
	if !encoded {
		return text, nil
	}
	decoded, err := url.PathUnescape(text)
	if err != nil {
		return "", api.Errorf(code, "the %s %.64q in the path is badly percent-encoded; write %% as %%25", what, text)
	}
	return decoded, nil
}

// skipSegments passes over doubled slashes, as an engine with RemoveExtraSlash does.
func skipSegments(path string, count int) string {
	for range count {
		_, path, _ = strings.Cut(strings.TrimLeft(path, "/"), "/")
	}
	return path
}

// onlyParams is readParams for a route that takes no body.
func (h handlers) onlyParams(c *gin.Context, known ...string) (api.Params, error) {
	p, err := api.ReadParams(c.Request.URL.RawQuery, known...)
	if err != nil {
		return nil, err
	}
	return p, h.refuseBody(c.Request)
}
