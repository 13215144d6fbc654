package control

import (
	"os"
	"os/user"
	"strconv"
)

// Hostname names this machine, for people.
func Hostname() string {
	name, err := os.Hostname()
	if err != nil {
		return "unknown"
	}
	return name
}

// Operator names the user who runs this process, or the one behind sudo, for the log.
func Operator() string {
	name := strconv.Itoa(os.Getuid())
	if current, err := user.Current(); err == nil {
		name = current.Username
	}
	if behind := os.Getenv("SUDO_USER"); behind != "" && os.Getuid() == 0 {
		name = behind
	}
	return name + "@" + Hostname()
}
