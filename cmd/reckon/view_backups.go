package main

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/reckon/reckon/reconciler/plan"
)

func viewBackups(backups *plan.BackupReport) string {
	if backups == nil || backups.Last == nil {
		return ""
	}
	last := backups.Last
	text := fmt.Sprintf("the last backup, of %s, is in %s\n", last.Taken.Local().Format("2006-01-02 15:04"), tame(last.To))
	warn := func(format string, values ...any) {
		text += styleWarn.Render(tame(fmt.Sprintf(format, values...))) + "\n"
	}
	if last.Local {
		warn("backups are only on this machine's disk: set etcd.backup.to")
	}
	switch {
	case last.NoLoginKey != "":
		warn("only the key file opens backups, and not the SSH login key (%s): put a public key in etcd.backup.recipients", last.NoLoginKey)
	case len(last.Recipients) == 0:
		warn("only the key file opens the last backup: put a public key in etcd.backup.recipients")
	case !backups.Opened:
		warn("no backup has been opened without the key file: on another machine, run reckon backup verify -f FILE --backup-key KEY, with the key %s",
			cmp.Or(last.LoginKey, strings.Join(last.Recipients, " or ")))
	}
	for _, former := range last.Former {
		ids := former.Oldest
		if former.Backups > 1 {
			ids += " to " + former.Newest
		}
		warn("the former recipient %s still opens %s: %s", former.Name, plural(former.Backups, "backup"), ids)
	}
	if last.Unpruned != "" {
		warn("old backups cannot be removed: %s", last.Unpruned)
	}
	return text
}
