//go:build unix

package redisproc

import "syscall"

// Freeze suspends a running server, whose connections stay open and silent.
// Only Kill ends that.
func (p *Process) Freeze() error { return p.child.Signal(syscall.SIGSTOP) }
