package sandbox

import (
	"os/exec"
	"syscall"
)

// tether has the kernel kill the child if we die, even by SIGKILL. Its own
// process group keeps Ctrl-C from reaching it before we have shut down in order.
func tether(command *exec.Cmd) {
	if command.SysProcAttr == nil {
		command.SysProcAttr = &syscall.SysProcAttr{}
	}
	command.SysProcAttr.Pdeathsig, command.SysProcAttr.Setpgid = syscall.SIGKILL, true
}
