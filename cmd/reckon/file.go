package main

import (
	"github.com/spf13/cobra"

	"github.com/reckon/reckon/config"
)

func addFileFlag(command *cobra.Command, path *string, required bool) {
	command.Flags().StringVarP(path, "file", "f", "", "the cluster `file`")
	_ = command.MarkFlagFilename("file", "yaml", "yml", "json") // the flag exists
	if required {
		_ = command.MarkFlagRequired("file")
	}
}

// loadFile reads a cluster file that is to be compared with the state folder.
func (a *app) loadFile(command *cobra.Command, path string) (*config.File, error) {
	file, err := config.Load(path)
	if err != nil {
		return nil, usageError(err)
	}
	a.warnOf(file)
	name := file.Cluster.Name
	if command.Flags().Changed("cluster") && a.settings.Cluster != name {
		return nil, usageErrorf("%s describes cluster %s, not %s; leave out --cluster", path, name, a.settings.Cluster)
	}
	known, err := readSources(a.settings.StateDir)
	if err != nil {
		return nil, err
	}
	if was := known[file.Path].Cluster; was != "" && was != name {
		return nil, usageErrorf("%s: the cluster's name cannot change from %q to %q; put the name back, or describe a second cluster in a second file", path, was, name)
	}
	return file, nil
}

func (a *app) warnOf(file *config.File) {
	for _, warning := range file.Warnings {
		a.notef("warning: %s", warning)
	}
}
