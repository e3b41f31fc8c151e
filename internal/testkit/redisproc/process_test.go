package redisproc

import (
	"errors"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func needServer(t *testing.T) {
	t.Helper()
	if _, err := findBinary(); errors.Is(err, ErrNotInstalled) && os.Getenv("CI") == "" {
		t.Skip(err)
	}
}

func TestStartMovesOnFromATakenPort(t *testing.T) {
	needServer(t)
	taken, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	defer taken.Close()

	offers := 0
	takenFirst := func() (int, error) {
		offers++
		if offers == 1 {
			return taken.Addr().(*net.TCPAddr).Port, nil
		}
		return freePort()
	}
	p, err := startOnAny(takenFirst, standalone, t.TempDir(), nil)
	if err != nil {
		t.Fatal(err)
	}
	if p.Addr() == taken.Addr().String() {
		t.Errorf("the server claims the taken address %s", p.Addr())
	}
	if err := p.Kill(); err != nil {
		t.Error(err)
	}
}

func TestStartQuotesTheServersComplaint(t *testing.T) {
	needServer(t)
	_, err := Start(t.TempDir(), "--no-such-setting", "1")
	if err == nil || !strings.Contains(err.Error(), "no-such-setting") {
		t.Errorf("error = %v, want one that names the setting", err)
	}
}

func TestOnlyAnUnnamedMissingBinaryIsNotInstalled(t *testing.T) {
	empty := t.TempDir()
	t.Setenv("PATH", empty)

	t.Setenv(BinaryEnv, "")
	if _, err := Start(empty); !errors.Is(err, ErrNotInstalled) {
		t.Errorf("with an empty PATH: %v, want ErrNotInstalled", err)
	}
	t.Setenv(BinaryEnv, filepath.Join(empty, "typo"))
	if _, err := Start(empty); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("with a mistyped $%s: %v, want ErrNotExist", BinaryEnv, err)
	}
}
