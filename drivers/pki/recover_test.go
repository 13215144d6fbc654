package pki

import (
	"bytes"
	"strings"
	"testing"
	"time"
)

func TestAuthorityIsRecoveredFromItsServers(t *testing.T) {
	must := func(ca *Authority, err error) *Authority {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return ca
	}
	files := func(ca *Authority) ServerFiles {
		t.Helper()
		pair, err := ca.Issue(Request{CommonName: "server", Server: true, Now: time.Now(), Validity: time.Hour})
		if err != nil {
			t.Fatal(err)
		}
		return ServerFiles{Trusted: ca.TrustedPEM(), Chain: pair.CertificatePEM, Keys: [][]byte{nil, ca.KeyPEM()}}
	}
	first := must(NewAuthority("first", time.Now().Add(-time.Hour)))
	appointing := must(first.Appoint("second", time.Now()))
	second := must(appointing.HandOver())

	for name, c := range map[string]struct {
		servers []*Authority
		want    *Authority
	}{
		"at rest":                         {[]*Authority{first, first}, first},
		"while the new CA begins to sign": {[]*Authority{appointing, second}, second},
		"after a replacement":             {[]*Authority{second.Retire()}, second.Retire()},
	} {
		var servers []ServerFiles
		for _, ca := range c.servers {
			servers = append(servers, files(ca))
		}
		if got := must(Recover(servers)); !bytes.Equal(got.Marshal(), c.want.Marshal()) {
			t.Errorf("%s, it is not as it was", name)
		}
	}

	// Only one of the two trusts the second yet, so the first goes on signing.
	if got := must(Recover([]ServerFiles{files(first), files(second)})); !bytes.Equal(got.KeyPEM(), first.KeyPEM()) {
		t.Error("a CA signs that not all trust")
	}
	for phrase, servers := range map[string][]ServerFiles{
		"no CA that all":            {files(first), files(second.Retire())},
		`no key for the CA "first"`: {{Trusted: first.TrustedPEM(), Keys: [][]byte{second.KeyPEM()}}},
	} {
		if _, err := Recover(servers); err == nil || !strings.Contains(err.Error(), phrase) {
			t.Errorf("the error is %v, want %q", err, phrase)
		}
	}
}
