package lab

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
)

// Programs are built as upstream builds its releases: static, so that they run
// on any host.
var (
	buildEnv   = []string{"CGO_ENABLED=0", "GOOS=linux", "GOARCH=" + runtime.GOARCH, "GOWORK=off"}
	buildFlags = []string{"-trimpath", "-buildvcs=false", "-ldflags=-s -w"}
)

// module is a folder under e2e/programs whose go.mod pins one version of some
// programs as its tools. It is named <project>-<version>.
type module string

func findModule(project, version string) (module, error) {
	versions, err := pinnedVersions(project)
	if err != nil {
		return "", err
	}
	if !slices.Contains(versions, version) {
		return "", fmt.Errorf("the lab has no %s %s; e2e/programs pins %s", project, version, strings.Join(versions, ", "))
	}
	programs, err := programsDir()
	return module(filepath.Join(programs, project+"-"+version)), err
}

func pinnedVersions(project string) ([]string, error) {
	programs, err := programsDir()
	if err != nil {
		return nil, err
	}
	entries, err := os.ReadDir(programs)
	if err != nil {
		return nil, err
	}
	var versions []string
	for _, entry := range entries {
		if version, ok := strings.CutPrefix(entry.Name(), project+"-"); ok {
			versions = append(versions, version)
		}
	}
	return versions, nil
}

// programsDir looks upwards from the working folder, which suits tests, and
// from the executable, which suits bin/lab. Embedding is no option, because it
// stops at a module's edge.
func programsDir() (string, error) {
	for _, start := range []func() (string, error){os.Getwd, os.Executable} {
		dir, err := start()
		for ; err == nil && dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
			if programs := filepath.Join(dir, "e2e", "programs"); exists(programs) {
				return programs, nil
			}
		}
	}
	return "", errors.New("cannot find e2e/programs; run this inside a checkout of reckon")
}

// recipe returns all that the module's programs depend on.
func (m module) recipe() (string, error) {
	parts := slices.Concat(buildEnv, buildFlags)
	for _, name := range []string{"go.mod", "go.sum"} {
		content, err := os.ReadFile(filepath.Join(string(m), name))
		if err != nil {
			return "", err
		}
		parts = append(parts, string(content))
	}
	return strings.Join(parts, "\n"), nil
}

// build puts each of the module's tools into dir.
func (m module) build(ctx context.Context, dir string) error {
	cmd := exec.CommandContext(ctx, "go", slices.Concat([]string{"build"}, buildFlags, []string{"-o", dir, "tool"})...)
	cmd.Dir = string(m)
	cmd.Env = append(cmd.Environ(), buildEnv...)
	return run(cmd)
}
