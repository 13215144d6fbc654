package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestSoakImportedInventoryAdoptsItsEtcd(t *testing.T) {
	r := newRig(t, 3)
	r.buildOthersEtcd(othersLayout{nameFormat: "etcd%d", keepsCAKey: true, more: "ETCD_HEARTBEAT_INTERVAL=250\nETCD_ELECTION_TIMEOUT=5000"}, 1, 2, 3)
	inventory := filepath.Join(t.TempDir(), "hosts.ini")
	text := fmt.Sprintf("[all:vars]\nansible_user=ops\nansible_ssh_private_key_file=%s\netcd_snapshot_count=12345\n[etcd]\n", r.lab.KeyFile())
	for i := 1; i <= 3; i++ {
		text += fmt.Sprintf("%s ansible_host=%s\n", r.host(i).Name(), r.host(i).Address())
	}
	r.check(os.WriteFile(inventory, []byte(text), 0o600))

	// An inventory has no word for where the lab keeps its host keys and downloads.
	file := r.reckon("import", inventory, "--name", "test", "--etcd-version", r.file.version)
	file = strings.Replace(file, "\nssh:\n", fmt.Sprintf("\nartifacts: {mirror: %q}\nssh:\n  knownHostsFile: %q\n", r.file.mirror, r.file.knownHosts), 1)
	r.check(os.WriteFile(r.path, []byte(file), 0o600))

	said := r.expect(0, []string{"adopt", "-f", r.path, "-m", "from Kubespray", "--timeout", patience.String()}, "It is paused").all()
	if strings.Contains(said, "etcd.args") {
		t.Errorf("a flag of etcd would be lost:\n%s", said)
	}
	history := strings.Join(strings.Fields(r.reckon("history")), " ")
	r.says(history, "revision 1 accepted from "+r.path, "adopt on h1, h2, h3 why: from Kubespray", "pause note: the adoption ended so")
}
