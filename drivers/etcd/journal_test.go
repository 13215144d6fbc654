package etcd

import (
	"fmt"
	"strings"
	"testing"

	"github.com/reckon/reckon/drivers/host"
)

// The lines are those of etcd 3.5 to 3.7, shortened.
func TestOnlyAnErrorInTheDataCountsAsDamage(t *testing.T) {
	const (
		exited  = "\netcd.service: Main process exited, code=exited, status=2/INVALIDARGUMENT"
		backend = `,"stacktrace":"go.etcd.io/etcd/server/v3/storage/backend.newBackend\n\tgo.etc`
		main    = `,"stacktrace":"go.etcd.io/etcd/server/v3/etcdmain.startEtcdOrProxyV2\n\t"}`
		frame   = "\ngo.etcd.io/bbolt.(*Tx).page(...)"
	)
	for _, c := range []struct {
		journal, words string
		damaged        bool
	}{
		{`{"level":"panic","msg":"failed to open database","error":"invalid database"` + backend, "failed to open database: invalid database", true},
		{`{"level":"fatal","msg":"discovery failed","error":"walpb: crc mismatch"` + main, "discovery failed: walpb: crc mismatch", true},
		{`{"level":"panic","msg":"tocommit(809) is out of range","stacktrace":"go.etcd.io/raft/v3.(*raftLog).commitTo"}`, "tocommit(809) is out of range", true},
		{"panic: assertion failed: Page expected to be: 10" + frame + exited, "panic: assertion failed: Page expected to be: 10", true},
		{"unexpected fault address 0x7f\nfatal error: fault" + frame, "fatal error: fault", true},

		{`{"level":"panic","msg":"failed to open database","error":"open db: permission denied"` + backend, "failed to open database: open db: permission denied", false},
		{`{"level":"fatal","msg":"failed to commit tx","error":"write db: no space left on device"` + backend, "failed to commit tx: write db: no space left on device", false},
		{`{"level":"warn","msg":"slow","error":"long"}` + "\n" + `{"level":"fatal","msg":"discovery failed","error":"auth: invalid auth options"` + main, "discovery failed: auth: invalid auth options", false},
		{`panic: unrecognized level: "foo"` + exited, `panic: unrecognized level: "foo"`, false},
		{"panic: entry 9 conflict with committed entry [committed(12)]\ngo.etcd.io/raft/v3.(*raftLog).maybeAppend()", "panic: entry 9 conflict with committed entry [committed(12)]", false},
		{"panic: nil map\ngo.etcd.io/etcd/server/v3/etcdserver/api/v3rpc.(*kvServer).Range()", "panic: nil map", false},
		{`{"level":"warn","msg":"server error","error":"the member has been permanently removed"}` + "\n" + `{"level":"fatal","msg":"listener failed"` + main, "server error: the member has been permanently removed", false},
		{"SIGABRT: abort" + frame + exited, "SIGABRT: abort", false},
		{"fatal error: concurrent map writes" + frame, "fatal error: concurrent map writes", false},
		{"Starting\netcd.service: Failed at step EXEC", "etcd.service: Failed at step EXEC", false},
	} {
		if words, damaged := LastWords(c.journal), Damaged(c.journal); words != c.words || damaged != c.damaged {
			t.Errorf("got %q and damaged %t, want %q and %t, from\n%s", words, damaged, c.words, c.damaged, c.journal)
		}
	}
}

func TestAnElectionIsNoCut(t *testing.T) {
	for _, c := range []struct {
		name, changes string
		cuts          int
	}{
		{"a start", "100.0 7 elected a 2", 0},
		{"a change of leader", "100.0 7 lost a 2; 101.5 7 elected b 3", 0},
		{"one late heartbeat", "100.0 7 lost a 2; 100.2 7 elected a 2", 0},
		{"the same leader again", "100.0 7 lost a 2; 102.0 7 elected a 2", 1},
		{"long without any, twice", "100.0 7 lost a 2; 105.0 7 elected b 3; 110.0 7 lost b 3; 115.0 7 elected a 4", 2},
		{"a restart", "100.0 7 lost a 2; 110.0 8 elected b 3", 0},
		{"an earlier process", "100.0 7 lost a 2; 105.0 7 elected b 3; 110.0 8 elected b 3", 1},
		{"an earlier member", "100.0 7 lost a 2; 105.0 7 elected b 3; 110.0 8/d elected b 3", 0},
	} {
		var lines []string
		for change := range strings.SplitSeq(c.changes, ";") {
			f := strings.Fields(change)
			process, member, _ := strings.Cut(f[1], "/")
			lines = append(lines, fmt.Sprintf("%s %s c%s %s leader %s at term %s", f[0], process, member, f[2], f[3], f[4]))
		}
		if got := JournalIn(host.Facts{More: map[string][]string{"etcd-leader": lines}}).CutOff; len(got) != c.cuts {
			t.Errorf("%s: got the cuts %v, want %d", c.name, got, c.cuts)
		}
	}
}
