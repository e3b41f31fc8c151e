package sidecar

import (
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"fmt"
	"net"
	"strings"

	"github.com/gin-gonic/gin"

	"github.com/rollcall/rollcall/internal/wire"
)

func listen(cfg Config) (net.Listener, error) {
	// Resolved once, so that the address which was judged is the one bound.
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
	if strings.ContainsFunc(cfg.Token, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return errors.New("--token has a space, a line break or a character outside ASCII; use printable ASCII, which a header can carry")
	}
	if cfg.Token == "" && !cfg.NoAuth && !ip.IsLoopback() {
		return fmt.Errorf("--listen %q would let other machines list your users; set --token, or --no-auth to allow that", cfg.Listen)
	}
	return nil
}

// requireToken lets in the holders of token, and anybody's health probes.
func requireToken(token string) gin.HandlerFunc {
	// Comparing digests hides the token's length too.
	want := sha256.Sum256([]byte(token))
	return func(c *gin.Context) {
		if route := c.FullPath(); route == "/healthz" || route == "/readyz" {
			return
		}
		scheme, given, _ := strings.Cut(c.GetHeader("Authorization"), " ")
		got := sha256.Sum256([]byte(strings.TrimSpace(given)))
		if strings.EqualFold(scheme, "Bearer") && subtle.ConstantTimeCompare(got[:], want[:]) == 1 {
			return
		}
		c.Header("WWW-Authenticate", "Bearer")
		wire.Refuse(c, wire.Errorf(wire.Unauthorized, `the token is missing or wrong; send the server's --token as "Authorization: Bearer TOKEN"`))
	}
}
