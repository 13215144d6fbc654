package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/reconciler"
	"github.com/reckon/reckon/reconciler/audit"
	"github.com/reckon/reckon/reconciler/humanize"
)

func (a *app) showCommand() *cobra.Command {
	var folder string
	command := &cobra.Command{
		Use: "show [REVISION]", Short: "Print a revision as a cluster file", Args: atMost(1),
		Long: `Print a revision, by default the one in force, as a cluster file that loads to the
same revision. Ranges are expanded, defaults filled in and scripts written out.
Secrets stay references, and comments are not kept.

Manifests, charts and certificates are named where they lay. If they have changed
since, or the revision has other files that cannot stand in the text, a warning
says so, and --files writes them from the log.`,
		Example: "  reckon show\n  reckon show 3 --files rev3 > rev3.yaml",
		RunE: func(command *cobra.Command, args []string) error {
			revision, err := a.readRevision(command.Context(), args)
			if err != nil {
				return err
			}
			if folder != "" {
				return a.showWithFiles(revision, folder)
			}
			file := audit.WriteFile(revision.Spec, "files")
			if _, err := a.stdout.Write(file.Text); err != nil {
				return err
			}
			if len(file.Loose) > 0 {
				a.notef("warning: this names %s that only the log has; to write them: reckon show %d --files FOLDER", humanize.Count(len(file.Loose), "file"), revision.Number)
			} else if err := checkLoads(file, revision.Spec); err != nil && len(revision.Spec.Files) > 0 {
				a.notef("warning: the files that this names are no longer those of revision %d; to write those: reckon show %[1]d --files FOLDER", revision.Number)
			} else if err != nil {
				a.notef("warning: %v", err)
			}
			return nil
		},
	}
	command.Flags().StringVar(&folder, "files", "", "write the files that it names to this new or empty `folder`, as far as it needs them")
	return command
}

// readRevision returns the one that the argument names, or without one the one in force.
func (a *app) readRevision(ctx context.Context, args []string) (revision audit.Revision, err error) {
	number := 0
	if len(args) > 0 {
		if number, err = parseRevision(args[0]); err != nil {
			return revision, err
		}
	}
	err = a.client.ReadHistory(ctx, func(cluster string, history *audit.History) (err error) {
		if number == 0 {
			if number = history.InForce(); number == 0 {
				return fmt.Errorf("no revision of cluster %s is in force; give the number of one that reckon history lists", cluster)
			}
		}
		revision, err = history.Revision(ctx, number)
		return err
	})
	return revision, err
}

func (a *app) showWithFiles(revision audit.Revision, folder string) error {
	folder, err := filepath.Abs(folder)
	if err != nil {
		return err
	}
	if entries, err := os.ReadDir(folder); len(entries) > 0 || err != nil && !errors.Is(err, fs.ErrNotExist) {
		return usageErrorf("--files: %s is not an empty folder; name a new one", folder)
	}
	spec := revision.Spec
	file := audit.WriteFile(spec, folder)
	if err := writeFiles(file.Loose); err != nil {
		return err
	}
	// A path is part of the revision, so the files stay where they are if they can.
	if len(spec.Files) > 0 && checkLoads(file, spec) != nil {
		spec = audit.WithPaths(spec, func(path string) string {
			if _, stored := revision.Spec.Files[path]; stored {
				return filepath.Join(folder, filepath.Clean("/"+path))
			}
			return path
		})
		if err := writeFiles(audit.Sources(spec)); err != nil {
			return err
		}
		file = audit.WriteFile(spec, folder)
		a.notef("The files of revision %d have changed since, so this names their copies in %s. It differs from the revision in those paths alone.", revision.Number, folder)
	}
	if err := checkLoads(file, spec); err != nil {
		a.notef("warning: %v", err)
	}
	_, err = a.stdout.Write(file.Text)
	return err
}

func writeFiles(files map[string][]byte) error {
	for _, path := range slices.Sorted(maps.Keys(files)) {
		err := os.MkdirAll(filepath.Dir(path), 0o700)
		if err == nil {
			err = os.WriteFile(path, files[path], 0o600)
		}
		if err != nil {
			return humanize.PathError("write", path, err)
		}
	}
	return nil
}

// checkLoads says why a file does not load to the spec, as when this release has other rules than the one that stored it.
func checkLoads(file audit.File, spec *config.Cluster) error {
	loaded, err := config.Parse("cluster.yaml", file.Text)
	if err != nil {
		return fmt.Errorf("this needs an edit before it loads:\n%w", err)
	}
	if reconciler.SpecDigest(loaded.Cluster) != reconciler.SpecDigest(spec) {
		return fmt.Errorf("this loads with these differences from the revision:\n%s", strings.TrimSpace(viewDiffLines(audit.Compare(spec, loaded.Cluster))))
	}
	return nil
}
