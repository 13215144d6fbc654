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
	exitFailed exitStatus = 1 // failed, or not converged
	exitUsage  exitStatus = 2 // bad usage, or an invalid file
	exitSteps  exitStatus = 3 // plan --exit-code found steps
)

// exitStatus, as an error, ends a command that has nothing more to print.
type exitStatus int

func (s exitStatus) Error() string { return fmt.Sprint("exit status ", int(s)) }

func usageErrorf(format string, values ...any) error {
	return daemon.InputError{Err: fmt.Errorf(format, values...)}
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
	status := exitFailed
	switch {
	case err == nil:
		return 0
	case errors.As(err, &status):
		return int(status)
	case errors.As(err, new(daemon.InputError)):
		status = exitUsage
	case !a.running:
		status, err = exitUsage, fmt.Errorf("%s\nSee: %s --help", strings.TrimSpace(err.Error()), command.CommandPath())
	case errors.Is(err, context.Canceled):
		err = errors.New("interrupted")
	default:
		err = a.suggestService(err)
	}
	fmt.Fprintln(stderr, err)
	return int(status)
}
