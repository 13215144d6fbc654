package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/reckon/reckon/drivers/recovery"
	"github.com/reckon/reckon/reconciler"
	"github.com/reckon/reckon/reconciler/client"
	"github.com/reckon/reckon/reconciler/humanize"
)

func (a *app) recoverCommand() *cobra.Command {
	var options client.RecoverOptions
	var at dataMomentFlag
	var cancel bool
	command := &cobra.Command{
		Use:   "recover --at MOMENT (--namespace NS | --prefix P)",
		Short: "Bring a namespace, or some keys, back into the running cluster",
		Long: `Bring back the objects of one namespace, or the etcd keys with a prefix, as they
were at a moment. Nothing stops, and nothing else changes. What exists is left as
it is, unless you give --overwrite. The content of volumes is not in etcd.

"reckon backup changes" finds the moment.`,
		Example: `  reckon recover --at "2027-01-31 14:02" --namespace shop --dry-run
  reckon recover --at etcd:48211 --prefix /services/`,
		Args: func(command *cobra.Command, args []string) error {
			given := command.Flags().Changed
			switch {
			case cancel && slices.ContainsFunc([]string{"at", "namespace", "prefix", "overwrite", "dry-run"}, given):
				return errors.New("--cancel ends the recovery in progress; give it alone")
			case cancel:
			case !given("at"):
				return errors.New("recover from which moment? Give --at; reckon backup changes shows when something was deleted")
			case (options.Namespace == "") == (options.Prefix == ""):
				return errors.New("recover what? Give either --namespace or --prefix, and not an empty one")
			}
			return cmp.Or(at.checkQuoted(args), noArgs(command, args))
		},
		RunE: func(command *cobra.Command, _ []string) (err error) {
			ctx := command.Context()
			if cancel {
				return a.record(ctx, reconciler.Request{Op: reconciler.OpCancelRecovery}, "the recovery is cancelled; what it has brought back stays")
			}
			if options.Key, err = a.readBackupKey(command, nil); err != nil {
				return err
			}
			options.At = at.DataMoment
			prepared, err := a.client.PrepareRecovery(ctx, options)
			if err != nil {
				return err
			}
			defer prepared.Close()
			return a.recover(ctx, prepared, options)
		},
	}
	flags := command.Flags()
	flags.Var(&at, "at", "the `moment` to recover from: "+dataMomentForms)
	flags.StringVarP(&options.Namespace, "namespace", "n", "", "bring back this `namespace` and its objects")
	flags.StringVar(&options.Prefix, "prefix", "", "bring back the etcd keys with this `prefix`")
	flags.BoolVar(&options.Overwrite, "overwrite", false, "also replace the objects or keys that exist")
	flags.BoolVar(&cancel, "cancel", false, "end the recovery in progress")
	flags.BoolVar(&a.dryRun, "dry-run", false, "list the objects or keys, and change nothing")
	flags.BoolVarP(&a.yes, "yes", "y", false, "do not ask")
	return with(command, backupKeyFlag, a.operationFlags)
}

func (a *app) recover(ctx context.Context, prepared *client.Recovery, options client.RecoverOptions) error {
	a.noteRewound(prepared.From)
	listing, totals := viewRecovery(prepared, a.dryRun), prepared.Totals
	if options.Namespace != "" {
		listing += "The content of volumes is not in etcd, and does not come back.\n"
	}
	if totals.Kept > 0 && !options.Overwrite {
		listing += "To replace what exists too, add --overwrite.\n"
	}
	if a.dryRun {
		return printResult(a, prepared, listing)
	}
	if a.printText(listing); !a.yes && totals.Created+totals.Overwritten > 0 {
		if err := a.askYes(ctx, "Recover them?"); err != nil {
			return fmt.Errorf("%w; in a script, pass --yes", err)
		}
	}
	report, err := prepared.Run(ctx, a.progress())
	if err != nil {
		return a.finish(report, err)
	}
	a.draw("")
	done := report.Recovered.Totals
	text := humanize.RecoveryTotals(*done) + "\n"
	for _, note := range done.Notes {
		text += "  " + humanize.Printable(note) + "\n"
	}
	if err := printResult(a, report.Recovered, text); err != nil || done.Failed == 0 {
		return err
	}
	return errors.New("not all came back; put right what the notes say, and run the command again")
}

// viewRecovery shortens a long list unless all is asked for, and only counts what is left out.
func viewRecovery(prepared *client.Recovery, all bool) string {
	const most = 40
	styles := map[recovery.Action]func(...string) string{
		recovery.Create: styleGood.Render, recovery.Overwrite: styleWarn.Render, recovery.Keep: styleFaint.Render, recovery.Fail: styleBad.Render,
	}
	var rows [][]string
	var reasons []string
	leftOut, hidden := map[string][]string{}, 0
	for _, step := range prepared.Steps {
		switch name := step.Name; {
		case step.Action == recovery.LeaveOut:
			if leftOut[step.Note] == nil {
				reasons = append(reasons, step.Note)
			}
			leftOut[step.Note] = append(leftOut[step.Note], name)
		case !all && len(rows) >= most && step.Note == "":
			hidden++
		default:
			rows = append(rows, []string{styles[step.Action](string(step.Action)), name, humanize.Printable(step.Note)})
		}
	}
	var text strings.Builder
	if text.WriteString(table(rows)); hidden > 0 {
		fmt.Fprintf(&text, "and %d more, which --dry-run lists\n", hidden)
	}
	for _, reason := range reasons {
		fmt.Fprintf(&text, "%s\n", styleFaint.Render("left out, as "+reason+": "+humanize.List(leftOut[reason])))
	}
	totals := prepared.Totals
	fmt.Fprintf(&text, "\n%d to create, %d to overwrite, %d to keep, %d that cannot come back\n", totals.Created, totals.Overwritten, totals.Kept, totals.Failed)
	return text.String()
}
