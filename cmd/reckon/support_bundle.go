package main

import "github.com/spf13/cobra"

func (a *app) supportBundleCommand() *cobra.Command { return &cobra.Command{Use: "support-bundle"} }
