package main

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/reconciler/daemon"
	"github.com/reckon/reckon/reconciler/humanize"
	"github.com/reckon/reckon/reconciler/live"
)

var architectures = []string{"amd64", "arm64"}

// bundleOptions are the flags of `reckon bundle`.
type bundleOptions struct {
	to       string
	archs    []string
	upstream bool
}

func (a *app) bundleCommand() *cobra.Command {
	var options bundleOptions
	command := &cobra.Command{
		Use:   "bundle -f FILE --to DIR",
		Short: "Fill a folder with every download and image that the file needs",
		Long: `Fill a folder with every download and image that the file needs. With that
folder as artifacts.mirror, neither reckon nor the hosts need the internet or a
registry. What the folder already holds is checked and kept, so it is safe to
interrupt and run again, and several files may share one folder.

Downloads come from the file's artifacts.mirror if that is somewhere else, and
otherwise from upstream. Images are pulled as containerd.registries says.`,
		Args: noArgs,
		RunE: func(command *cobra.Command, _ []string) error { return a.bundle(command.Context(), options) },
	}
	flags := command.Flags()
	flags.StringVar(&options.to, "to", "", "the `folder` to fill")
	flags.StringSliceVar(&options.archs, "arch", architectures[:1], "the hosts' `architectures`: amd64, arm64, or both, separated by a comma")
	flags.BoolVar(&options.upstream, "upstream", false, "download from upstream, whatever the file's artifacts.mirror")
	// The flags exist.
	_ = command.MarkFlagRequired("to")
	_ = command.MarkFlagDirname("to")
	_ = command.RegisterFlagCompletionFunc("arch", cobra.FixedCompletions(architectures, cobra.ShellCompDirectiveNoFileComp))
	return with(command, a.fileFlag, a.outputFlag)
}

// bundleResult is what `reckon bundle -o json` prints.
type bundleResult struct {
	Folder string       `json:"folder"`
	Files  []bundleFile `json:"files"`
}

type bundleFile struct {
	Kind string `json:"kind"` // release or image
	Name string `json:"name"`
	Arch string `json:"arch"`
	// Path starts at the folder.
	Path   string `json:"path"`
	Size   int64  `json:"size"`
	SHA256 string `json:"sha256"`
	Added  bool   `json:"added"`
}

func (o bundleOptions) check() error {
	if o.to == "" || strings.Contains(o.to, "://") {
		return usageErrorf("--to takes a folder on this machine; a web server can offer it afterwards")
	}
	if len(o.archs) == 0 {
		return usageErrorf("--arch is empty; give amd64, arm64 or both")
	}
	for _, arch := range o.archs {
		if !slices.Contains(architectures, arch) {
			return usageErrorf("--arch %s is not supported; give amd64 (for x86_64), arm64 (for aarch64) or both", humanize.Printable(arch))
		}
	}
	return nil
}

func (a *app) bundle(ctx context.Context, options bundleOptions) error {
	if err := options.check(); err != nil {
		return err
	}
	file, err := config.Load(a.path)
	if err != nil {
		return daemon.InputError{Err: err}
	}
	folder, err := filepath.Abs(options.to)
	if err != nil {
		return err
	}
	mirror := file.Cluster.Artifacts.Mirror
	inUse := sameFolder(mirror, folder)
	if options.upstream || inUse {
		mirror = ""
	}
	archs := slices.Compact(slices.Sorted(slices.Values(options.archs)))
	items, err := live.Bundle(ctx, file.Cluster, archs, mirror, folder, func(item live.Bundled) {
		if !item.Kept {
			a.printText("added " + item.Name + " for " + item.Arch + "\n")
		}
	})
	if err != nil {
		return err
	}
	result, size := bundleResultOf(folder, items)
	if a.output == outputJSON {
		return printJSON(a.stdout, result)
	}
	a.printf("%s holds all that cluster %s needs on %s: %s, %d MiB\n", options.to, file.Cluster.Name, strings.Join(archs, " and "), humanize.Count(len(items), "file"), (size+1<<20-1)>>20)
	if !inUse {
		a.printf("To use it, name it in the file: artifacts: {mirror: %s}\n", folder)
	}
	return nil
}

func bundleResultOf(folder string, items []live.Bundled) (result bundleResult, size int64) {
	result.Folder = folder
	for _, item := range items {
		kind := "release"
		if item.Image {
			kind = "image"
		}
		path, _ := filepath.Rel(folder, item.Path) // it is in that folder
		result.Files = append(result.Files, bundleFile{kind, item.Name, item.Arch, path, item.Size, item.SHA256, !item.Kept})
		size += item.Size
	}
	return result, size
}

func sameFolder(a, b string) bool {
	first, errFirst := os.Stat(a)
	second, errSecond := os.Stat(b)
	return a == b || errFirst == nil && errSecond == nil && os.SameFile(first, second)
}
