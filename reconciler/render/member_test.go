package render_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler/render"
)

var (
	etcd = config.Etcd{DataDir: "/srv/etcd", SANs: []string{"etcd.example", "localhost"}, Args: map[string]string{"snapshot-count": "10", "log-outputs": "a b $c"}}
	host = fsm.HostID{Name: "a", Address: "192.0.2.1"}
)

func flagsOf(host fsm.HostID) []string {
	return strings.Split(strings.TrimSpace(string(render.Files(etcd, host)[fsm.FileFlags])), "\n")
}

func TestDigestsAreThoseOfTheFiles(t *testing.T) {
	digests := render.Digests(etcd, host, &fsm.Authority{Files: fsm.Digests{fsm.FileCA: "ca"}}, fsm.Digests{fsm.FileEtcd: "etcd"})
	want := fsm.Digests{fsm.FileCA: "ca", fsm.FileEtcd: "etcd"}
	for file, content := range render.Files(etcd, host) {
		want[file] = fsm.DigestOf(content)
	}
	if differing := digests.Differing(want, slices.Concat(fsm.Setup, fsm.Loaded)); len(differing) > 0 {
		t.Errorf("these differ: %v", differing)
	}
}

func TestNoLastingFileCanFoundACluster(t *testing.T) {
	for file, content := range render.Files(etcd, host) {
		if strings.Contains(string(content), "--initial-cluster") {
			t.Errorf("%s holds an initial-cluster flag", file)
		}
	}
}

func TestUsersFlagsComeLastSortedAndAsTyped(t *testing.T) {
	flags := flagsOf(host)
	if got, want := flags[len(flags)-2:], []string{"--log-outputs=a b $c", "--snapshot-count=10"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestMemberListensOnItsAddressAndOnLoopback(t *testing.T) {
	for address, want := range map[string]string{
		"192.0.2.1":   "https://192.0.2.1:2379,https://127.0.0.1:2379",
		"2001:db8::1": "https://[2001:db8::1]:2379,https://127.0.0.1:2379",
		"127.0.0.1":   "https://127.0.0.1:2379",
		"a.example":   "https://0.0.0.0:2379",
	} {
		if flags := flagsOf(fsm.HostID{Name: "a", Address: address}); !slices.Contains(flags, "--listen-client-urls="+want) {
			t.Errorf("at %s it does not listen on %s: %q", address, want, flags)
		}
	}
}

func TestBothPortsDemandCertificates(t *testing.T) {
	for _, want := range []string{"--client-cert-auth=true", "--peer-client-cert-auth=true"} {
		if !slices.Contains(flagsOf(host), want) {
			t.Errorf("%s is missing", want)
		}
	}
}

func TestUnitNeedsTheDataFoldersMount(t *testing.T) {
	if unit := string(render.Files(etcd, host)[fsm.FileUnit]); !strings.Contains(unit, "\nRequiresMountsFor=/srv/etcd\n") || strings.Contains(unit, "@DATA_DIR@") {
		t.Errorf("the data folder is not filled in:\n%s", unit)
	}
}

func TestFoundingTicketListsEveryFounder(t *testing.T) {
	got := render.FoundingTicket(fsm.Founding{Token: "once", Founders: []fsm.HostID{host, {Name: "b", Address: "2001:db8::2"}}})
	const want = "--initial-cluster=a=https://192.0.2.1:2380,b=https://[2001:db8::2]:2380\n--initial-cluster-state=new\n--initial-cluster-token=once\n"
	if string(got) != want {
		t.Errorf("got:\n%s", got)
	}
}

func TestJoiningTicketNamesOnlyTheJoiner(t *testing.T) {
	got := render.JoiningTicket(host, 0xa, []fsm.Peer{{ID: 0xa, URL: host.PeerURL()}, {ID: 0xb, URL: "https://192.0.2.2:2380"}})
	const want = "--initial-cluster=a=https://192.0.2.1:2380,id_b=https://192.0.2.2:2380\n--initial-cluster-state=existing\n"
	if string(got) != want {
		t.Errorf("got:\n%s", got)
	}
}

func TestExtraNamesAreOnlyInTheServerCertificate(t *testing.T) {
	for leaf, want := range map[fsm.ManagedFile][]string{
		fsm.FileServerCert: {"127.0.0.1", "192.0.2.1", "::1", "a", "etcd.example", "localhost"},
		fsm.FilePeerCert:   {"192.0.2.1", "a"},
		fsm.FileClientCert: nil,
	} {
		if got := render.Names(etcd, host, leaf); !slices.Equal(got, want) {
			t.Errorf("%s: got %q, want %q", leaf, got, want)
		}
	}
}

func TestNoKeyIsReadableByOthers(t *testing.T) {
	places := []render.Place{render.PlaceOf(fsm.FileCAKey)}
	for _, leaf := range fsm.Leaves {
		places = append(places, render.KeyOf(leaf))
	}
	for _, place := range places {
		if place.Mode&0o007 != 0 {
			t.Errorf("%s has the mode %o", place.Path, place.Mode)
		}
	}
}
