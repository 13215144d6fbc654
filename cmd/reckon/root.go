package main

import (
	"io"
	"os"
	"strings"
	"time"

	"github.com/rs/zerolog"
	"github.com/spf13/cobra"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/reconciler/client"
)

// app is what every command has.
type app struct {
	stdin          io.Reader
	stdout, stderr io.Writer
	settings       config.Settings
	client         client.Client
	output         outputFormat
	// running says that the command line was understood.
	running bool
}

func (a *app) command() *cobra.Command {
	root := &cobra.Command{
		Use:   "reckon",
		Short: "Build and manage etcd and Kubernetes clusters on plain Linux hosts",
		Long: `reckon keeps etcd and Kubernetes on plain Linux hosts in the state that one
file describes.

Start with "reckon init", edit the file, and run "reckon apply -f cluster.yaml".
"reckon serve -f cluster.yaml" then keeps the cluster that way.

Exit status: 0 done, 1 failed or not converged, 2 bad usage or an invalid file.`,
		Version:       version,
		SilenceErrors: true,
		SilenceUsage:  true,
		PersistentPreRunE: func(command *cobra.Command, _ []string) (err error) {
			if err := checkFlags(command.Flags()); err != nil {
				return err
			}
			if err := joinService(command.Flags()); err != nil {
				return usageError(err)
			}
			if a.settings, err = config.LoadSettings(command.Flags()); err != nil {
				return usageError(err)
			}
			a.client.Settings, a.client.Logger, a.client.Notef = a.settings, a.quietLogger(), a.notef
			a.running = true
			return nil
		},
	}
	config.AddCommonFlags(root.PersistentFlags())
	root.Flags().Bool("version", false, "print reckon's version") // Cobra's own would take -v too.
	root.SetVersionTemplate(thisBuild().String() + "\n")
	root.SetFlagErrorFunc(explainFlagError)
	shortenHelp(root)
	group := func(title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title + ":"})
		for _, command := range commands {
			command.GroupID = title
			root.AddCommand(command)
		}
	}
	cobra.EnableCommandSorting = false
	group("Build and run", a.initCommand(), a.importCommand(), a.validateCommand(), a.schemaCommand(), a.bundleCommand(),
		a.planCommand(), a.applyCommand(), a.serveCommand(), a.adoptCommand())
	group("See and use", a.statusCommand(), a.waitCommand(), a.eventsCommand(), a.historyCommand(), a.diffCommand(),
		a.envCommand(), a.kubeconfigCommand(), a.proxyCommand())
	group("Control", a.approveCommand(), a.pauseCommand(), a.resumeCommand(), a.retryCommand(), a.trustCommand(),
		a.drainCommand(), a.uncordonCommand(), a.destroyCommand())
	group("Back up, restore and maintain", a.backupCommand(), a.restoreCommand(), a.resolveCommand(), a.rotateCommand(), a.rebootCommand(), a.runCommand())
	root.AddCommand(a.logCommand(), a.versionCommand(), manCommand())
	a.addMessageFlags(root)
	return root
}

// addMessageFlags gives -m to the commands that record a request.
func (a *app) addMessageFlags(root *cobra.Command) {
	for _, name := range []string{"approve", "pause", "resume", "retry", "trust", "drain", "uncordon", "destroy", "backup now", "restore", "resolve", "rotate-ca", "reboot", "run"} {
		command, _, _ := root.Find(strings.Fields(name))
		addMessageFlag(command, &a.client.Message)
	}
}

// logger returns the daemon's log: JSON, or console lines on a terminal.
func (a *app) logger() zerolog.Logger {
	out := zerolog.SyncWriter(a.stderr)
	if format := a.settings.LogFormat; format == config.LogFormatConsole || format == config.LogFormatAuto && isTerminal(a.stderr) {
		out = zerolog.ConsoleWriter{Out: out, TimeFormat: time.TimeOnly, NoColor: !isTerminal(a.stderr) || os.Getenv("NO_COLOR") != ""}
	}
	return zerolog.New(out).Level(a.settings.LogLevel).With().Timestamp().Logger()
}

// quietLogger is for commands, which print what matters themselves.
func (a *app) quietLogger() zerolog.Logger {
	if a.settings.LogLevel <= zerolog.DebugLevel {
		return a.logger()
	}
	return zerolog.Nop()
}
