package pki

import (
	"crypto/x509"
	"fmt"
	"testing"
	"time"
)

// accepts reports whether someone who trusts those certificates takes a new one from the CA.
func accepts(t *testing.T, trusted []byte, ca *Authority, server bool) bool {
	t.Helper()
	pair, err := ca.Issue(Request{CommonName: "leaf", Names: []string{"leaf"}, Server: server, Client: !server, Now: time.Now(), Validity: time.Hour})
	if err != nil {
		t.Fatal(err)
	}
	leaf, err := ParseCertificate(pair.CertificatePEM)
	if err != nil {
		t.Fatal(err)
	}
	options := x509.VerifyOptions{Roots: x509.NewCertPool(), Intermediates: x509.NewCertPool(), KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageAny}}
	options.Roots.AppendCertsFromPEM(trusted)
	options.Intermediates.AppendCertsFromPEM(pair.CertificatePEM)
	_, err = leaf.Verify(options)
	return err == nil
}

func TestEachStepOfAReplacementWorksWithTheOneBefore(t *testing.T) {
	stored := func(ca *Authority, err error) *Authority {
		t.Helper()
		if err == nil {
			ca, err = ParseAuthority(ca.Marshal())
		}
		if err != nil {
			t.Fatal(err)
		}
		return ca
	}
	first := stored(NewAuthority("first", time.Now()))
	old := first
	for round := range mostBridges + 1 {
		appointing := stored(old.Appoint(fmt.Sprint("round ", round), time.Now()))
		handedOver := stored(appointing.HandOver())
		alone := stored(handedOver.Retire(), nil)
		steps := []*Authority{old, appointing, handedOver, alone}
		for i, step := range steps[1:] {
			if !accepts(t, step.TrustedPEM(), steps[i], false) || !accepts(t, steps[i].SignerFirstPEM(), step, false) {
				t.Errorf("steps %d and %d do not accept each other", i, i+1)
			}
		}
		if accepts(t, alone.TrustedPEM(), old, false) || accepts(t, alone.TrustedPEM(), old, true) {
			t.Error("the old CA's certificates are still accepted")
		}
		if got, want := accepts(t, first.TrustedPEM(), alone, true), round < mostBridges; got != want {
			t.Errorf("after %d replacements, a client of the first CA trusts a server: %t", round+1, got)
		}
		old = alone
	}
}
