package pki

import (
	"bytes"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"slices"
)

// ServerFiles are what one server has of an authority. Any but Trusted may be empty.
type ServerFiles struct {
	// Trusted holds the certificates that it trusts, and Chain those that it presents.
	Trusted, Chain []byte
	// Keys may hold a CA's.
	Keys [][]byte
}

// Recover rebuilds an authority from what its servers have. The CA is the newest
// that they all trust and that any has the key of. Whatever else one trusts stays trusted.
func Recover(servers []ServerFiles) (*Authority, error) {
	var trusted []*x509.Certificate
	var keys [][]byte
	for _, server := range servers {
		for _, certificate := range certificatesIn(server.Trusted) {
			if !slices.ContainsFunc(trusted, certificate.Equal) {
				trusted = append(trusted, certificate)
			}
		}
		keys = append(keys, server.Keys...)
	}
	shared := slices.DeleteFunc(slices.Clone(trusted), func(certificate *x509.Certificate) bool {
		return slices.ContainsFunc(servers, func(server ServerFiles) bool {
			return !slices.ContainsFunc(certificatesIn(server.Trusted), certificate.Equal)
		})
	})
	if len(shared) == 0 {
		return nil, errors.New("there is no CA that all of them trust")
	}
	var ca *Authority
	for _, certificate := range shared {
		for _, key := range keys {
			found, err := ParseAuthority(slices.Concat(encodeCertificate(certificate), key))
			if err == nil && (ca == nil || !certificate.NotBefore.Before(ca.certificate.NotBefore)) {
				ca = found
			}
		}
	}
	if ca == nil {
		return nil, fmt.Errorf("there is no key for the CA %q", shared[0].Subject.CommonName)
	}
	for _, certificate := range trusted {
		if !certificate.Equal(ca.certificate) {
			ca.predecessor = append(ca.predecessor, encodeCertificate(certificate)...)
		}
	}
	ca.bridges = ca.bridgesIn(servers)
	return ca, nil
}

func (a *Authority) bridgesIn(servers []ServerFiles) (bridges []byte) {
	for _, server := range servers {
		chain := certificatesIn(server.Chain)
		if len(chain) == 0 || !a.Signed(chain[0]) {
			continue
		}
		for _, certificate := range chain[1:] {
			if !bytes.Equal(certificate.RawIssuer, certificate.RawSubject) {
				bridges = append(bridges, encodeCertificate(certificate)...)
			}
		}
		break
	}
	return bridges
}

func certificatesIn(text []byte) (certificates []*x509.Certificate) {
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		if certificate, err := x509.ParseCertificate(block.Bytes); err == nil {
			certificates = append(certificates, certificate)
		}
	}
	return certificates
}
