//go:build !linux

package sandbox

import "os/exec"

// tether leaves the child in our process group, so that the terminal ends both.
func tether(*exec.Cmd) {}
