package host

import (
	"context"
	"net/netip"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"pgregory.net/rapid"

	"github.com/reckon/reckon/drivers/ssh"
)

func TestAnyValueReachesAScriptAsItIs(t *testing.T) {
	pieces := rapid.SampledFrom([]string{"'", `"`, `\`, "$(exit 1)", "`exit 1`", "$HOME", "\n", " ", "*", "!", ";", "#", "-", "é", "\x7f", "EOF"})
	rapid.Check(t, func(t *rapid.T) {
		value := strings.Join(rapid.SliceOf(rapid.OneOf(pieces, rapid.StringMatching(`[^\x00]{0,4}`))).Draw(t, "pieces"), "")
		// Twice over, as a script travels inside the one that limits its time.
		inner := Vars{"value": value}.assignments() + `printf %s "$value"`
		got, err := exec.Command("sh", "-c", Vars{"script": inner}.assignments()+`exec sh -c "$script"`).Output()
		if err != nil || string(got) != value {
			t.Fatalf("%q arrived as %q: %v", value, got, err)
		}
	})
}

// sentScript is a host that keeps the script, and answers with the sample.
type sentScript struct{ text string }

func (s *sentScript) Run(_ context.Context, command ssh.Command) (ssh.Result, error) {
	s.text = command.Script
	return ssh.Result{Stdout: []byte(sampleProbe)}, nil
}

func TestProbeLeavesOutCommentsButNoLineOfAValue(t *testing.T) {
	var sent sentScript
	_, err := Probe(t.Context(), &sent, Question{More: "  # a comment\necho ${#value}\n", MoreVars: Vars{"value": "first\n# second\n"}})
	check(t, err)
	for text, want := range map[string]bool{"# a comment": false, "echo ${#value}\n": true, "first\n# second\n": true} {
		if strings.Contains(sent.text, text) != want {
			t.Errorf("%q was sent: %t, want %t", text, !want, want)
		}
	}
}

const sampleProbe = `claim prod abc 17 box:/var/lib/my reckon
purpose node
arch aarch64
machine 0123
boot 77
systemd
unit etcd.service MainPID=42
unit etcd.service LoadState=loaded
unit etcd.service ActiveState=activating
unit etcd.service UnitFileState=enabled
unit etcd.service NeedDaemonReload=yes
process etcd.service etcd ffff
digest eeee  /etc/etcd/pki/peer.key
mode /etc/etcd/pki/peer.key 640 root etcd
/run/etcd/loaded:hi
mount /var/lib/etcd 
mount /var/lib/etcd 77-88
free 10 4096
disk rw 8192  4096 - - /
disk ro  100 0 7 3 /mnt/my disk
disk rw 8192 0 - - /
entry lost+found
head 
listens 094B
alias 192.0.2.1 a
more words a b
address fe80::1
clock 1000
`

func TestProbeOutputBecomesFacts(t *testing.T) {
	got, err := parseFacts(sampleProbe)
	if err != nil {
		t.Fatal(err)
	}
	want := Facts{
		Arch: "arm64", MachineID: "0123", Boot: "77", Clock: time.Unix(1000, 0), Systemd: true,
		Claim:   &Claim{"prod", "abc", 17, "box:/var/lib/my reckon", []Purpose{ForNode}},
		Aliases: []byte("192.0.2.1 a\n"), More: map[string][]string{"words": {"a b"}},
		Units:    map[string]Unit{"etcd.service": {Known: true, Enabled: true, Outdated: true, State: "activating", Process: "etcd", Program: "ffff"}},
		Files:    map[string]FileFacts{"/etc/etcd/pki/peer.key": {"eeee", 0o640, "root", "etcd"}},
		Contents: map[string][]byte{"/run/etcd/loaded": []byte("hi\n")},
		// An empty log file is there, which is not the same as none.
		Head:    []byte{},
		Entries: []string{"lost+found"}, Filesystem: "/var/lib/etcd (77-88)", FreeBytes: 40960,
		Disks: []Disk{{"/", false, Room{8192, 4096}, Room{}}, {"/mnt/my disk", true, Room{100, 0}, Room{7, 3}}},
		Ports: []int{2379}, Addresses: []netip.Addr{netip.MustParseAddr("fe80::1")},
	}
	if diff := cmp.Diff(want, got, cmpopts.EquateComparable(netip.Addr{})); diff != "" {
		t.Error(diff)
	}
}

func TestProbeThatBreaksOffGivesNoFacts(t *testing.T) {
	for end := range strings.Index(sampleProbe, "clock") + len("clock ") {
		if _, err := parseFacts(sampleProbe[:end]); err == nil {
			t.Fatalf("the first %d bytes passed for a whole probe", end)
		}
	}
}

func FuzzParseFacts(f *testing.F) {
	f.Add(sampleProbe)
	f.Add("claim \nclock 1")
	f.Add("process \nmode\ndigest x\n")
	f.Fuzz(func(t *testing.T, output string) {
		if _, err := parseFacts(output); err == nil && !strings.Contains(output, "clock ") {
			t.Errorf("%q passed without its last line", output)
		}
	})
}
