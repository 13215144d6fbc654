// Command reckon builds and manages etcd and Kubernetes clusters on plain Linux
// hosts. This package turns flags into calls of [client.Client] and [daemon.Serve],
// and their results into text. Each command has a file of its name.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/reckon/reckon/reconciler/daemon"
)

// Exit statuses. To name a cluster, a node or anything else that the log does not
// have is a failure, not bad usage: the same command line may work later.
const (
	exitFailed = 1 // failed, or not converged
	exitUsage  = 2 // bad usage, or an invalid file
	exitSteps  = 3 // plan --exit-code found steps
)

// exitError is an error with its own exit status. Its error is nil if there is nothing more to print.
type exitError struct {
	status int
	err    error
}

func (e exitError) Error() string { return fmt.Sprint(e.err) }
func (e exitError) Unwrap() error { return e.err }

func usageError(err error) error { return exitError{exitUsage, err} }

func usageErrorf(format string, values ...any) error {
	return usageError(fmt.Errorf(format, values...))
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// A second signal ends the process at once, which the log is designed to survive.
	context.AfterFunc(ctx, stop)
	os.Exit(run(ctx, os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
}

func run(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	a := &app{stdin: stdin, stdout: stdout, stderr: stderr}
	root := a.command()
	root.SetArgs(args)
	root.SetOut(stdout)
	root.SetErr(stderr)
	addCobrasCommands(root)
	command, err := root.ExecuteContextC(ctx)
	if err == nil {
		return 0
	}
	exit, ok := errors.AsType[exitError](err)
	switch {
	case ok:
	case errors.As(err, new(daemon.InputError)):
		exit = exitError{exitUsage, err}
	case !a.running:
		exit = exitError{exitUsage, fmt.Errorf("%s\nSee: %s --help", strings.TrimSpace(err.Error()), command.CommandPath())}
	case errors.Is(err, context.Canceled):
		exit = exitError{exitFailed, errors.New("interrupted")}
	default:
		exit = exitError{exitFailed, suggestSudo(err, command.Flags())}
	}
	if exit.err != nil {
		fmt.Fprintln(stderr, exit.err)
	}
	return exit.status
}
