package lab

import (
	"context"
	_ "embed"
	"fmt"
	"io"
	"os"
	"path/filepath"
)

//go:embed scripts/shells.sh
var shellsScript string

// InstallShells puts zsh, fish and tcsh in the host's /usr/bin, fetching them on first use.
func (h *Host) InstallShells(ctx context.Context, progress io.Writer) error {
	dir, err := debianProduct("shells", "the login shells", shellsScript).get(ctx, progress)
	if err != nil {
		return err
	}
	archive, err := os.Open(filepath.Join(dir, "shells.tar"))
	if err != nil {
		return err
	}
	defer archive.Close()
	unpack := h.Command(ctx, "tar -C / -x")
	unpack.Stdin = archive
	if output, err := unpack.CombinedOutput(); err != nil {
		return fmt.Errorf("install shells on %s: %w", h.Name(), withOutput(err, output))
	}
	return nil
}
