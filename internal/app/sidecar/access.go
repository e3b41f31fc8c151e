package sidecar

import (
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strings"

	"github.com/gin-gonic/gin"

	"github.com/rollcall/rollcall/internal/api"
)

// exposure is who can connect to a server.
type exposure int

const (
	toLocalPrograms exposure = iota // a Unix socket, which no browser can open
	toThisMachine
	toNetwork
)

func exposureOf(address net.Addr) exposure {
	tcp, isTCP := address.(*net.TCPAddr)
	switch {
	case !isTCP:
		return toLocalPrograms
	case tcp.IP.IsLoopback():
		return toThisMachine
	}
	return toNetwork
}

func listen(cfg Config) (net.Listener, error) {
	if !strings.HasPrefix(cfg.Listen, UnixScheme) {
		return listenTCP(cfg)
	}
	if err := checkAccess(cfg, toLocalPrograms); err != nil {
		return nil, err
	}
	listener, err := bindUnix(cfg.Listen, net.ListenUnix)
	if err != nil {
		return nil, fmt.Errorf("--listen %q: %w", cfg.Listen, err)
	}
	return listener, nil
}

func listenTCP(cfg Config) (net.Listener, error) {
	// Resolved once, so that the address that is checked is the one that is bound.
	address, err := net.ResolveTCPAddr("tcp", cfg.Listen)
	if err != nil {
		return nil, fmt.Errorf("--listen %q: %w; use HOST:PORT, such as 127.0.0.1:8080, or unix:///PATH",
			cfg.Listen, err)
	}
	if err := checkAccess(cfg, exposureOf(address)); err != nil {
		return nil, err
	}
	listener, err := net.ListenTCP("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("%w; choose another address with --listen", err)
	}
	return listener, nil
}

// checkAccess refuses a server that would be open by accident, or closed to everyone.
func checkAccess(cfg Config, exposed exposure) error {
	flagOf := map[string]string{}
	tokens := []struct{ flag, value string }{
		{"--token", cfg.Token}, {"--mark-token", cfg.MarkToken}, {"--read-token", cfg.ReadToken},
	}
	for _, t := range tokens {
		if err := checkToken(t.flag, t.value); err != nil {
			return err
		}
		if other := flagOf[t.value]; other != "" && t.value != "" {
			return fmt.Errorf("%s equals %s, so it would allow more than it should; choose different tokens",
				t.flag, other)
		}
		flagOf[t.value] = t.flag
	}
	if cfg.Token == "" && !cfg.NoAuth && exposed == toNetwork {
		return fmt.Errorf("--listen %q can be reached from other machines; set --token, or --no-auth to do without",
			cfg.Listen)
	}
	return nil
}

func checkToken(flag, value string) error {
	if strings.ContainsFunc(value, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return fmt.Errorf("%s has a space, a line break or a character outside ASCII; "+
			"use printable ASCII, which a header can carry", flag)
	}
	return nil
}

// accessChecks returns the checks that every request passes.
func accessChecks(cfg Config, exposed exposure) []gin.HandlerFunc {
	switch {
	case cfg.Token != "" || cfg.MarkToken != "" || cfg.ReadToken != "":
		return []gin.HandlerFunc{requireToken(token(cfg.Token), token(cfg.MarkToken), token(cfg.ReadToken))}
	case exposed == toThisMachine:
		return []gin.HandlerFunc{requireLocalHost(hostname(cfg.Listen)), refuseCrossOriginReads}
	case exposed == toLocalPrograms: // whose clients make up a Host, and may be proxies
		return []gin.HandlerFunc{refuseCrossOriginReads}
	}
	// Clients come by service names that the server cannot know, so any Host must do.
	cfg.Log.Warn("running with --no-auth: whoever reaches this port, even a web page by DNS rebinding, " +
		"can list and mark users; set --token to prevent that")
	return []gin.HandlerFunc{refuseCrossOriginReads}
}

// requireLocalHost stops DNS rebinding, in which a page's own name is pointed
// at loopback so that the browser takes this server for the page's origin.
func requireLocalHost(listenName string) gin.HandlerFunc {
	return func(c *gin.Context) {
		if name := hostname(c.Request.Host); !strings.EqualFold(name, listenName) && !cannotBeRebound(name) {
			api.Refuse(c, api.Errorf(api.Forbidden,
				"the Host %.100q is not local; "+
					"call the server as localhost or by its IP address, or start it with --token", c.Request.Host))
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

// refuseCrossOriginReads applies to reads the rule that the routes apply to
// writes. A browser would hide the reply from the page, but not its timing.
// Following a link to the server stays possible. The dashboard's files hold no data,
// and a browser asks for its modules with an Origin, which a proxy's Host may not match.
func refuseCrossOriginReads(c *gin.Context) {
	r := c.Request
	if r.Method != http.MethodGet {
		return
	}
	if r.Header.Get("Sec-Fetch-Dest") == "document" || c.FullPath() == api.DashboardFilesPath {
		return
	}
	if crossOrigin.Check(&http.Request{Method: http.MethodPost, Host: r.Host, URL: r.URL, Header: r.Header}) != nil {
		api.Refuse(c, api.Errorf(api.Forbidden,
			"a web page from another origin (%.100q) may not read from this server; call it from your server",
			r.Header.Get("Origin")))
	}
}
