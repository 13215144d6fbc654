// Package pki makes certificate authorities and issues certificates from them.
//
// It reads no clock and no file: callers pass the time in and store the PEM
// that comes out. Every certificate's key that it makes is ECDSA P-256. An authority made by
// another tool may have an RSA key instead.
package pki

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"fmt"
	"slices"
	"time"
)

const (
	authorityYears = 10

	// backdate lets a host whose clock lags use a certificate at once.
	backdate = 10 * time.Minute
)

// Authority is a CA's certificate and key. It never changes, and is safe for concurrent use.
type Authority struct {
	certificate *x509.Certificate
	key         crypto.Signer
	keyPEM      []byte
	succession
}

// NewAuthority makes a self-signed CA that lasts ten years.
func NewAuthority(commonName string, now time.Time) (*Authority, error) {
	key, keyPEM, err := newKey()
	if err != nil {
		return nil, err
	}
	template := &x509.Certificate{
		Subject:               pkix.Name{CommonName: commonName},
		NotBefore:             now.Add(-backdate),
		NotAfter:              now.AddDate(authorityYears, 0, 0),
		KeyUsage:              x509.KeyUsageCertSign | x509.KeyUsageCRLSign | x509.KeyUsageDigitalSignature,
		BasicConstraintsValid: true,
		IsCA:                  true,
	}
	certificate, err := sign(template, key.Public(), template, key)
	if err != nil {
		return nil, err
	}
	return &Authority{certificate: certificate, key: key, keyPEM: keyPEM}, nil
}

// ParseAuthority reads a CA's certificate and key, in either order, from PEM.
// The key may be in PKCS #1, PKCS #8 or SEC 1 form.
func ParseAuthority(text []byte) (*Authority, error) {
	text, others, err := cutSuccession(text)
	if err != nil {
		return nil, err
	}
	pair, err := tls.X509KeyPair(text, text)
	if err != nil {
		return nil, fmt.Errorf("read a CA's certificate and key: %w", err)
	}
	certificate, err := ParseCertificate(text)
	if err != nil {
		return nil, err
	}
	if !certificate.IsCA {
		return nil, fmt.Errorf("the certificate of %q is not a CA's", certificate.Subject.CommonName)
	}
	key, ok := pair.PrivateKey.(crypto.Signer)
	if !ok {
		return nil, fmt.Errorf("the key of %q cannot sign", certificate.Subject.CommonName)
	}
	keyPEM, err := encodeKey(key)
	if err != nil {
		return nil, err
	}
	return &Authority{certificate, key, keyPEM, others}, nil
}

// Marshal returns all of it as PEM, for [ParseAuthority].
func (a *Authority) Marshal() []byte {
	return slices.Concat(a.CertificatePEM(), a.keyPEM, a.marshalSuccession())
}

// CertificatePEM returns the CA's certificate.
func (a *Authority) CertificatePEM() []byte { return encodeCertificate(a.certificate) }

// KeyPEM returns the CA's private key.
func (a *Authority) KeyPEM() []byte { return slices.Clone(a.keyPEM) }

// NotAfter returns when the CA expires.
func (a *Authority) NotAfter() time.Time { return a.certificate.NotAfter }

// Signed reports whether the CA's key signed the certificate, expired or not.
func (a *Authority) Signed(certificate *x509.Certificate) bool {
	return certificate.CheckSignatureFrom(a.certificate) == nil
}

// ClientTLS returns a configuration that presents the pair and trusts only what [Authority.TrustedPEM] holds.
func (a *Authority) ClientTLS(pair Pair) (*tls.Config, error) {
	certificate, err := tls.X509KeyPair(pair.CertificatePEM, pair.KeyPEM)
	if err != nil {
		return nil, fmt.Errorf("load a client certificate: %w", err)
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(a.TrustedPEM())
	return &tls.Config{Certificates: []tls.Certificate{certificate}, RootCAs: roots, MinVersion: tls.VersionTLS12}, nil
}

func newKey() (key crypto.Signer, keyPEM []byte, err error) {
	key, err = ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, nil, fmt.Errorf("make a key: %w", err)
	}
	keyPEM, err = encodeKey(key)
	return key, keyPEM, err
}

// sign leaves the serial number to crypto/x509, which draws a random one.
func sign(template *x509.Certificate, subject crypto.PublicKey, issuer *x509.Certificate, key crypto.Signer) (*x509.Certificate, error) {
	der, err := x509.CreateCertificate(rand.Reader, template, issuer, subject, key)
	if err != nil {
		return nil, fmt.Errorf("sign a certificate for %q: %w", template.Subject.CommonName, err)
	}
	return x509.ParseCertificate(der)
}
