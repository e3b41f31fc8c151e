package cli

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"

	"github.com/rollcall/rollcall/internal/app/sidecar"
)

// serverAddress is where a client sends its requests.
type serverAddress struct {
	base   *url.URL
	socket string // the file to connect to, in place of the URL's host
}

func (c client) server() (serverAddress, error) {
	address := string(c.Server)
	if address == "" {
		// Lets a bare `rollcall health` find the server in its own container.
		address = serverURL(cmp.Or(os.Getenv("ROLLCALL_LISTEN"), defaultListen))
	}
	if strings.HasPrefix(address, sidecar.UnixScheme) {
		path, err := sidecar.SocketPath(address)
		if err != nil {
			return serverAddress{}, fmt.Errorf("--server: %w", err)
		}
		return serverAddress{base: &url.URL{Scheme: "http", Host: "localhost", Path: "/"}, socket: path}, nil
	}
	base, err := url.Parse(address)
	if err != nil || base.Host == "" || (base.Scheme != "http" && base.Scheme != "https") {
		return serverAddress{}, fmt.Errorf("--server is not an HTTP URL; use one such as http://%s, or unix:///PATH",
			defaultListen)
	}
	return serverAddress{base: base}, nil
}

// serverURL returns how to reach a server that listens there, on loopback if that is every interface.
func serverURL(listen string) string {
	if strings.HasPrefix(listen, sidecar.UnixScheme) {
		return listen
	}
	if host, port, err := net.SplitHostPort(listen); err == nil && (host == "" || net.ParseIP(host).IsUnspecified()) {
		listen = net.JoinHostPort("127.0.0.1", port)
	}
	return "http://" + listen
}

// String leaves out a password.
func (s serverAddress) String() string {
	if s.socket != "" {
		return sidecar.UnixScheme + "//" + s.socket
	}
	return s.base.Redacted()
}

func (s serverAddress) httpClient() *http.Client {
	if s.socket == "" {
		return http.DefaultClient
	}
	return &http.Client{Transport: &http.Transport{
		DisableKeepAlives: true, // it serves one request, and a local connection costs little
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "unix", s.socket)
		},
	}}
}
