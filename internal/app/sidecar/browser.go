package sidecar

import (
	"net/http"
	"net/netip"
	"net/url"
	"strings"

	"github.com/gin-gonic/gin"

	"github.com/rollcall/rollcall/internal/api"
)

// requireLocalHost stops DNS rebinding, in which a page's own name is pointed
// at loopback so that the browser takes this server for the page's origin.
func requireLocalHost(listenName string) gin.HandlerFunc {
	return func(c *gin.Context) {
		if name := hostname(c.Request.Host); !strings.EqualFold(name, listenName) && !cannotBeRebound(name) {
			api.Refuse(c, api.Errorf(api.Forbidden,
				"the Host %.100q is not local; call the server as localhost or by its IP address, or start it with --token", c.Request.Host))
		}
	}
}

// cannotBeRebound reports whether name resolves without DNS, which an attacker could control.
func cannotBeRebound(name string) bool {
	// A browser always sends a name.
	if name == "" || strings.EqualFold(name, "localhost") || strings.HasSuffix(name, ".localhost") {
		return true
	}
	_, err := netip.ParseAddr(name)
	return err == nil
}

func hostname(hostPort string) string {
	return (&url.URL{Host: hostPort}).Hostname()
}

var crossOrigin = http.NewCrossOriginProtection()

// refuseCrossOriginReads holds reads to the rule that the routes apply to
// writes. A browser would hide the reply from the page, but not its timing.
// Following a link to the server stays possible. The dashboard's files hold no data,
// and a browser asks for its modules with an Origin, which a proxy's Host may not match.
func refuseCrossOriginReads(c *gin.Context) {
	r := c.Request
	if r.Method != http.MethodGet || r.Header.Get("Sec-Fetch-Dest") == "document" || c.FullPath() == api.DashboardFilesPath {
		return
	}
	if crossOrigin.Check(&http.Request{Method: http.MethodPost, Host: r.Host, URL: r.URL, Header: r.Header}) != nil {
		api.Refuse(c, api.Errorf(api.Forbidden, "a web page from another origin (%.100q) may not read from this server; call it from your server", r.Header.Get("Origin")))
	}
}
