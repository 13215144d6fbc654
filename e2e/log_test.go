package e2e

import (
	"errors"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

func TestSoakFullDiskStopsAllActingUntilThereIsRoom(t *testing.T) {
	r := newRig(t, 1).members(1)
	disk := t.TempDir()
	r.check(exec.Command("mount", "-t", "tmpfs", "-o", "size=200m", "tmpfs", disk).Run())
	t.Cleanup(func() { r.check(exec.Command("umount", "--lazy", disk).Run()) })
	r.state = filepath.Join(disk, "state")
	d := r.save().serve(observeOften...)
	r.wait()

	ballast := filepath.Join(disk, "ballast")
	if err := os.WriteFile(ballast, make([]byte, 200<<20), 0o600); !errors.Is(err, syscall.ENOSPC) {
		t.Fatalf("filling the disk gave %v", err)
	}
	r.sh(1, "systemctl stop etcd")
	r.eventually("the daemon to say that it is not ready", func() bool {
		status, body := r.get("/readyz")
		return status == http.StatusServiceUnavailable && strings.Contains(body, "the disk is full")
	})
	r.says(r.reckon("status"), "not acting", "the disk is full")
	r.says(r.metrics(), `reckon_leader{cluster="test"} 0`)
	r.expect(1, []string{"pause"}, "the disk is full")
	r.expect(1, []string{"wait", "--timeout", "5s"})
	r.says(d.logged(), "nothing is done to hosts")
	r.says(r.sh(1, "systemctl show etcd -p ActiveState"), "=inactive")

	r.check(os.Remove(ballast))
	r.wait()
	r.healthy(1)
	r.says(r.reckon("log", "verify"), "the log is intact")
}

func damagedLogIsNotActedOn(r *rig) {
	r.members(1).apply()
	export := filepath.Join(r.t.TempDir(), "export")
	r.says(r.reckon("log", "export", export), "1 revision, 1 sealed key")
	// Any daemon that acted on what is left would start this.
	r.sh(1, "systemctl stop etcd")

	for name, damage := range map[string]func(messages string, content []byte) []byte{
		"a flipped bit": func(_ string, content []byte) []byte {
			content[len(content)/2] ^= 4
			return content
		},
		"a cut file": func(_ string, content []byte) []byte { return content[:len(content)-100] },
		"a lost index, and a cut file": func(messages string, content []byte) []byte {
			r.check(os.Remove(filepath.Join(messages, "index.db")))
			return content[:len(content)/2]
		},
	} {
		r.t.Log(name)
		damaged := r.withNewOperator()
		r.check(os.CopyFS(damaged.state, os.DirFS(r.state)))
		blocks, err := filepath.Glob(filepath.Join(damaged.state, "jetstream/*/streams/reckon-test/msgs/1.blk"))
		r.check(err)
		content, err := os.ReadFile(blocks[0])
		r.check(err)
		r.check(os.WriteFile(blocks[0], damage(filepath.Dir(blocks[0]), content), 0o600))
		for _, command := range [][]string{{"serve"}, damaged.applyArgs(), {"log", "verify"}} {
			damaged.expect(1, command, "the log of test is damaged", "reckon adopt")
		}
	}

	// An import is whole, keys too, and still not the log that holds the host.
	imported := r.withNewOperator()
	key := "--key-file=" + filepath.Join(r.state, "reckon.key")
	imported.expect(1, []string{"log", "import", export}, "key")
	imported.reckon("log", "import", export, key)
	r.says(imported.reckon("log", "verify", key), "1 revision, 1 sealed key")
	imported.expect(1, imported.applyArgs(key), "ClaimedByOther")
	r.says(r.sh(1, "systemctl show etcd -p ActiveState"), "=inactive")

	r.apply().healthy(1)
	r.etcdctl(decode[environment](r, imported.reckon("env", "-o", "json", key)), "endpoint", "health")
}
