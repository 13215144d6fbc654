package main

import (
	"errors"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/drivers/backup"
	"github.com/reckon/reckon/reconciler/admit"
	"github.com/reckon/reckon/reconciler/client"
	"github.com/reckon/reckon/reconciler/daemon"
)

// sharedFlags holds the values of the flags that several commands have. Only one command runs.
type sharedFlags struct {
	path         string
	output       outputFormat
	dryRun, yes  bool
	timeout, ttl time.Duration
}

// with gives a command some of the shared flags.
func with(command *cobra.Command, flags ...func(*cobra.Command)) *cobra.Command {
	for _, add := range flags {
		add(command)
	}
	return command
}

func (a *app) optionalFileFlag(command *cobra.Command) {
	command.Flags().StringVarP(&a.path, "file", "f", "", "the cluster `file`")
	_ = command.MarkFlagFilename("file", "yaml", "yml", "json") // the flag exists
}

func (a *app) fileFlag(command *cobra.Command) {
	a.optionalFileFlag(command)
	_ = command.MarkFlagRequired("file") // the flag exists
}

// loadFile reads the file of -f, which is to be compared with the state folder. It returns nil without -f.
func (a *app) loadFile(command *cobra.Command) (*config.File, error) {
	if a.path == "" {
		return nil, nil
	}
	file, err := config.Load(a.path)
	if err != nil {
		return nil, daemon.InputError{Err: err}
	}
	a.printWarnings(file)
	if name := file.Cluster.Name; command.Flags().Changed("cluster") && a.client.Settings.Cluster != name {
		return nil, usageErrorf("%s describes cluster %s, not %s; leave out --cluster", a.path, name, a.client.Settings.Cluster)
	}
	return file, a.client.CheckFile(file, a.path)
}

func (a *app) printWarnings(file *config.File) {
	for _, warning := range file.Warnings {
		a.notef("warning: %s", warning)
	}
}

func (a *app) messageFlag(command *cobra.Command) {
	command.Flags().StringVarP(&a.client.Message, "message", "m", "", "the `reason`, which is recorded in the log")
}

func (a *app) timeoutFlag(command *cobra.Command) {
	command.Flags().DurationVar(&a.timeout, "timeout", 30*time.Minute, "how long to wait; 0 for no limit")
}

// operationFlags are those of a command that makes a request and follows it.
func (a *app) operationFlags(command *cobra.Command) {
	with(command, a.messageFlag, a.timeoutFlag, a.outputFlag)
}

func (a *app) dryRunFlag(command *cobra.Command) {
	command.Flags().BoolVar(&a.dryRun, "dry-run", false, "list the steps, and change nothing")
}

func (a *app) yesFlag(command *cobra.Command) {
	command.Flags().BoolVarP(&a.yes, "yes", "y", false, "do not ask for the cluster's name")
}

func (a *app) ttlFlag(command *cobra.Command) {
	command.Flags().DurationVar(&a.ttl, "ttl", client.DefaultTTL, "how long the certificate is valid")
	command.PreRunE = func(*cobra.Command, []string) error {
		if a.ttl <= 0 {
			return usageErrorf("--ttl must be more than 0, such as 8h")
		}
		return nil
	}
}

func addNowFlag(command *cobra.Command, now *bool) {
	command.Flags().BoolVar(now, "now", false, "do not wait for one of policy.windows")
}

// addSelector makes a command's arguments and -l select nodes.
func addSelector(command *cobra.Command, selector *admit.Selector) {
	command.Flags().StringToStringVarP(&selector.Labels, "selector", "l", nil, "only nodes with these `labels`, as key=value, separated by commas")
	command.Flag("selector").DefValue = "" // or the help would show []
	command.Args = func(_ *cobra.Command, args []string) error {
		if selector.Patterns = args; len(args)+len(selector.Labels) == 0 {
			return errors.New("which nodes? Give names, globs, a role, or -l key=value")
		}
		return nil
	}
}

func backupKeyFlag(command *cobra.Command) {
	command.Flags().String("backup-key", "", "`file` with a recipient's private key, such as the SSH login key, to open the backup without the key file")
}

// readBackupKey returns nil if the flag is not given.
func (a *app) readBackupKey(command *cobra.Command, spec client.SpecLoader) (*backup.Key, error) {
	flag := command.Flags().Lookup("backup-key")
	if !flag.Changed {
		return nil, nil
	}
	ctx, path := command.Context(), flag.Value.String()
	var ask func() ([]byte, error)
	if terminal, ok := a.stdin.(*os.File); ok && isTerminal(terminal) {
		ask = func() ([]byte, error) { return a.askSecret(ctx, int(terminal.Fd()), "The passphrase of "+path+": ") }
	}
	return a.client.ReadBackupKey(ctx, path, spec, ask)
}
