package main

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/reconciler/daemon"
	"github.com/reckon/reckon/reconciler/humanize"
)

func (a *app) validateCommand() *cobra.Command {
	return with(&cobra.Command{
		Use: "validate -f FILE", Short: "Check a cluster file, offline and without its secrets", Args: noArgs,
		RunE: func(*cobra.Command, []string) error { return a.validate(a.path) },
	}, a.fileFlag, a.outputFlag)
}

func (a *app) validate(path string) error {
	file, err := config.Load(path)
	if a.output != outputJSON {
		if err != nil {
			return daemon.InputError{Err: err}
		}
		a.printWarnings(file)
		spec := file.Cluster
		a.printf("%s is valid: cluster %s, %s on %s\n", path, spec.Name, describeSpec(spec), humanize.Count(len(spec.Nodes), "host"))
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
	return exitUsage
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
