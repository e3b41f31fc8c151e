package httpapi

import (
	"bytes"
	"crypto/sha256"
	"embed"
	"encoding/base64"
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/rollcall/rollcall/internal/api"
)

//go:embed dashboard
var dashboardFiles embed.FS

// dashboardPolicy allows only the page's own files and routes, and its one inline script. Trusted
// types make it an error for a script to turn any text into markup.
var dashboardPolicy = sync.OnceValue(func() string {
	page, _ := dashboardFiles.ReadFile("dashboard/index.html") // it is embedded
	_, script, _ := bytes.Cut(page, []byte("<script>"))
	script, _, _ = bytes.Cut(script, []byte("</script>"))
	hash := sha256.Sum256(script)
	return "default-src 'none'; script-src 'self' 'sha256-" + base64.StdEncoding.EncodeToString(hash[:]) + "'; " +
		"style-src 'self'; img-src 'self'; connect-src 'self'; base-uri 'none'; form-action 'none'; " +
		"frame-ancestors 'self'; require-trusted-types-for 'script'"
})

func serveDashboardFile(c *gin.Context, name string) error {
	content, err := dashboardFiles.ReadFile("dashboard" + name)
	if err != nil {
		return api.Errorf(api.NotFound, "the dashboard has no file %.100q; reload its page", name)
	}
	c.Header("Content-Security-Policy", dashboardPolicy())
	c.Header("X-Content-Type-Options", "nosniff")
	// Checked on each load, so that an upgrade never mixes old and new modules.
	c.Header("Cache-Control", "no-cache")
	c.Header("ETag", fmt.Sprintf(`"%x"`, sha256.Sum256(content)))
	http.ServeContent(c.Writer, c.Request, name, time.Time{}, bytes.NewReader(content))
	return nil
}
