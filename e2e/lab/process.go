package lab

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
)

// process is a PID of the machine. Every question about one that has ended is
// answered with false.
type process int

func (p process) path(name string) string {
	return filepath.Join("/proc", strconv.Itoa(int(p)), name)
}

// inCgroup reports whether p is in, or below, a cgroup of that name.
func (p process) inCgroup(name string) bool {
	memberships, err := os.ReadFile(p.path("cgroup"))
	return err == nil && slices.Contains(strings.FieldsFunc(string(memberships), func(r rune) bool {
		return r == '/' || r == '\n'
	}), name)
}

func (p process) inNetns(ns netns) bool {
	return sameFile(p.path("ns/net"), ns.path())
}

func (p process) hasEnv(variable string) bool {
	environ, err := os.ReadFile(p.path("environ"))
	return err == nil && slices.Contains(strings.Split(string(environ), "\x00"), variable)
}

// killIf takes a handle (a pidfd) before it asks whether p is ours, so the
// signal cannot reach a stranger that is given the PID in between.
func (p process) killIf(ours func(process) bool) error {
	handle, err := os.FindProcess(int(p))
	if err != nil {
		return err
	}
	defer handle.Release()
	if !ours(p) {
		return nil
	}
	if err := handle.Kill(); !errors.Is(err, os.ErrProcessDone) {
		return err
	}
	return nil
}

// otherProcesses lists every process but the calling one.
func otherProcesses() ([]process, error) {
	entries, err := os.ReadDir("/proc")
	var all []process
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil && pid != os.Getpid() {
			all = append(all, process(pid))
		}
	}
	return all, err
}

func anyProcess(ours func(process) bool) bool {
	all, err := otherProcesses()
	return err == nil && slices.ContainsFunc(all, ours)
}

// killAll kills every process that is ours, except the calling one.
func killAll(ours func(process) bool) error {
	all, err := otherProcesses()
	if err != nil {
		return err
	}
	for _, p := range all {
		if err := p.killIf(ours); err != nil {
			return fmt.Errorf("kill process %d: %w", p, err)
		}
	}
	return nil
}

// run runs cmd, and on failure tells what it printed.
func run(cmd *exec.Cmd) error {
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w", filepath.Base(cmd.Path), withOutput(err, output))
	}
	return nil
}

// startDetached starts a program that outlives this process, with its output in
// the file log, and waits until it is ready. One that never is gets killed.
func startDetached(ctx context.Context, cmd *exec.Cmd, log string, ready func(context.Context) error) error {
	output, err := os.Create(log)
	if err != nil {
		return err
	}
	defer output.Close()
	cmd.Stdout, cmd.Stderr = output, output
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err := cmd.Start(); err != nil {
		return err
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go func() { cancel(errors.Join(errors.New("it ended"), cmd.Wait())) }()
	if err := await(ctx, ready); err != nil {
		_ = cmd.Process.Kill()         // it may have ended already
		printed, _ := os.ReadFile(log) // only a hint
		return withOutput(err, printed)
	}
	return nil
}

// withOutput adds the last lines of a program's output to its error.
func withOutput(err error, output []byte) error {
	const keep = 20
	output = bytes.TrimSpace(output)
	if len(output) == 0 {
		return err
	}
	lines := strings.Split(string(output), "\n")
	return fmt.Errorf("%w: %s", err, strings.Join(lines[max(0, len(lines)-keep):], "\n"))
}

func sameFile(a, b string) bool {
	infoA, errA := os.Stat(a)
	infoB, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(infoA, infoB)
}
