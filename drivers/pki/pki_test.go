package pki_test

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"slices"
	"testing"
	"time"

	"github.com/reckon/reckon/drivers/pki"
)

var now = time.Date(2030, time.March, 1, 12, 0, 0, 0, time.UTC)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func request(names ...string) pki.Request {
	return pki.Request{CommonName: "cp1", Names: names, Server: true, Client: true, Now: now, Validity: time.Hour}
}

// handshake returns the first error of a mutual TLS handshake, at the given time.
func handshake(t *testing.T, client, server *tls.Config, at time.Time) error {
	t.Helper()
	clock := func() time.Time { return at }
	client.ServerName, client.Time = "192.0.2.1", clock
	server.ClientAuth, server.ClientCAs, server.Time = tls.RequireAndVerifyClientCert, server.RootCAs, clock
	listener := must(new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0"))
	defer listener.Close()
	served := make(chan error, 1)
	go func() {
		conn := tls.Server(must(listener.Accept()), server)
		defer conn.Close()
		served <- conn.HandshakeContext(t.Context())
	}()
	conn, err := (&tls.Dialer{Config: client}).DialContext(t.Context(), "tcp", listener.Addr().String())
	serverErr := <-served
	if err != nil {
		return err
	}
	defer conn.Close()
	return serverErr
}

func TestPairsServeMutualTLSOnlyAsIssued(t *testing.T) {
	authority, foreign := must(pki.NewAuthority("etcd", now)), must(pki.NewAuthority("etcd", now))
	serverOnly := request("192.0.2.1")
	serverOnly.Client = false
	server := must(authority.Issue(serverOnly))
	client := must(authority.Issue(request()))

	for name, test := range map[string]struct {
		client pki.Pair
		at     time.Time
		works  bool
	}{
		"at once":                 {client, now, true},
		"on a clock that lags":    {client, now.Add(-9 * time.Minute), true},
		"after its end":           {client, now.Add(61 * time.Minute), false},
		"a server's, as a client": {server, now, false},
		"from another CA":         {must(foreign.Issue(request())), now, false},
	} {
		err := handshake(t, must(authority.ClientTLS(test.client)), must(authority.ClientTLS(server)), test.at)
		if (err == nil) != test.works {
			t.Errorf("%s: got %v, want success to be %t", name, err, test.works)
		}
	}
}

func TestCertificateReadsBackAsIssued(t *testing.T) {
	authority := must(pki.NewAuthority("etcd", now))
	pair := must(authority.Issue(request("cp1", "2001:DB8:0::1", "192.0.2.1", "cp1", "::ffff:192.0.2.1")))
	certificate := must(pki.ParseCertificate(slices.Concat([]byte("a note\n"), pair.KeyPEM, pair.CertificatePEM)))

	if got, want := pki.Names(certificate), []string{"192.0.2.1", "2001:db8::1", "cp1"}; !slices.Equal(got, want) {
		t.Errorf("names: got %q, want %q", got, want)
	}
	if pair.Serial != certificate.SerialNumber.Text(16) || !pair.NotAfter.Equal(now.Add(time.Hour)) {
		t.Errorf("got serial %s, ending %s", pair.Serial, pair.NotAfter)
	}
	if must(pki.NewAuthority("etcd", now)).Signed(certificate) {
		t.Error("another CA of the same name claims the certificate")
	}
}

func TestAuthoritySurvivesStorage(t *testing.T) {
	original := must(pki.NewAuthority("etcd", now))
	loaded := must(pki.ParseAuthority(original.Marshal()))
	if !original.Signed(must(pki.ParseCertificate(must(loaded.Issue(request())).CertificatePEM))) {
		t.Error("the loaded CA signs with another key")
	}
	if want := now.AddDate(10, 0, 0); !loaded.NotAfter().Equal(want) {
		t.Errorf("it ends %s, want %s", loaded.NotAfter(), want)
	}
}

func TestAnotherToolsRSAAuthorityIssues(t *testing.T) {
	key := must(rsa.GenerateKey(rand.Reader, 2048))
	template := &x509.Certificate{Subject: pkix.Name{CommonName: "etcd-ca"}, NotAfter: now.Add(time.Hour), IsCA: true, BasicConstraintsValid: true}
	authority := must(pki.ParseAuthority(slices.Concat(
		pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)}),
		pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: must(x509.CreateCertificate(rand.Reader, template, template, key.Public(), key))}),
	)))
	pair := must(authority.Issue(request("192.0.2.1")))
	if err := handshake(t, must(authority.ClientTLS(pair)), must(authority.ClientTLS(pair)), now); err != nil {
		t.Error(err)
	}
}

func TestWhatIsNotAnAuthorityIsRefused(t *testing.T) {
	authority, other := must(pki.NewAuthority("a", now)), must(pki.NewAuthority("b", now))
	leaf := must(authority.Issue(request()))
	for name, text := range map[string][]byte{
		"nothing":          nil,
		"no key":           authority.CertificatePEM(),
		"another CA's key": slices.Concat(authority.CertificatePEM(), other.KeyPEM()),
		"a leaf":           slices.Concat(leaf.CertificatePEM, leaf.KeyPEM),
	} {
		if _, err := pki.ParseAuthority(text); err == nil {
			t.Errorf("%s was accepted", name)
		}
	}
}

func TestUselessCertificateIsNotIssued(t *testing.T) {
	authority := must(pki.NewAuthority("etcd", now))
	for name, useless := range map[string]pki.Request{
		"no use":        {Now: now, Validity: time.Hour},
		"no life":       {Client: true, Now: now},
		"an expired CA": {Client: true, Now: now.AddDate(11, 0, 0), Validity: time.Hour},
	} {
		if _, err := authority.Issue(useless); err == nil {
			t.Errorf("issued despite %s", name)
		}
	}
}
