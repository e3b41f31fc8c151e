package sidecar

import (
	"fmt"
	"net"
	"strings"

	"github.com/gin-gonic/gin"
)

func listen(cfg Config) (*net.TCPListener, error) {
	// Resolved once, so that the address that is checked is the one that is bound.
	address, err := net.ResolveTCPAddr("tcp", cfg.Listen)
	if err != nil {
		return nil, fmt.Errorf("--listen %q: %w; use HOST:PORT, such as 127.0.0.1:8080", cfg.Listen, err)
	}
	if err := checkAccess(cfg, address.IP); err != nil {
		return nil, err
	}
	listener, err := net.ListenTCP("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("%w; choose another address with --listen", err)
	}
	return listener, nil
}

// checkAccess refuses a server that would be open by accident, or closed to everyone.
func checkAccess(cfg Config, ip net.IP) error {
	flagOf := map[string]string{}
	for _, t := range []struct{ flag, value string }{{"--token", cfg.Token}, {"--mark-token", cfg.MarkToken}, {"--read-token", cfg.ReadToken}} {
		if err := checkToken(t.flag, t.value); err != nil {
			return err
		}
		if other := flagOf[t.value]; other != "" && t.value != "" {
			return fmt.Errorf("%s equals %s, so it would allow more than it should; choose different tokens", t.flag, other)
		}
		flagOf[t.value] = t.flag
	}
	if cfg.Token == "" && !cfg.NoAuth && !ip.IsLoopback() {
		return fmt.Errorf("--listen %q can be reached from other machines; set --token, or --no-auth to do without", cfg.Listen)
	}
	return nil
}

func checkToken(flag, value string) error {
	if strings.ContainsFunc(value, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return fmt.Errorf("%s has a space, a line break or a character outside ASCII; use printable ASCII, which a header can carry", flag)
	}
	return nil
}

// newDoor returns the checks that every request passes on a server bound to ip.
func newDoor(cfg Config, ip net.IP) []gin.HandlerFunc {
	switch {
	case cfg.Token != "" || cfg.MarkToken != "" || cfg.ReadToken != "":
		return []gin.HandlerFunc{requireToken(token(cfg.Token), token(cfg.MarkToken), token(cfg.ReadToken))}
	case ip.IsLoopback():
		return []gin.HandlerFunc{requireLocalHost(hostname(cfg.Listen)), refuseCrossOriginReads}
	}
	// Clients come by service names that the server cannot know, so any Host must do.
	cfg.Log.Warn("running with --no-auth: whoever reaches this port, even a web page by DNS rebinding, can list and mark users; set --token to prevent that")
	return []gin.HandlerFunc{refuseCrossOriginReads}
}
