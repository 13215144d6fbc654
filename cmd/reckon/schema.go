package main

import (
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/reckon/reckon/config"
)

const (
	schemaName = "reckon.schema.json"
	// schemaLine is read by the YAML language server, which most editors use. The path starts at the file's folder.
	schemaLine = "# yaml-language-server: $schema=./" + schemaName + "\n"
)

func (a *app) schemaCommand() *cobra.Command {
	return &cobra.Command{
		Use: "schema", Short: "Print the JSON Schema of the cluster file, for editors", Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			_, err := a.stdout.Write(config.Schema())
			return err
		},
	}
}

// saveSchema puts the schema beside a cluster file, in place of an earlier version's.
func saveSchema(file string) error {
	return os.WriteFile(filepath.Join(filepath.Dir(file), schemaName), config.Schema(), 0o644)
}
