// Package redisproc runs a throwaway redis-server on loopback, for tests and
// benchmarks.
package redisproc

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"syscall"
	"time"
)

// BinaryEnv names the environment variable that selects the server binary,
// such as another version of Redis, or Valkey.
const BinaryEnv = "ROLLCALL_TEST_REDIS_SERVER"

const (
	portAttempts = 5
	startTimeout = 30 * time.Second
	stopTimeout  = 30 * time.Second
	pollInterval = 5 * time.Millisecond

	sentinelConfig = "sentinel.conf"
)

// ErrNotInstalled means that no binary was named and PATH has none.
var ErrNotInstalled = errors.New("redis-server is not on PATH")

var errPortTaken = errors.New("the port is taken")

// kind is what a server runs as.
type kind int

const (
	standalone kind = iota
	clusterNode
	sentinel
)

// Process is one server, which keeps its port and folder across restarts.
// It is not safe for concurrent use.
type Process struct {
	kind      kind
	binary    string
	dir       string
	extraArgs []string
	port      int
	busPort   int // of a cluster node

	child  *os.Process
	exited chan struct{} // closed once child is reaped; nil before the first start
}

// Start runs a server on a free loopback port, with its files in dir, and
// returns once it answers. Nothing is persisted unless extraArgs ask for it.
// On Linux the server dies with the calling process.
func Start(dir string, extraArgs ...string) (*Process, error) {
	return startOnAny(freePort, standalone, dir, extraArgs)
}

// StartClusterNode is Start for a node that belongs to no cluster yet.
func StartClusterNode(dir string, extraArgs ...string) (*Process, error) {
	return startOnAny(freePort, clusterNode, dir, extraArgs)
}

// StartSentinel is Start for a Sentinel that monitors nothing yet.
func StartSentinel(dir string, extraArgs ...string) (*Process, error) {
	if err := os.WriteFile(filepath.Join(dir, sentinelConfig), nil, 0o600); err != nil {
		return nil, err
	}
	return startOnAny(freePort, sentinel, dir, extraArgs)
}

// startOnAny tries several ports, since another process can take a free one
// before the server binds it.
func startOnAny(nextPort func() (int, error), kind kind, dir string, extraArgs []string) (*Process, error) {
	binary, err := findBinary()
	if err != nil {
		return nil, err
	}
	p := &Process{kind: kind, binary: binary, dir: dir, extraArgs: extraArgs}
	for range portAttempts {
		p.port, err = nextPort()
		if err != nil {
			return nil, err
		}
		if kind == clusterNode {
			p.busPort, err = nextPort()
			if err != nil {
				return nil, err
			}
		}
		if err = p.Start(); !errors.Is(err, errPortTaken) {
			break
		}
	}
	if err != nil {
		return nil, err
	}
	return p, nil
}

// Addr returns the server's host:port.
func (p *Process) Addr() string {
	return net.JoinHostPort("127.0.0.1", strconv.Itoa(p.port))
}

// BusPort returns the port on which a cluster node talks to the others.
func (p *Process) BusPort() int { return p.busPort }

// Start runs a stopped or killed server again, on the same port and folder.
func (p *Process) Start() error {
	if p.running() {
		return fmt.Errorf("redis-server on %s is already running", p.Addr())
	}
	logPath := filepath.Join(p.dir, "server.log")
	if err := p.spawn(logPath); err != nil {
		return fmt.Errorf("start %s: %w", p.binary, err)
	}
	if err := p.awaitReady(logPath); err != nil {
		return errors.Join(fmt.Errorf("start %s on %s: %w", p.binary, p.Addr(), err), p.Kill())
	}
	return nil
}

// Stop shuts the server down cleanly, so that it saves if it is persistent,
// and waits for it. Stopping a server that is down does nothing.
func (p *Process) Stop() error { return p.signalAndWait(syscall.SIGTERM) }

// Kill ends the server as kill -9 does and waits for it. Killing a server
// that is down does nothing.
func (p *Process) Kill() error { return p.signalAndWait(os.Kill) }

func (p *Process) args() []string {
	args := []string{"--bind", "127.0.0.1", "--port", strconv.Itoa(p.port), "--dir", p.dir}
	switch p.kind {
	case sentinel:
		return slices.Concat([]string{filepath.Join(p.dir, sentinelConfig), "--sentinel"}, args, p.extraArgs)
	case clusterNode:
		args = append(args, "--cluster-enabled", "yes", "--cluster-port", strconv.Itoa(p.busPort), "--cluster-announce-ip", "127.0.0.1")
	}
	if !slices.Contains(p.extraArgs, "--save") {
		args = append(args, "--save", "")
	}
	return append(args, p.extraArgs...)
}

func (p *Process) spawn(logPath string) error {
	log, err := os.Create(logPath)
	if err != nil {
		return err
	}
	defer log.Close()

	cmd := exec.Command(p.binary, p.args()...)
	cmd.Stdout, cmd.Stderr = log, log
	dieWithParent(cmd)

	started, exited := make(chan error), make(chan struct{})
	go func() {
		defer close(exited)
		// The parent-death signal fires when the forking thread ends, so hold
		// that thread for as long as the child lives.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := cmd.Start()
		started <- err
		if err == nil {
			_ = cmd.Wait() // a killed server exits non-zero; its log tells more
		}
	}()
	if err := <-started; err != nil {
		return err
	}
	p.child, p.exited = cmd.Process, exited
	return nil
}

// awaitReady reads the child's own log. A PING could be answered by a stranger
// that won the port, and is refused when extraArgs ask for TLS or a password.
func (p *Process) awaitReady(logPath string) error {
	ready := "Ready to accept connections"
	if p.kind == sentinel {
		ready = "Sentinel ID is"
	}
	deadline := time.Now().Add(startTimeout)
	for {
		alive := p.running() // before the read, so that a dead server's log is whole
		log, err := os.ReadFile(logPath)
		switch {
		case err != nil:
			return err
		case alive && bytes.Contains(log, []byte(ready)):
			return nil
		case !alive && bytes.Contains(log, []byte("already in use")):
			return errPortTaken
		case !alive:
			return fmt.Errorf("it exited:\n%s", log)
		case time.Now().After(deadline):
			return fmt.Errorf("not ready after %v:\n%s", startTimeout, log)
		}
		time.Sleep(pollInterval)
	}
}

func (p *Process) signalAndWait(signal os.Signal) error {
	if !p.running() {
		return nil
	}
	if err := p.child.Signal(signal); err != nil && !errors.Is(err, os.ErrProcessDone) {
		return fmt.Errorf("signal redis-server on %s: %w", p.Addr(), err)
	}
	select {
	case <-p.exited:
		return nil
	case <-time.After(stopTimeout):
		return fmt.Errorf("redis-server on %s still runs %v after the signal %q", p.Addr(), stopTimeout, signal)
	}
}

func (p *Process) running() bool {
	select {
	case <-p.exited:
		return false
	default:
		return p.exited != nil
	}
}

func findBinary() (string, error) {
	named := os.Getenv(BinaryEnv)
	path, err := exec.LookPath(cmp.Or(named, "redis-server"))
	switch {
	case err == nil:
		return path, nil
	case named == "":
		return "", ErrNotInstalled
	}
	// A named binary that is missing is a mistake, not a reason to skip tests.
	return "", fmt.Errorf("$%s: %w", BinaryEnv, err)
}

func freePort() (int, error) {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		return 0, fmt.Errorf("find a free port: %w", err)
	}
	defer listener.Close()
	return listener.Addr().(*net.TCPAddr).Port, nil
}
