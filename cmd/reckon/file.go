package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/spf13/cobra"

	"github.com/reckon/reckon/config"
)

func addFileFlag(command *cobra.Command, path *string, required bool) {
	command.Flags().StringVarP(path, "file", "f", "", "the cluster file")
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
	for _, warning := range file.Warnings {
		a.notef("warning: %s", warning)
	}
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

func (a *app) initCommand() *cobra.Command {
	path := "cluster.yaml"
	command := &cobra.Command{
		Use: "init", Short: "Write a commented cluster file to start from", Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			if path == "-" {
				_, err := a.stdout.Write(config.Example())
				return err
			}
			file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
			if errors.Is(err, fs.ErrExist) {
				return fmt.Errorf("%s exists already, and was left as it is; name another file with -f", path)
			}
			if err != nil {
				return err
			}
			_, err = file.WriteString(schemaLine + string(config.Example()))
			if err = errors.Join(err, file.Close(), saveSchema(path)); err == nil {
				a.printf("Wrote %s, and %s for your editor. Put your hosts in the file, then: reckon plan -f %[1]s\n", path, schemaName)
			}
			return err
		},
	}
	command.Flags().StringVarP(&path, "file", "f", path, "the file to write, or - for standard output")
	return command
}

func (a *app) validateCommand() *cobra.Command {
	var path string
	command := &cobra.Command{
		Use: "validate -f FILE", Short: "Check a cluster file, offline and without its secrets", Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error { return a.validate(path) },
	}
	addFileFlag(command, &path, true)
	return a.printsData(command)
}

func (a *app) validate(path string) error {
	file, err := config.Load(path)
	if a.output != outputJSON {
		if err != nil {
			return usageError(err)
		}
		for _, warning := range file.Warnings {
			a.notef("warning: %s", warning)
		}
		spec := file.Cluster
		a.printf("%s is valid: cluster %s, %s on %s\n", path, spec.Name, describeSpec(spec), plural(len(spec.Nodes), "host"))
		return nil
	}
	result := struct {
		Valid    bool             `json:"valid"`
		Problems []config.Problem `json:"problems"`
		Warnings []config.Problem `json:"warnings"`
		Cluster  *config.Cluster  `json:"cluster,omitempty"`
	}{Valid: err == nil, Problems: []config.Problem{}, Warnings: []config.Problem{}}
	if problems, ok := errors.AsType[config.Problems](err); ok {
		result.Problems = problems
	} else if err != nil {
		result.Problems = append(result.Problems, config.Problem{File: path, Message: err.Error()})
	} else {
		result.Cluster, result.Warnings = file.Cluster, append(result.Warnings, file.Warnings...)
	}
	if err := printJSON(a.stdout, result); err != nil || result.Valid {
		return err
	}
	return exitError{status: exitUsage}
}

func describeSpec(spec *config.Cluster) string {
	switch etcd := "etcd " + spec.Etcd.Version.String(); {
	case spec.Kubernetes == nil:
		return etcd
	case spec.Etcd.External == nil:
		return "Kubernetes " + spec.Kubernetes.Version.String() + " and " + etcd
	}
	return "Kubernetes " + spec.Kubernetes.Version.String() + " with an external etcd"
}
