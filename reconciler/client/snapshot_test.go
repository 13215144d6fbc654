package client

import (
	"strings"
	"testing"

	"github.com/reckon/reckon/drivers/backup"
)

func TestLatestIsNeverAnotherCopysBackup(t *testing.T) {
	for _, test := range []struct{ name, backups, logs, want string }{
		{"a drill's is newer", "drill2 prod1", "prod", "prod1"},
		{"a successor has taken none yet", "drill3 prod2 old1", "old prod next", "prod2"},
		{"no log, and the name is in use again", "new3 prod2 prod1", "", "new3"},
		{"no log, and the newest was restored from another", "drill3 prod2 prod1", "", ""},
		{"no log, and that was long ago", "prod3 prod2 drill1", "", "prod3"},
		{"no log, and two ran side by side", "drill4 prod3 drill2 prod1", "", ""},
	} {
		var backups []backup.Manifest
		for id := range strings.FieldsSeq(test.backups) {
			m := backup.Manifest{ID: id, Log: id[:len(id)-1]}
			if m.Log == "drill" {
				m.Inherited = []string{"prod"}
			}
			backups = append(backups, m)
		}
		from := backupQuery{logs: strings.Fields(test.logs), restores: true}
		if got, err := from.chooseLatest(backups); got != test.want || (err == nil) != (test.want != "") {
			t.Errorf("%s: got %q, %v; want %q", test.name, got, err, test.want)
		}
	}
}
