package main

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/reckon/reckon/reconciler/client"
	"github.com/reckon/reckon/reconciler/humanize"
)

func (a *app) changesCommand() *cobra.Command {
	var query client.ChangeQuery
	var since momentFlag
	command := &cobra.Command{
		Use:   "changes [KIND/NAME] [--namespace NS] | --key K | --prefix P",
		Short: "Show when an object or a key was last changed or deleted",
		Long: `List the recorded changes of an object, of all in a namespace, or of etcd keys,
the newest first. Each comes with the moment just before it, to give to --at.`,
		Example: `  reckon backup changes namespace/shop
  reckon backup changes deployment/web -n shop
  reckon backup changes --prefix /services/ --since 24h`,
		Args: func(_ *cobra.Command, args []string) error {
			objects := &query.Objects
			// kubectl takes both KIND/NAME and KIND NAME.
			objects.Resource, objects.Name, _ = strings.Cut(strings.Join(args, "/"), "/")
			given := 0
			for _, text := range []string{query.Key, query.Prefix, objects.Resource + objects.Namespace} {
				given += min(len(text), 1)
			}
			switch {
			case len(args) > 0 && (objects.Resource == "" || objects.Name == "" || strings.Contains(objects.Name, "/")):
				return fmt.Errorf("%q is not an object; give KIND/NAME, such as deployment/web, or for a key of etcd, --key", strings.Join(args, " "))
			case given != 1:
				return errors.New("the changes of what? Give one of KIND/NAME with its --namespace, --namespace alone, --key or --prefix")
			case query.Limit < 1:
				return errors.New("--limit must be at least 1")
			case since.text != "" && since.Time.IsZero():
				return errors.New("--since takes a time or a duration ago, such as 24h")
			}
			if query.Since = since.Time; len(args) > 0 {
				objects.Namespace = cmp.Or(objects.Namespace, "default")
			}
			return nil
		},
		RunE: func(command *cobra.Command, _ []string) error {
			spec := a.specLoader(command)
			key, err := a.readBackupKey(command, spec)
			if err != nil {
				return err
			}
			found, err := a.client.FindChanges(command.Context(), query, spec, key)
			if err != nil {
				return err
			}
			return printResult(a, found, viewChanges(found, query.Limit))
		},
	}
	flags := command.Flags()
	flags.StringVarP(&query.Objects.Namespace, "namespace", "n", "", "the object's `namespace`; alone, all that is in it but events and leases")
	flags.StringVar(&query.Key, "key", "", "a `key` of etcd")
	flags.StringVar(&query.Prefix, "prefix", "", "the etcd keys with this `prefix`")
	flags.Var(&since, "since", "search back to this time, or so long ago; by default, to an hour before the newest change")
	flags.IntVar(&query.Limit, "limit", 20, "list at most this many")
	return with(command, a.optionalFileFlag, backupKeyFlag, a.outputFlag)
}

func viewChanges(found client.Changes, limit int) string {
	if found.Until.IsZero() {
		return "no writes have been recorded; that takes a running daemon, and etcd.backup.continuous\n"
	}
	searched := fmt.Sprintf("what was recorded from %s to %s", humanize.Moment(found.From), humanize.Moment(found.Until))
	if found.Gaps {
		searched += ", which has gaps"
	}
	changes, none := slices.Clone(found.Changes), ""
	for _, restore := range found.Restores {
		changes = append(changes, client.Change{Time: restore.Time, Late: true, Revision: restore.RevisionBefore + 1, Kind: "cluster-restored", Key: "(any key may have changed)"})
	}
	if len(found.Changes) == 0 {
		none = "there is no such change in " + searched + "\n"
	}
	if len(changes) == 0 {
		return none
	}
	if len(found.Restores) > 0 {
		slices.SortStableFunc(changes, func(a, b client.Change) int { return b.Time.Compare(a.Time) })
	}
	rows := [][]string{titles("TIME", "CHANGE", "JUST BEFORE", "KEY")}
	for _, change := range changes {
		when := humanize.Moment(change.Time)
		if change.Late {
			when = "before " + when
		}
		rows = append(rows, []string{when, strings.ReplaceAll(string(change.Kind), "-", " "), fmt.Sprintf("--at etcd:%d", change.Revision-1), change.Key})
	}
	if none != "" {
		return table(rows) + none
	}
	if len(found.Changes) == limit {
		return table(rows) + styleFaint.Render("These are the last up to "+humanize.Moment(found.Until)+". For more, raise --limit.") + "\n"
	}
	return table(rows) + styleFaint.Render("These are all in "+searched+".") + "\n"
}
