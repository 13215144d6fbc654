package support

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/reckon/reckon/config"
)

func TestDaemonsOwnSecretsAreLeftOut(t *testing.T) {
	dir := t.TempDir()
	write := func(name, content string) string {
		path := filepath.Join(dir, name)
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		return path
	}
	write("reader.password", "of-the-reader\n")
	f := newFilter()
	newGuesser(f, &config.Cluster{}).settings(config.Settings{
		StateDir: dir, TokenFile: write("token", "opens-the-page-and-api\n"),
		NATS: config.NATS{Password: "opens-nats", CredsFile: write("creds", "-----BEGIN USER NKEY SEED-----\nSUAMADEUP\n")},
	})
	for word, want := range map[string]bool{"of-the-reader": true, "opens-the-page-and-api": true, "opens-nats": true, "SUAMADEUP": true, "nothing": false} {
		if got := f.text("it said " + word); (got == leftOut) != want {
			t.Errorf("%s gives %q", word, got)
		}
	}
}
