package main

import (
	_ "embed"
	"fmt"
	"runtime"
	"runtime/debug"
	"strings"

	"github.com/spf13/cobra"
)

// version is set by make in a checkout. Any other build finds its own.
var version string

// archived is filled in by git archive: the commit, and its description if a tag leads to it.
//
//go:embed version.txt
var archived string

func init() {
	if version == "" {
		build, _ := debug.ReadBuildInfo()
		version = findVersion(archived, build)
	}
}

// findVersion prefers the archive's version, since Go describes any repository that contains the source.
func findVersion(archived string, build *debug.BuildInfo) string {
	commit, described, _ := strings.Cut(strings.TrimSpace(archived), " ")
	switch {
	case strings.HasPrefix(described, "v"):
		return described
	case !strings.HasPrefix(commit, "$"):
		return commit
	case build != nil && strings.HasPrefix(build.Main.Version, "v"):
		return build.Main.Version
	}
	return "dev"
}

// buildResult is what `reckon version -o json` prints.
type buildResult struct {
	Version  string `json:"version"`
	Go       string `json:"go"`
	Platform string `json:"platform"`
}

func thisBuild() buildResult {
	return buildResult{version, runtime.Version(), runtime.GOOS + "/" + runtime.GOARCH}
}

func (b buildResult) String() string {
	return fmt.Sprintf("reckon %s (%s, %s)", b.Version, b.Go, b.Platform)
}

func (a *app) versionCommand() *cobra.Command {
	return with(&cobra.Command{
		Use: "version", Short: "Print reckon's version", Args: noArgs,
		RunE: func(*cobra.Command, []string) error { return printResult(a, thisBuild(), thisBuild().String()+"\n") },
	}, a.outputFlag)
}
