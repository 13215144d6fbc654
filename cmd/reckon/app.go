package main

import (
	"io"
	"os"
	"os/user"
	"strconv"
	"strings"
	"time"

	"github.com/rs/zerolog"
	"github.com/spf13/cobra"

	"github.com/reckon/reckon/config"
)

// app is what every command has.
type app struct {
	stdin          io.Reader
	stdout, stderr io.Writer
	settings       config.Settings
	output         outputFormat
	// why is the value of -m, for a request.
	why string
	// running says that the command line was understood.
	running bool
}

func (a *app) command() *cobra.Command {
	root := &cobra.Command{
		Use:   "reckon",
		Short: "Build and keep etcd and Kubernetes clusters on plain Linux hosts",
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
	group("Build and keep", a.initCommand(), a.importCommand(), a.validateCommand(), a.schemaCommand(), a.bundleCommand(),
		a.planCommand(), a.applyCommand(), a.serveCommand(), a.adoptCommand())
	group("See and use", a.statusCommand(), a.waitCommand(), a.eventsCommand(), a.historyCommand(), a.diffCommand(),
		a.envCommand(), a.kubeconfigCommand(), a.proxyCommand())
	group("Steer", a.approveCommand(), a.pauseCommand(), a.resumeCommand(), a.retryCommand(), a.trustCommand(),
		a.drainCommand(), a.uncordonCommand(), a.destroyCommand())
	group("Look after", a.backupCommand(), a.restoreCommand(), a.resolveCommand(), a.rotateCommand(), a.rebootCommand(), a.runCommand())
	root.AddCommand(a.logCommand(), a.versionCommand(), manCommand())
	a.askWhy(root)
	return root
}

// askWhy gives -m to the commands that record a request.
func (a *app) askWhy(root *cobra.Command) {
	for _, name := range []string{"approve", "pause", "resume", "retry", "trust", "drain", "uncordon", "destroy", "backup now", "restore", "resolve", "rotate-ca", "reboot", "run"} {
		command, _, _ := root.Find(strings.Fields(name))
		addMessageFlag(command, &a.why)
	}
}

func addMessageFlag(command *cobra.Command, why *string) {
	command.Flags().StringVarP(why, "message", "m", "", "the `reason`, for the log")
}

// logger returns the daemon's log: JSON, or console lines on a terminal.
func (a *app) logger() zerolog.Logger {
	out := zerolog.SyncWriter(a.stderr)
	if format := a.settings.LogFormat; format == config.LogFormatConsole || format == config.LogFormatAuto && isTerminal(a.stderr) {
		out = zerolog.ConsoleWriter{Out: out, TimeFormat: time.TimeOnly, NoColor: !isTerminal(a.stderr) || os.Getenv("NO_COLOR") != ""}
	}
	return zerolog.New(out).Level(a.settings.LogLevel).With().Timestamp().Logger()
}

// quietLogger is for commands, which say what matters in their own words.
func (a *app) quietLogger() zerolog.Logger {
	if a.settings.LogLevel <= zerolog.DebugLevel {
		return a.logger()
	}
	return zerolog.Nop()
}

func machineName() string {
	name, err := os.Hostname()
	if err != nil {
		return "unknown"
	}
	return name
}

// operator names who runs this command, for the log.
func operator() string {
	name := strconv.Itoa(os.Getuid())
	if current, err := user.Current(); err == nil {
		name = current.Username
	}
	if behind := os.Getenv("SUDO_USER"); behind != "" && os.Getuid() == 0 {
		name = behind
	}
	return name + "@" + machineName()
}
