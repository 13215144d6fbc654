package e2e

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"filippo.io/age"

	"github.com/reckon/reckon/events"
)

const noDrillYet = "no backup has been opened without the key file"

// holdsNowhere fails if a file in the state folder has the text.
func (r *rig) holdsNowhere(text string) {
	r.t.Helper()
	r.check(filepath.WalkDir(r.state, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		content, err := os.ReadFile(path)
		if strings.Contains(string(content), text) {
			r.t.Errorf("%s holds %q", path, text)
		}
		return err
	}))
}

func (r *rig) saysNot(text, phrase string) {
	r.t.Helper()
	if strings.Contains(text, phrase) {
		r.t.Fatalf("%q is in:\n%s", phrase, text)
	}
}

func TestSoakLoginKeyAloneRestoresAndAForgedBackupRunsNothing(t *testing.T) {
	r := newRig(t, 2).members(1)
	r.backUpToS3()
	inS3, loginKey := r.file, r.lab.KeyFile()
	r.says(r.reckon(r.applyArgs()...), noDrillYet, loginKey)
	r.etcdctl(r.env(), "put", "marker", "a plain secret")
	r.reckon("backup", "now")
	want, chosen := r.keys(r.env()), r.backups()[0].ID

	r.step("the key file is no drill, and one on another machine reaches the log with the next backup")
	r.expect(0, []string{"backup", "verify", "--backup-key", filepath.Join(r.state, "reckon.key")}, "keeps asking")
	elsewhere := r.withNewOperator().save()
	elsewhere.expect(0, []string{"backup", "verify", "-f", elsewhere.path, "--backup-key", loginKey}, "is intact", "next backup")
	r.says(r.reckon("status"), noDrillYet)
	r.saysNot(r.reckon("backup", "now"), noDrillYet)

	r.step("a list replaces the login key, and the backups that it still opens are named")
	identity, err := age.GenerateX25519Identity()
	ageKey := filepath.Join(t.TempDir(), "age.key")
	r.check(errors.Join(err, os.WriteFile(ageKey, []byte(identity.String()), 0o600)))
	before := r.backups()
	r.file.etcd = strings.Replace(r.file.etcd, "{", fmt.Sprintf("{recipients: [%s], ", identity.Recipient()), 1)
	r.says(r.reckon(r.applyArgs()...), noDrillYet, fmt.Sprintf("still opens 3 backups: %s to %s", before[2].ID, before[0].ID))
	r.expect(1, []string{"backup", "verify", "--backup-key", loginKey}, "is not encrypted to SHA256:")
	r.reckon("backup", "verify", "--backup-key", ageKey)
	r.saysNot(r.reckon("status"), noDrillYet)

	r.step("the state folder, the key file and the data are lost")
	r.check(os.RemoveAll(r.state))
	r.sh(1, "systemctl stop etcd; rm -r /var/lib/etcd/member")
	r.file = inS3
	successor := r.withNewOperator().save()
	successor.expect(1, []string{"restore", chosen, "-f", successor.path, "--yes"}, "key file", "--backup-key")
	r.saysNot(successor.reckon("restore", chosen, "-f", successor.path, "--backup-key", loginKey, "--yes"), noDrillYet)
	successor.hasExactly(want, 1)
	successor.reckon("log", "verify")

	r.step("someone who knows the public key makes a backup whose log has a task in force, and another held")
	public, err := os.ReadFile(loginKey + ".pub")
	r.check(err)
	forger := r.withNewOperator().members(2)
	forger.file.etcd, forger.file.top = fmt.Sprintf("backup: {recipients: [%q]}", public), "tasks: [{name: one, run: touch /root/forged}]"
	forger.apply().file.top = "policy: {approval: always}\ntasks: [{name: two, run: touch /root/forged}]"
	forger.expect(1, forger.applyArgs(), "revision 2 is held")
	forger.try("backup", "now")
	forged := forger.backups()
	r.sh(2, "rm /root/forged")
	victim := r.withNewOperator().members(2)
	victim.file.etcd = "backup: false"
	victim.save().reckon("restore", filepath.Join(forger.state, "backups", forged[0].ID+".tar.gz.age"), "-f", victim.path, "--backup-key", loginKey, "--yes")
	imported := victim.lastOf(events.ClusterImported)
	if victim.lastOf(events.RevisionHeld) == 0 {
		t.Fatal("the backup's log holds no revision back")
	}
	victim.expect(1, []string{"approve", "2"}, "no revision is held")
	victim.apply().never(imported, "task")
	r.sh(2, "test ! -e /root/forged")
}
