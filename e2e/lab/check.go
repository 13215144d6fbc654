package lab

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
)

// Check says why labs cannot run on this machine, or returns nil if they can.
func Check() error {
	if runtime.GOOS != "linux" {
		return fmt.Errorf("the lab needs Linux, and this is %s", runtime.GOOS)
	}
	if os.Geteuid() != 0 {
		return errors.New("the lab needs root, to make namespaces and mounts")
	}
	for _, need := range []struct{ program, debianPackage string }{
		{"ip", "iproute2"},
		{"mmdebstrap", "mmdebstrap"},
		{"nsenter", "util-linux"},
		{"pivot_root", "util-linux"},
		{"unshare", "util-linux"},
	} {
		if _, err := exec.LookPath(need.program); err != nil {
			return fmt.Errorf("the lab needs the program %s; install the package %s", need.program, need.debianPackage)
		}
	}
	if err := run(exec.Command("unshare", "--mount", "--net", "true")); err != nil {
		return fmt.Errorf("the lab needs to make namespaces, which a container allows only if it is privileged: %w", err)
	}
	return nil
}
