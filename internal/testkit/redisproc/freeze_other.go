//go:build !unix

package redisproc

import "errors"

// Freeze needs SIGSTOP.
func (p *Process) Freeze() error { return errors.ErrUnsupported }

// Thaw needs SIGCONT.
func (p *Process) Thaw() error { return errors.ErrUnsupported }
