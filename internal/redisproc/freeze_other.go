//go:build !unix

package redisproc

import "errors"

// Freeze needs SIGSTOP.
func (p *Process) Freeze() error { return errors.ErrUnsupported }
