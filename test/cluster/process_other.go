//go:build !linux

package cluster

import "syscall"

// dieWithParent has no death signal to ask for here. The child stays in the
// parent's process group, where Ctrl-C reaches it.
func dieWithParent() *syscall.SysProcAttr { return nil }
