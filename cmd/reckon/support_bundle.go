package main

import (
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/reckon/reckon/reconciler/client"
	"github.com/reckon/reckon/reconciler/humanize"
)

func (a *app) supportBundleCommand() *cobra.Command {
	var options client.SupportOptions
	var since sinceFlag
	_ = since.Set("24h") // it is a duration
	command := &cobra.Command{
		Use:   "support-bundle [NODE...]",
		Short: "Write one archive for a bug report, without secrets",
		Long: `Write one archive for a bug report: the status, recent events, versions, the
revision, and each host's service logs and facts. Names, globs, roles and -l
choose the hosts; the default is all. It needs no daemon, and goes on without
hosts that do not answer.

Whatever may hold a secret is left out. Run it with the daemon's variables and
secret files: if it cannot read one, it leaves out the text of every log.
Names and addresses stay in, so read the archive before you share it.`,
		RunE: func(command *cobra.Command, args []string) error {
			if options.Timeout <= 0 {
				return usageErrorf("--timeout must be more than 0, such as 2m")
			}
			options.Nodes.Patterns, options.Since, options.Build = args, since.Time, thisBuild().String()
			result, err := a.client.SupportBundle(command.Context(), options)
			if err != nil {
				return err
			}
			if len(result.Unreadable) > 0 {
				a.notef("warning: the text of logs and messages is left out, since these secrets cannot be read here, and so cannot be looked for: %s. "+
					"For a full bundle, run this with the daemon's variables and files.", oneLine(strings.Join(result.Unreadable, ", ")))
			}
			if len(result.Incomplete) > 0 {
				a.notef("warning: not all could be read from %s; see problems.txt in the folder of each.", humanize.List(result.Incomplete))
			}
			return printResult(a, result, fmt.Sprintf("Wrote %s (%s, %s). Read it before you share it.\n",
				result.Path, humanize.Count(result.Hosts, "host"), humanize.Bytes(result.Bytes)))
		},
	}
	addSelector(command, &options.Nodes)
	command.Args = cobra.ArbitraryArgs
	command.Flags().StringVar(&options.Path, "to", "", "write this new `file` (default: reckon-support-CLUSTER-TIME.tar.gz)")
	// It is read as a setting, like the daemon's.
	command.Flags().String("token-file", "", "the daemon's token `file`, so that the token is left out")
	command.Flags().Var(&since, "since", "take events and logs from "+sinceForms)
	command.Flags().DurationVar(&options.Timeout, "timeout", 2*time.Minute, "how long to spend on all hosts together")
	return with(command, a.outputFlag)
}
