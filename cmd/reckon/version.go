package main

import (
	_ "embed"
	"runtime/debug"
	"strings"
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

// findVersion prefers the archive's word, since Go describes any repository that the source lies in.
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
