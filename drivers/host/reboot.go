package host

import (
	"context"
	_ "embed"
	"strings"
)

//go:embed needs_reboot.sh
var needsRebootScript string

// NeedsReboot returns why the host's system asks for a reboot, or nothing if it does not. It fails if the system cannot tell.
func NeedsReboot(ctx context.Context, runner Runner) (string, error) {
	output, err := Read(ctx, runner, needsRebootScript, nil)
	return strings.TrimSpace(string(output)), err
}
