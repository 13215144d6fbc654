// Package host probes a Linux host and runs actions on it, each in one SSH
// command.
//
// An action runs under the host's lock and a time limit, and only if the host
// is the expected machine, bears our claim and has seen no later action. Its
// files arrive in the same stream as its script, and take their places whole or
// not at all. Values reach a script only as quoted variables.
//
// It keeps no state but in a [Link], and every function is safe for concurrent use. The lock on the host
// puts actions in order.
package host

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"al.essio.dev/pkg/shellescape"

	"github.com/reckon/reckon/drivers/ssh"
)

//go:embed common.sh
var commonScript string

// Runner runs a script as root on a host.
type Runner interface {
	Run(ctx context.Context, command ssh.Command) (ssh.Result, error)
}

// Vars are shell variables. The names are the caller's own; the values may be anything
// but secrets, since the script shows in the host's list of processes.
type Vars map[string]string

func (v Vars) assignments() string {
	var text strings.Builder
	for _, name := range slices.Sorted(maps.Keys(v)) {
		fmt.Fprintf(&text, "%s=%s\n", name, shellescape.Quote(v[name]))
	}
	return text.String()
}

// withoutComments leaves out the lines that begin with "#". They are a quarter of
// a probe, which is sent over and over. It is for the text of scripts, never for values.
func withoutComments(script string) string {
	var text strings.Builder
	for line := range strings.Lines(script) {
		if !strings.HasPrefix(strings.TrimSpace(line), "#") {
			text.WriteString(line)
		}
	}
	return text.String()
}

// Exit statuses of the scripts.
const (
	exitBusy     = 75
	exitTimedOut = 124
	exitKilled   = 137
)

// ScriptError is a script that ended with a status other than 0.
type ScriptError struct {
	Exit int
	// Output is the end of what it wrote to standard error.
	Output string
}

// Error returns the last thing that the script said.
func (e *ScriptError) Error() string {
	switch {
	case e.Exit == exitTimedOut || e.Exit == exitKilled:
		return "the command ran out of time on the host"
	case e.Output == "":
		return fmt.Sprintf("the command ended with status %d", e.Exit)
	}
	return e.Output[strings.LastIndexByte(e.Output, '\n')+1:]
}

// Busy reports whether the script gave up because another held the host's lock.
func (e *ScriptError) Busy() bool { return e.Exit == exitBusy }

const outputLimit = 4096

// limit is what limit.sh is told.
type limit struct {
	// seconds is a shell expression.
	seconds string
	gather  bool
}

// run runs a script for a limited time. A remote command outlives its connection, so the limit is kept on the host.
func run(ctx context.Context, runner Runner, limit limit, command ssh.Command) ([]byte, error) {
	vars := Vars{"script": withoutComments(commonScript) + command.Script, "gather": Flag(limit.gather)}
	command.Script = vars.assignments() + "seconds=" + limit.seconds + "\n" + limitScript
	result, err := runner.Run(ctx, command)
	if err != nil {
		return nil, err
	}
	if result.Exit != 0 {
		tail := result.Stderr[max(0, len(result.Stderr)-outputLimit):]
		return nil, &ScriptError{result.Exit, strings.TrimSpace(strings.ToValidUTF8(string(tail), "?"))}
	}
	if result.Truncated {
		return nil, errors.New("the host printed more than reckon reads of an answer")
	}
	return result.Stdout, nil
}

//go:embed limit.sh
var limitScript string
