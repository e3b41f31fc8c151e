//go:build !linux

package redisproc

import "os/exec"

// dieWithParent needs Linux's parent-death signal. Elsewhere a server outlives
// a parent that crashes.
func dieWithParent(*exec.Cmd) {}
