package main

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/cobra/doc"
)

func manCommand() *cobra.Command {
	return &cobra.Command{
		Use: "man DIR", Short: "Write a man page for each command into a folder",
		Args:              needs(1, "which folder? Give the one to write the pages into"),
		Example:           "  reckon man ~/.local/share/man/man1",
		ValidArgsFunction: cobra.FixedCompletions(nil, cobra.ShellCompDirectiveFilterDirs),
		RunE: func(command *cobra.Command, args []string) error {
			root := command.Root()
			root.DisableAutoGenTag = true
			err := os.MkdirAll(args[0], 0o755)
			if err == nil {
				err = writeManPages(root, args[0])
			}
			if err != nil {
				return fmt.Errorf("cannot write the man pages: %w", err)
			}
			return nil
		},
	}
}

// manOption finds a flag as cobra writes it, which man would run together with its meaning.
var manOption = regexp.MustCompile(`(?m)^(?:\.PP\n)?(\\fB-.*\n)\t`)

func writeManPages(command *cobra.Command, dir string) error {
	for _, below := range command.Commands() {
		if !below.IsAvailableCommand() {
			continue
		}
		if err := writeManPages(below, dir); err != nil {
			return err
		}
	}
	var page bytes.Buffer
	if err := doc.GenMan(command, &doc.GenManHeader{Source: "reckon " + version, Manual: "reckon's manual"}, &page); err != nil {
		return err
	}
	name := strings.ReplaceAll(command.CommandPath(), " ", "-") + ".1"
	return os.WriteFile(filepath.Join(dir, name), manOption.ReplaceAll(page.Bytes(), []byte(".TP\n$1")), 0o644)
}
