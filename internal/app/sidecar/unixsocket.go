package sidecar

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

// UnixScheme starts the address of an HTTP server on a Unix socket.
const UnixScheme = "unix:"

// SocketPath returns the file in an address such as unix:///run/rollcall.sock.
func SocketPath(address string) (string, error) {
	scheme, rest, _ := strings.Cut(address, ":")
	path, hasSlashes := strings.CutPrefix(rest, "//")
	if !hasSlashes || !filepath.IsAbs(path) {
		return "", fmt.Errorf("a socket needs a full path, as in %s:///run/rollcall/rollcall.sock", scheme)
	}
	if longest := len(syscall.RawSockaddrUnix{}.Path) - 1; len(path) > longest {
		return "", fmt.Errorf("the path has %d bytes, and that of a socket can have %d", len(path), longest)
	}
	return path, nil
}

// bindUnix binds an address whose scheme is its network. Every local user may connect, as
// to a loopback port, since nginx and containers run as others; the folder can restrict that.
func bindUnix[S io.Closer](address string, bind func(string, *net.UnixAddr) (S, error)) (socket S, err error) {
	path, err := SocketPath(address)
	if err != nil {
		return socket, err
	}
	network, _, _ := strings.Cut(address, ":")
	if err := removeStaleSocket(network, path); err != nil {
		return socket, err
	}
	socket, err = bind(network, &net.UnixAddr{Net: network, Name: path})
	if err != nil {
		return socket, err
	}
	err = os.Chmod(path, 0o666)
	if err != nil {
		_ = socket.Close()
	}
	return socket, err
}

// removeStaleSocket clears away what a killed process has left, and nothing else.
func removeStaleSocket(network, path string) error {
	file, err := os.Lstat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return err
	case file.Mode().Type() != fs.ModeSocket:
		return errors.New("a file that is not a socket is there; choose another path")
	}
	conn, err := net.Dial(network, path)
	if errors.Is(err, syscall.ECONNREFUSED) {
		return os.Remove(path)
	}
	if err == nil {
		_ = conn.Close()
	}
	return errors.New("the socket is in use; stop the process that has it, or choose another path")
}
