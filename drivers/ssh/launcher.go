package ssh

import (
	_ "embed"
	"fmt"
	"strings"
)

var (
	//go:embed login.sh
	loginScript string
	//go:embed root.sh
	rootScript string
	//go:embed relay.sh
	relayScript string
)

// launcher, with sudo's flag after it, and relayLauncher are the only command lines ever sent to a host.
//
// The login shell reads it, and shells agree on single quotes only if there is
// no quote, backslash, "!" or line break between them. So the scripts hold
// none of those, and have one whole command, or the start or end of a loop, on each line.
var launcher = fmt.Sprintf("exec /bin/sh -c '%s' reckon '%s'", flatten(loginScript), flatten(rootScript))

// bash is the one program on every such host that opens a TCP connection. It
// would read its start-up files again, since it finds itself under sshd.
var relayLauncher = fmt.Sprintf(`exec /bin/sh -c 'export PATH="$PATH:/usr/bin:/bin" LC_ALL=C; exec bash --norc -c "$1" "$0"' reckon '%s'`, flatten(relayScript))

// What the launcher says on standard error before it takes a script. Nothing
// is sent unasked, so a password cannot reach a script, and a
// script cannot be taken for a password. The launcher builds these cues from
// $0, so that a shell or sudo that quotes the command line does not give them.
const (
	cueLogin    = "reckon:login"    // the login shell has handed over
	cueNoSudo   = "reckon:nosudo"   // the login is not root, and there is no sudo
	cuePassword = "reckon:password" // sudo wants the password
	cueReady    = "reckon:ready"    // a root shell wants the script
)

// What a relay says on standard output, before the bytes that it carries.
const (
	cueDialing   = "reckon:dialing\n"
	cueConnected = "reckon:connected\n"
)

func flatten(script string) string {
	var commands []string
	for line := range strings.Lines(script) {
		if line = strings.TrimSpace(line); line != "" && !strings.HasPrefix(line, "#") {
			commands = append(commands, line)
		}
	}
	return strings.ReplaceAll(strings.Join(commands, "; "), "; do; ", "; do ")
}

// restOfInput, in place of a size, gives a script all that follows it. The shell ends with such a script.
const restOfInput = "rest"

// envelope returns a script as root.sh reads it, with the size of the input that follows.
func envelope(mark, script, input string) string {
	script += "\n#" // the shell would drop a final line break, and miscount
	return fmt.Sprintf("%s %d %s\n%s", mark, len(script), input, script)
}
