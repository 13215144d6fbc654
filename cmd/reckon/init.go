package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/reconciler/humanize"
)

const (
	schemaName = "reckon.schema.json"
	// schemaLine is read by the YAML language server, which most editors use. The path starts at the file's folder.
	schemaLine = "# yaml-language-server: $schema=./" + schemaName + "\n"
)

func (a *app) initCommand() *cobra.Command {
	path := "cluster.yaml"
	command := &cobra.Command{
		Use: "init", Short: "Write a commented cluster file to start from", Args: noArgs,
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
				return humanize.PathError("write", path, err)
			}
			_, err = file.WriteString(schemaLine + string(config.Example()))
			if err = errors.Join(err, file.Close(), saveSchema(path)); err == nil {
				a.printf("Wrote %s, and %s for your editor. Put your hosts in the file, then: reckon plan -f %[1]s\n", path, schemaName)
			}
			return err
		},
	}
	command.Flags().StringVarP(&path, "file", "f", path, "the `file` to write, or - for standard output")
	return command
}

// saveSchema puts the schema beside a cluster file, in place of an earlier version's.
func saveSchema(file string) error {
	return os.WriteFile(filepath.Join(filepath.Dir(file), schemaName), config.Schema(), 0o644)
}
