package httpapi

import (
	"bytes"
	"crypto/sha256"
	"embed"
	"fmt"
	"net/http"
	"path"
	"strings"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/rollcall/rollcall/internal/wire"
)

//go:embed dashboard
var dashboardFiles embed.FS

// dashboardPolicy allows only the page's own files and routes. Trusted types
// make it an error for a script to turn any text into markup.
const dashboardPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'self'; require-trusted-types-for 'script'"

func mountDashboard(router gin.IRoutes) {
	router.GET(wire.DashboardRoute, handle(func(c *gin.Context) error { return serveDashboardFile(c, "/index.html") }))
	router.GET(wire.DashboardFilesRoute, handle(func(c *gin.Context) error { return serveDashboardFile(c, c.Param("file")) }))
	if group, ok := router.(interface{ BasePath() string }); ok && !strings.HasSuffix(group.BasePath(), "/") {
		router.GET("", addTrailingSlash)
	}
}

func serveDashboardFile(c *gin.Context, name string) error {
	content, err := dashboardFiles.ReadFile("dashboard" + name)
	if err != nil {
		return wire.Errorf(wire.NotFound, "the dashboard has no file %.100q; reload its page", name)
	}
	c.Header("Content-Security-Policy", dashboardPolicy)
	c.Header("X-Content-Type-Options", "nosniff")
	// Checked on each load, so that an upgrade never mixes old and new modules.
	c.Header("Cache-Control", "no-cache")
	c.Header("ETag", fmt.Sprintf(`"%x"`, sha256.Sum256(content)))
	http.ServeContent(c.Writer, c.Request, name, time.Time{}, bytes.NewReader(content))
	return nil
}

// addTrailingSlash sends the browser to where the page's relative URLs work.
// Unlike http.Redirect it stays relative, so a prefix that a proxy strips survives.
func addTrailingSlash(c *gin.Context) {
	c.Header("Location", "./"+path.Base(c.Request.URL.EscapedPath())+"/")
	c.Status(http.StatusFound)
}
