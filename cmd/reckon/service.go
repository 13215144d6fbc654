package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/spf13/pflag"

	"github.com/reckon/reckon/reconciler/client"
)

// serviceFolder holds the settings and the variables of reckon.service.
const serviceFolder = "/etc/reckon"

// joinService gives root's commands, the daemon among them, one environment and one settings
// file. So a command finds the daemon, and without it does the work with the same secrets.
func (a *app) joinService() error {
	if os.Geteuid() != 0 || !a.forService {
		return nil
	}
	return takeEnvironment(serviceFolder)
}

// meansService is false of a command that names another state folder or
// settings file, such as a drill, which must not borrow the service's key or secrets.
func meansService(flags *pflag.FlagSet) bool {
	return !flags.Changed("state-dir") && os.Getenv("RECKON_STATE_DIR") == "" &&
		!flags.Changed("settings") && os.Getenv("RECKON_SETTINGS") == ""
}

// takeEnvironment sets the folder's variables, unless they are set, and names its settings file. It may lack either.
func takeEnvironment(folder string) error {
	variables, err := readVariables(filepath.Join(folder, "environment"))
	if err != nil {
		return err
	}
	settings := filepath.Join(folder, "settings.yaml")
	if _, err := os.Lstat(settings); !errors.Is(err, fs.ErrNotExist) && variables["RECKON_SETTINGS"] == "" {
		variables["RECKON_SETTINGS"] = settings
	}
	for name, value := range variables {
		if os.Getenv(name) != "" {
			continue
		}
		if err := os.Setenv(name, value); err != nil {
			return fmt.Errorf("set %s from %s: %w", name, folder, err)
		}
	}
	return nil
}

var assignment = regexp.MustCompile(`^([A-Za-z_]\w*)=(?:"(.*)"|'(.*)'|(.*))$`)

// readVariables expands and unescapes nothing, since a password may hold any character.
func readVariables(path string) (map[string]string, error) {
	content, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	variables := map[string]string{}
	var problems []error
	for i, line := range strings.Split(string(content), "\n") {
		if line = strings.TrimSpace(line); line == "" || line[0] == '#' {
			continue
		}
		if match := assignment.FindStringSubmatch(line); match != nil {
			variables[match[1]] = match[2] + match[3] + match[4]
		} else {
			// The line may be a secret, so it is not shown.
			problems = append(problems, fmt.Errorf("%s:%d: this is not a variable; write NAME=value on one line, with nothing before the name or the =", path, i+1))
		}
	}
	return variables, errors.Join(problems...)
}

// suggestService helps a user who found no cluster on the service's machine.
func (a *app) suggestService(err error) error {
	if !errors.Is(err, client.ErrNoCluster) || !a.forService {
		return err
	}
	if _, missing := os.Stat(serviceFolder); missing != nil {
		return err
	}
	if os.Geteuid() == 0 {
		return fmt.Errorf("%w; reckon.service manages one cluster for each file in %s/clusters", err, serviceFolder)
	}
	return fmt.Errorf("%w; for the clusters of reckon.service, use sudo", err)
}
