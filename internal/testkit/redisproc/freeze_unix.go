//go:build unix

package redisproc

import "syscall"

// Freeze suspends a running server, whose connections stay open and silent.
// Only Thaw or Kill ends that.
func (p *Process) Freeze() error { return p.child.Signal(syscall.SIGSTOP) }

// Thaw lets a frozen server go on.
func (p *Process) Thaw() error { return p.child.Signal(syscall.SIGCONT) }
