package main

import "github.com/spf13/cobra"

func (a *app) rollbackCommand() *cobra.Command { return &cobra.Command{Use: "rollback"} }
