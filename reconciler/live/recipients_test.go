package live

import (
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"testing"

	cryptossh "golang.org/x/crypto/ssh"

	"github.com/reckon/reckon/drivers/ssh"
)

func TestLoginKeyIsARecipientOnlyIfEveryHostTakesIt(t *testing.T) {
	one, _, _ := ed25519.GenerateKey(nil)
	two, _, _ := ed25519.GenerateKey(nil)
	curve, _ := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	answers := map[string]hostLogin{"down": {err: errors.New("no route")}, "sudo": {err: &ssh.NoRootKeyError{Why: "sudo takes more"}}}
	names := map[string]string{}
	for name, key := range map[string]any{"one": one, "two": two, "curve": &curve.PublicKey} {
		public, err := cryptossh.NewPublicKey(key)
		if err != nil {
			t.Fatal(err)
		}
		answers[name] = hostLogin{key: ssh.KeyFile{Path: name, Public: string(cryptossh.MarshalAuthorizedKey(public))}}
		names[name] = cryptossh.FingerprintSHA256(public)
	}
	for _, c := range []struct{ hosts, last, want string }{
		{"one one", "two", "key one"},
		{"one two", "one", "h0 and h1 take different keys"},
		{"one sudo", "one", "on h1, sudo takes more"},
		{"curve curve", "one", "curve is no Ed25519 key"},
		{"down one", "one", "key one"},
		{"down one", "two", "could not be tried on h0"},
		{"down down", "one", "could not be tried on h1"},
	} {
		var logins []hostLogin
		for i, answer := range strings.Fields(c.hosts) {
			logins = append(logins, hostLogin{fmt.Sprint("h", i), answers[answer].key, answers[answer].err})
		}
		recipient, path, err := loginRecipient(logins, []string{names[c.last]})
		got := "key " + path
		if err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, c.want) || recipient.Name != names[path] {
			t.Errorf("%s, after a backup to %s: got %q and the recipient %q, want %q", c.hosts, c.last, got, recipient.Name, c.want)
		}
	}
}
