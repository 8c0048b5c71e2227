package cluster

import "syscall"

// dieWithParent also keeps Ctrl-C from the child, so that the parent can stop things in order.
func dieWithParent() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL, Setpgid: true}
}
