package store

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"strings"

	"github.com/rs/zerolog"

	"github.com/reckon/reckon/config/keypair"
)

// attachName is the server name under which commands on the same machine ask
// for the certificate that the holder file pins. They need neither its CA nor
// one of its names, and a renewal does not lock them out.
const attachName = "attach.reckon.invalid"

// certificate is what the embedded server shows beyond loopback.
type certificate struct {
	first  *tls.Certificate
	latest *keypair.Reloader
}

func loadCertificate(certFile, keyFile string, logger zerolog.Logger) (*certificate, error) {
	if certFile == "" {
		return nil, errors.New("beyond loopback the NATS port needs TLS; set --tls-cert-file and --tls-key-file")
	}
	latest, err := keypair.Load(certFile, keyFile, func(err error) {
		logger.Warn().Err(err).Str("file", certFile).Msg("NATS keeps using the previous certificate")
	})
	if err != nil {
		return nil, fmt.Errorf("cannot serve NATS with %s: %w; check --tls-cert-file and --tls-key-file", certFile, err)
	}
	first, err := latest.Current(nil)
	return &certificate{first, latest}, err
}

func (c *certificate) pin() string { return digestOf(c.first.Leaf.Raw) }

func (c *certificate) serverTLS() *tls.Config {
	return &tls.Config{MinVersion: tls.VersionTLS12, GetCertificate: func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
		if hello.ServerName == attachName {
			return c.first, nil
		}
		return c.latest.Current(hello)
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
