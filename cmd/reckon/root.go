package main

import (
	"io"
	"os"
	"time"

	"github.com/rs/zerolog"
	"github.com/spf13/cobra"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/reconciler/client"
	"github.com/reckon/reckon/reconciler/daemon"
)

// app is what every command has.
type app struct {
	stdin          io.Reader
	stdout, stderr io.Writer
	client         client.Client
	sharedFlags
	// drawn is the text that draw last put on the terminal.
	drawn string
	// inLines says that progress was shown as lines of events.
	inLines bool
	// running says that the command line was understood.
	running bool
	// forService says that it names no state folder or settings file of its own.
	forService bool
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
			a.forService = meansService(command.Flags())
			if err := a.joinService(); err != nil {
				return daemon.InputError{Err: err}
			}
			if a.client.Settings, err = config.LoadSettings(command.Flags()); err != nil {
				return daemon.InputError{Err: err}
			}
			a.client.Logger, a.client.Notef = zerolog.Nop(), a.notef
			// Commands print what matters themselves.
			if a.client.Settings.LogLevel <= zerolog.DebugLevel {
				a.client.Logger = a.logger()
			}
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
	group("Build and run", a.initCommand(), a.discoverCommand(), a.importCommand(), a.validateCommand(), a.schemaCommand(), a.bundleCommand(),
		a.planCommand(), a.applyCommand(), a.serveCommand(), a.adoptCommand())
	group("See and use", a.statusCommand(), a.waitCommand(), a.eventsCommand(), a.historyCommand(), a.diffCommand(), a.showCommand(),
		a.logsCommand(), a.supportBundleCommand(),
		a.envCommand(), a.kubeconfigCommand(), a.proxyCommand())
	group("Control", a.approveCommand(), a.rollbackCommand(), a.pauseCommand(), a.resumeCommand(), a.retryCommand(), a.trustCommand(),
		a.drainCommand(), a.uncordonCommand(), a.releaseCommand(), a.destroyCommand())
	group("Back up, restore and maintain", a.backupCommand(), a.restoreCommand(), a.recoverCommand(), a.resolveCommand(), a.rotateCommand(), a.rotateKeyCommand(), a.rebootCommand(), a.runCommand())
	root.AddCommand(a.logCommand(), a.versionCommand(), manCommand())
	return root
}

// logger returns the daemon's log: JSON, or console lines on a terminal.
func (a *app) logger() zerolog.Logger {
	out := zerolog.SyncWriter(a.stderr)
	if format := a.client.Settings.LogFormat; format == config.LogFormatConsole || format == config.LogFormatAuto && isTerminal(a.stderr) {
		out = zerolog.ConsoleWriter{Out: out, TimeFormat: time.TimeOnly, NoColor: !isTerminal(a.stderr) || os.Getenv("NO_COLOR") != ""}
	}
	return zerolog.New(out).Level(a.client.Settings.LogLevel).With().Timestamp().Logger()
}
