package etcd

import (
	"os"
	"testing"
)

// heads holds the ids that each version logged when it wrote testdata/wal-head-VERSION.
var heads = map[string]struct{ cluster, member uint64 }{
	"3.5.36": {0xd8656dd719aa41a7, 0x6e1d1e33d28f7156},
	"3.6.17": {0xa0b0184c9d479898, 0x4ff14a27acff6d28},
	"3.7.4":  {0xe87dbcab3ccc78a7, 0x7d8a20cad5b460b8},
}

func readHead(t testing.TB, version string) []byte {
	head, err := os.ReadFile("testdata/wal-head-" + version)
	if err != nil {
		t.Fatal(err)
	}
	return head
}

func TestWALNamesItsMemberOrNobody(t *testing.T) {
	for version, want := range heads {
		head := readHead(t, version)
		if cluster, member := Identify(head); cluster != want.cluster || member != want.member {
			t.Errorf("%s: got member %x of cluster %x", version, member, cluster)
		}
		for end := range head {
			if cluster, member := Identify(head[:end]); cluster|member != 0 && (cluster != want.cluster || member != want.member) {
				t.Errorf("%s: its first %d bytes name member %x of cluster %x", version, end, member, cluster)
			}
		}
	}
}

func FuzzIdentify(f *testing.F) {
	for version := range heads {
		f.Add(readHead(f, version))
	}
	f.Add(make([]byte, 256))
	f.Fuzz(func(t *testing.T, head []byte) {
		if cluster, member := Identify(head); (cluster == 0) != (member == 0) {
			t.Errorf("got half an identity: member %x of cluster %x", member, cluster)
		}
	})
}
