package main

import (
	"strings"
	"testing"

	"github.com/reckon/reckon/drivers/backup"
)

func TestLatestIsNeverAnotherCopysBackup(t *testing.T) {
	for _, test := range []struct{ name, backups, logs, want string }{
		{"a drill's is newer", "drill2 prod1", "prod", "prod1"},
		{"an heir has taken none yet", "drill3 prod2 old1", "old prod heir", "prod2"},
		{"no log, and one took over from another", "heir3 prod2 prod1", "", "heir3"},
		{"no log, and two ran side by side", "drill4 prod3 drill2 prod1", "", ""},
	} {
		var backups []backup.Manifest
		for id := range strings.FieldsSeq(test.backups) {
			backups = append(backups, backup.Manifest{ID: id, Log: id[:len(id)-1]})
		}
		if got, err := chooseLatest(backups, strings.Fields(test.logs)); got != test.want || (err == nil) != (test.want != "") {
			t.Errorf("%s: got %q, %v; want %q", test.name, got, err, test.want)
		}
	}
}
