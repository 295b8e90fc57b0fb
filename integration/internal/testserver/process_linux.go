package testserver

import "syscall"

// childAttributes ends a server with this process, even after a panic, and
// hides Ctrl-C from it, so that this process can clean up first.
func childAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL, Setpgid: true}
}
