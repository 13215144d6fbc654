package e2e

import (
	"io"
	"regexp"
	"strings"

	"github.com/creack/pty"
)

var escapes = regexp.MustCompile(`\x1b\[[0-9;]*m`)

// onTerminal runs reckon on a terminal with the answer typed ahead, and returns all that it wrote.
func (r *rig) onTerminal(answer string, args ...string) (output string, status int) {
	r.t.Helper()
	command := r.command(r.t.Context(), args...)
	command.Env = append(command.Env, "TERM=xterm-256color")
	terminal, err := pty.StartWithSize(command, &pty.Winsize{Rows: 40, Cols: 120})
	r.check(err)
	defer terminal.Close()
	_, err = io.WriteString(terminal, answer+"\n")
	r.check(err)
	written, _ := io.ReadAll(terminal) // a terminal ends with an error, once the program has
	_ = command.Wait()                 // its status stays in ProcessState
	return escapes.ReplaceAllString(string(written), ""), command.ProcessState.ExitCode()
}

func applyOnATerminalAsksAndShowsProgress(r *rig) {
	r.members(1)

	output, status := r.onTerminal("n", r.applyArgs()...)
	r.says(output, "7 steps", "found", "Apply the file?", "nothing was changed")
	if r.untouched(1); status != 1 {
		r.t.Errorf("a refusal ended with %d", status)
	}

	// A slow link, so that the transfer is there to be seen.
	r.sh(1, `nft add table inet slow; nft add chain inet slow in '{ type filter hook input priority 0; }'
		nft add rule inet slow in tcp dport 22 limit rate over 30 mbytes/second drop`)
	output, status = r.onTerminal("y", r.applyArgs()...)
	if status != 0 || !regexp.MustCompile(`h1 .* certs .* install [█░]{10} \d+/\d+ MiB`).MatchString(output) {
		r.t.Fatalf("apply ended with %d, or showed no transfer:\n%s", status, output)
	}
	// The rows are drawn over, and the last drawing is what stays.
	frames := strings.Split(output, "\x1b[J")
	r.says(frames[len(frames)-1], "converged", "healthy")
	r.healthy(1)
}
