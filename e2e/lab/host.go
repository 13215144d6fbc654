package lab

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// systemPath is root's PATH on Debian.
const systemPath = "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

// Host is one machine of a lab.
type Host struct {
	lab    *Lab
	number int
}

// Name returns the host's name: h1, h2 and so on.
func (h *Host) Name() string { return "h" + strconv.Itoa(h.number) }

// Address returns the address of the host's first card: 10.77.0.11 for h1.
func (h *Host) Address() netip.Addr { return firstIPv4.host(h.number).Addr() }

// IPv6Address returns the host's address in a lab made [WithIPv6]: fd77::11 for h1.
func (h *Host) IPv6Address() netip.Addr { return firstIPv6.host(h.number).Addr() }

// SecondAddress returns the address of the host's second card in a lab made
// [WithSecondNetwork]: 10.78.0.11 for h1.
func (h *Host) SecondAddress() netip.Addr { return secondIPv4.host(h.number).Addr() }

// Command prepares a script to run under "sh -e" as root on the host. It needs
// neither SSH nor the network, only that the host is running.
func (h *Host) Command(ctx context.Context, script string) *exec.Cmd {
	systemd, running := h.initProcess()
	// Entering a PID namespace takes a fork, which is left to a shell. nsenter would
	// stop for good when a shutdown stops its child, and the host could never end.
	cmd := exec.CommandContext(ctx, "nsenter", "--target", strconv.Itoa(int(systemd)),
		"--mount", "--uts", "--ipc", "--net", "--pid", "--cgroup", "--no-fork",
		"/bin/sh", "-c", `/bin/sh -ec "$1"; exit`, "sh", script)
	cmd.Env = []string{systemPath, "HOME=/root"}
	if !running {
		cmd.Err = errors.New("the host is stopped")
	}
	return cmd
}

// Run runs a script as [Host.Command] does, and returns its standard output
// without the final newlines. An error includes the standard error.
func (h *Host) Run(ctx context.Context, script string) (string, error) {
	var stdout, stderr bytes.Buffer
	cmd := h.Command(ctx, script)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	// The script is a child of the command's process, so killing that alone would miss it.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	// What the script leaves running in the background may hold its output open.
	cmd.WaitDelay = time.Second

	err := cmd.Run()
	output := strings.TrimRight(stdout.String(), "\n")
	if err != nil && !errors.Is(err, exec.ErrWaitDelay) {
		return output, fmt.Errorf("%s: %q: %w", h.Name(), script, withOutput(err, stderr.Bytes()))
	}
	return output, nil
}

// id names the host's network namespace and cgroups on the machine.
func (h *Host) id() string { return string(h.lab.netns()) + "." + h.Name() }

// path joins elem to the host's folder.
func (h *Host) path(elem ...string) string {
	return filepath.Join(h.lab.Dir(), h.Name(), filepath.Join(elem...))
}
