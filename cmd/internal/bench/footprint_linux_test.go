package bench

import (
	"io"
	"os"
	"os/exec"
	"testing"
)

func TestTheFootprintCountsChildren(t *testing.T) {
	const size = 64 << 20
	// dd holds a whole block until it has been read, and is the shell's child.
	shell := exec.Command("sh", "-c", "dd if=/dev/zero bs=64M count=1; true")
	block, err := shell.StdoutPipe()
	if err == nil {
		err = shell.Start()
	}
	if err == nil {
		_, err = io.CopyN(io.Discard, block, 1)
	}
	if err != nil {
		t.Fatal(err)
	}
	alone, whole := residentSize(shell.Process.Pid, "VmRSS"), footprint(shell.Process.Pid)
	if alone == 0 || alone > size/2 || whole < size || whole > 2*size || whole >= footprint(os.Getpid()) {
		t.Errorf("the shell has %d bytes, and %d with a child that holds %d", alone, whole, size)
	}
	_, _ = io.Copy(io.Discard, block)
	if err := shell.Wait(); err != nil {
		t.Error(err)
	}
}
