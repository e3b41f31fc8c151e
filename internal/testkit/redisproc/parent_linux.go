package redisproc

import (
	"os/exec"
	"syscall"
)

// dieWithParent covers the exits that run no cleanup: a panic, a test timeout
// or kill -9.
func dieWithParent(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
}
