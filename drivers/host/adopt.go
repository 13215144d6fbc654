package host

import (
	"context"
	_ "embed"
	"strings"

	"github.com/reckon/reckon/drivers/ssh"
)

//go:embed adopt.sh
var adoptScript string

// Reclaim returns the script that does no more than any does: it puts our claim in place of an inherited one.
func Reclaim() Script { return Script{Unclaimed: Skip} }

// Adopt returns the script that claims what another tool has set up, and changes none of it. It keeps
// a copy of the units and of the paths, which may be globs. The timers go once a unit of ours has arrived.
func Adopt(purpose Purpose, units, timers, paths []string) Script {
	return Script{Body: adoptScript, Purpose: purpose, Unclaimed: TakeClaim, Vars: Vars{
		"units": strings.Join(units, " "), "timers": strings.Join(timers, " "), "paths": strings.Join(paths, " "),
	}}
}

// Read runs a script that changes nothing, on a host that need not be ours, and returns what it printed.
func Read(ctx context.Context, runner Runner, body string, vars Vars) ([]byte, error) {
	return run(ctx, runner, limit{seconds: probeSeconds}, ssh.Command{Script: vars.assignments() + body})
}
