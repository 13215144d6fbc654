package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"strings"
	"testing"
)

// checkout is a repository with the files that carry the version, in one commit.
type checkout struct {
	t   *testing.T
	dir string
}

func newCheckout(t *testing.T) checkout {
	if _, err := os.Stat("../../.git"); err != nil {
		t.Skip("this source is no checkout, so its version.txt may be filled in")
	}
	c := checkout{t, t.TempDir()}
	c.sh(`git init -q; mkdir -p cmd/reckon unpacked; cp "$SOURCE/.gitattributes" .; echo /unpacked/ >.gitignore`)
	c.sh(`cp "$SOURCE/cmd/reckon/version.txt" cmd/reckon; git add .; git commit -qm first`)
	return c
}

func (c checkout) sh(script string) string {
	c.t.Helper()
	source, err := filepath.Abs("../..")
	if err != nil {
		c.t.Fatal(err)
	}
	command := exec.Command("sh", "-ec", script)
	command.Dir = c.dir
	command.Env = []string{
		"PATH=" + os.Getenv("PATH"), "SOURCE=" + source, "GIT_CONFIG_NOSYSTEM=1",
		"GIT_AUTHOR_NAME=test", "GIT_COMMITTER_NAME=test", "EMAIL=test@example.org",
	}
	output, err := command.CombinedOutput()
	if err != nil {
		c.t.Fatalf("%s: %v\n%s", script, err, output)
	}
	return strings.TrimSpace(string(output))
}

func module(version string) *debug.BuildInfo {
	return &debug.BuildInfo{Main: debug.Module{Version: version}}
}

func TestVersionOfACheckoutAndOfItsArchive(t *testing.T) {
	c := newCheckout(t)
	for _, step := range []struct{ change, checkout, archive string }{
		{"true", "HASH", "HASH"},
		{"git tag nightly", "HASH", "HASH"},
		{"git tag v1.2.0", "v1.2.0", "v1.2.0"},
		{"touch new.go", "v1.2.0-dirty", "v1.2.0"},
		{"git add .; git commit -qm second", "v1.2.0-1-gHASH", "v1.2.0-1-gHASH"},
		{"git tag -am candidate v1.3.0-rc.1; echo edit >new.go", "v1.3.0-rc.1-dirty", "v1.3.0-rc.1"},
	} {
		c.sh(step.change)
		hash := c.sh("git rev-parse --short HEAD")
		if got, want := c.sh(`"$SOURCE/deploy/version.sh"`), strings.Replace(step.checkout, "HASH", hash, 1); got != want {
			t.Errorf("after %q the checkout is %s, want %s", step.change, got, want)
		}
		// The archive lies in another repository, of which neither make nor Go may be believed.
		text := c.sh(`git archive HEAD | tar -xC unpacked; cd unpacked; "$SOURCE/deploy/version.sh"; cat cmd/reckon/version.txt`)
		if got, want := findVersion(text, module("v9.9.9")), strings.Replace(step.archive, "HASH", hash, 1); got != want {
			t.Errorf("after %q the archive is %s, want %s", step.change, got, want)
		}
	}
}

func TestVersionIsGosWhereMakeAndGitGaveNone(t *testing.T) {
	const unfilled, pseudo = "$Format:%h %(describe)$\n", "v0.0.0-20260131140000-1a2b3c4d5e6f+dirty"
	for _, test := range []struct {
		name, archived string
		build          *debug.BuildInfo
		want           string
	}{
		{"go install", unfilled, module("v1.2.0"), "v1.2.0"},
		{"go build in a checkout", unfilled, module(pseudo), pseudo},
		{"a copy of the files", unfilled, module("(devel)"), "dev"},
		{"no build information", unfilled, nil, "dev"},
		{"an archive by a git that cannot describe", "1a2b3c4 %(describe)\n", nil, "1a2b3c4"},
	} {
		if got := findVersion(test.archived, test.build); got != test.want {
			t.Errorf("%s: the version is %s, want %s", test.name, got, test.want)
		}
	}
}
