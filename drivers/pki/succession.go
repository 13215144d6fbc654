package pki

import (
	"crypto/x509"
	"encoding/pem"
	"errors"
	"slices"
	"time"
)

// succession is what an authority knows of the CAs before and after it. A CA is
// replaced in three steps: [Authority.Appoint], [Authority.HandOver], [Authority.Retire].
type succession struct {
	// successor is a marshalled authority that is trusted, and signs nothing yet.
	successor []byte
	// predecessor is the certificate of one that is still trusted.
	predecessor []byte
	// bridges are this CA's certificate as each one before it vouches for it, the
	// latest first. Servers present them, so that a client which has read an
	// earlier CA, as a pod does when it starts, goes on trusting them. They make
	// no one trust what an earlier CA signs.
	bridges []byte
}

// The types of the PEM blocks that hold a succession.
const successorBlock, predecessorBlock, bridgesBlock = "RECKON SUCCESSOR", "RECKON PREDECESSOR", "RECKON BRIDGES"

func (s *succession) blocks() map[string]*[]byte {
	return map[string]*[]byte{successorBlock: &s.successor, predecessorBlock: &s.predecessor, bridgesBlock: &s.bridges}
}

func (s succession) marshalSuccession() (text []byte) {
	for _, name := range []string{successorBlock, predecessorBlock, bridgesBlock} {
		if content := *s.blocks()[name]; content != nil {
			text = append(text, pem.EncodeToMemory(&pem.Block{Type: name, Bytes: content})...)
		}
	}
	return text
}

// cutSuccession returns the other blocks of a text, and the succession in it.
func cutSuccession(text []byte) (others []byte, s succession, err error) {
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		if field := s.blocks()[block.Type]; field != nil {
			*field = block.Bytes
		} else {
			others = append(others, pem.EncodeToMemory(block)...)
		}
	}
	if s.successor != nil {
		_, err = ParseAuthority(s.successor)
	}
	return others, s, err
}

// TrustedPEM returns the certificates of all that are trusted, the oldest first.
func (a *Authority) TrustedPEM() []byte {
	return slices.Concat(a.predecessor, a.CertificatePEM(), a.successorPEM())
}

// SignerFirstPEM returns the same for readers that take the first to be the CA.
func (a *Authority) SignerFirstPEM() []byte {
	return slices.Concat(a.CertificatePEM(), a.predecessor, a.successorPEM())
}

func (a *Authority) successorPEM() []byte {
	certificate, err := ParseCertificate(a.successor)
	if err != nil {
		return nil
	}
	return encodeCertificate(certificate)
}

// Appoint returns the authority with a new CA trusted beside it. Their names must differ.
func (a *Authority) Appoint(commonName string, now time.Time) (*Authority, error) {
	successor, err := NewAuthority(commonName, now)
	if err != nil {
		return nil, err
	}
	template := *successor.certificate
	template.SerialNumber, template.SignatureAlgorithm, template.NotAfter = nil, x509.UnknownSignatureAlgorithm, a.NotAfter()
	bridge, err := sign(&template, successor.key.Public(), a.certificate, a.key)
	if err != nil {
		return nil, err
	}
	successor.predecessor, successor.bridges = a.CertificatePEM(), slices.Concat(encodeCertificate(bridge), firstCertificates(a.bridges, mostBridges-1))
	appointing := *a
	appointing.successor = successor.Marshal()
	return &appointing, nil
}

// mostBridges bounds a server's chain.
const mostBridges = 3

func firstCertificates(text []byte, count int) []byte {
	rest := text
	for range count {
		_, rest = pem.Decode(rest)
	}
	return text[:len(text)-len(rest)]
}

// HandOver returns the appointed CA, with this one trusted beside it.
func (a *Authority) HandOver() (*Authority, error) {
	if a.successor == nil {
		return nil, errors.New("the CA has no successor")
	}
	return ParseAuthority(a.successor)
}

// Replace returns the appointed CA, or else a new one, with no tie to this one. It is for a CA that has expired, and so can vouch for nothing.
func (a *Authority) Replace(commonName string, now time.Time) (*Authority, error) {
	if a.successor == nil {
		return NewAuthority(commonName, now)
	}
	next, err := a.HandOver()
	if err == nil {
		next.succession = succession{}
	}
	return next, err
}

// Retire returns the authority without its trust in the one before it.
func (a *Authority) Retire() *Authority {
	alone := *a
	alone.predecessor = nil
	return &alone
}
