package store

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync/atomic"

	"github.com/reckon/reckon/config/textfile"
)

// attachName is the server name under which commands on the same machine ask
// for the certificate that the holder file pins. They need neither its CA nor
// one of its names, and a renewal does not lock them out.
const attachName = "attach.reckon.invalid"

// certificate is what the embedded server shows beyond loopback.
type certificate struct {
	certFile, keyFile string
	first             *tls.Certificate
	latest            atomic.Pointer[tls.Certificate]
}

func loadCertificate(certFile, keyFile string) (*certificate, error) {
	if certFile == "" {
		return nil, errors.New("beyond loopback the NATS port needs TLS; set --tls-cert-file and --tls-key-file")
	}
	pair, err := loadKeyPair(certFile, keyFile)
	if err != nil {
		return nil, fmt.Errorf("cannot serve NATS with %s: %w; check --tls-cert-file and --tls-key-file", certFile, err)
	}
	c := &certificate{certFile: certFile, keyFile: keyFile, first: &pair}
	c.latest.Store(&pair)
	return c, nil
}

func loadKeyPair(certFile, keyFile string) (tls.Certificate, error) {
	cert, certErr := textfile.Read(certFile)
	key, keyErr := textfile.Read(keyFile)
	pair, err := tls.X509KeyPair(cert, key)
	return pair, cmp.Or(certErr, keyErr, err)
}

func (c *certificate) pin() string { return digestOf(c.first.Leaf.Raw) }

func (c *certificate) serverTLS() *tls.Config {
	return &tls.Config{MinVersion: tls.VersionTLS12, GetCertificate: func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
		if hello.ServerName == attachName {
			return c.first, nil
		}
		// In the middle of a renewal the files do not match, and the last pair serves on.
		if pair, err := loadKeyPair(c.certFile, c.keyFile); err == nil {
			c.latest.Store(&pair)
		}
		return c.latest.Load(), nil
	}}
}

func pinnedTLS(pin string) *tls.Config {
	return &tls.Config{
		MinVersion: tls.VersionTLS12, ServerName: attachName,
		InsecureSkipVerify: true, // The pin takes the place of a CA.
		VerifyConnection: func(state tls.ConnectionState) error {
			if digestOf(state.PeerCertificates[0].Raw) != pin {
				return errors.New("the server's certificate is not the daemon's")
			}
			return nil
		},
	}
}

// certifiedURL returns a URL of the embedded server under a name that its certificate has.
func certifiedURL(url string, leaf *x509.Certificate) string {
	host, port, _ := net.SplitHostPort(strings.TrimPrefix(url, "nats://")) // reckon wrote it
	names := append([]string{host}, leaf.DNSNames...)
	for _, ip := range leaf.IPAddresses {
		names = append(names, ip.String())
	}
	for _, name := range names {
		if !strings.Contains(name, "*") && leaf.VerifyHostname(name) == nil {
			return "tls://" + net.JoinHostPort(name, port)
		}
	}
	return "tls://" + net.JoinHostPort(host, port)
}
