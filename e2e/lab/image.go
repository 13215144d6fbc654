package lab

import (
	"context"
	_ "embed"
	"io"
	"os/exec"
)

//go:embed scripts/image.sh
var imageScript string

// Image returns the folder of the system that hosts boot from, building it on
// first use. [Up] does so too, but shows no progress.
func Image(ctx context.Context, progress io.Writer) (string, error) {
	if err := Check(); err != nil {
		return "", err
	}
	return product{name: "image", title: "the host image", recipe: imageScript, build: buildImage}.get(ctx, progress)
}

// buildImage works in namespaces of its own, so that an interrupted build
// leaves no process behind, and no mount for the next one to delete through.
func buildImage(ctx context.Context, dir string) error {
	return run(exec.CommandContext(ctx, "unshare", "--mount", "--pid", "--mount-proc", "--fork", "--kill-child",
		"sh", "-c", imageScript, "image.sh", dir))
}
