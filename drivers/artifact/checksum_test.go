package artifact

import (
	"encoding/hex"
	"strings"
	"testing"
)

func FuzzFindChecksum(f *testing.F) {
	sum := strings.Repeat("aB", 32)
	f.Add(sum + "  etcd.tar.gz\n")
	f.Add(sum + " *release/etcd.tar.gz\r\n" + sum + "  other\n")
	f.Add(sum)
	f.Add("<html>404</html>")
	f.Fuzz(func(t *testing.T, list string) {
		got, found := findChecksum(list, "etcd.tar.gz")
		if !found {
			return
		}
		if decoded, err := hex.DecodeString(got); err != nil || len(decoded) != 32 || !strings.Contains(strings.ToLower(list), got) {
			t.Errorf("%q is no sum from the list", got)
		}
		if !strings.Contains(list, "etcd.tar.gz") && len(strings.TrimSpace(list)) != 64 {
			t.Errorf("%q is another file's sum", got)
		}
	})
}
