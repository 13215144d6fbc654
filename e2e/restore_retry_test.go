package e2e

import (
	"bufio"
	"io"
	"path/filepath"
	"strings"

	"github.com/reckon/reckon/drivers/etcd"
)

func restoreKeepsItsSnapshotUntilAnotherIsAccepted(r *rig) {
	r.members(1).apply()
	env, dir := r.env(), r.t.TempDir()
	for _, name := range []string{"first", "second", "third"} {
		r.etcdctl(env, "put", "a plain secret", name)
		r.etcdctl(env, "snapshot", "save", filepath.Join(dir, name))
	}
	held := func() string {
		paths, err := filepath.Glob(filepath.Join(r.state, "restoring/test/*"))
		r.check(err)
		return strings.Join(paths, " ")
	}

	r.step("the first restore cannot make its data")
	inTheWay := etcd.PreparedFolder("/var/lib/etcd")
	r.sh(1, "mkdir "+inTheWay+"; mount -t tmpfs tmpfs "+inTheWay)
	r.expect(1, []string{"restore", filepath.Join(dir, "first"), "--yes"}, "prepare-restore fails")
	first := held()
	r.holdsNowhere("a plain secret")

	r.step("the second is refused, since the cluster is paused while it asks for the name")
	second := r.command(r.t.Context(), "restore", filepath.Join(dir, "second"))
	answer, err := second.StdinPipe()
	r.check(err)
	stderr, err := second.StderrPipe()
	r.check(err)
	r.check(second.Start())
	said := bufio.NewReader(stderr)
	for line := ""; !strings.HasPrefix(line, "This stops the cluster"); {
		line, err = said.ReadString('\n')
		r.check(err)
	}
	r.reckon("pause")
	_, err = io.WriteString(answer, "test\n")
	r.check(err)
	refusal, err := io.ReadAll(said)
	r.check(err)
	r.says(string(refusal), "paused")
	if err := second.Wait(); err == nil || first == "" || held() != first {
		r.t.Fatalf("it ended with %v, and left %q in place of %q", err, held(), first)
	}

	r.step("the third is accepted, and takes the first one's place")
	r.sh(1, "umount "+inTheWay)
	r.reckon("resume")
	r.reckon("restore", filepath.Join(dir, "third"), "--yes")
	if held() != "" {
		r.t.Fatalf("%s is left", held())
	}
}
