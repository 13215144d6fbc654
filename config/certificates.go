package config

import (
	"bytes"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"regexp"
	"strings"

	"github.com/reckon/reckon/config/textfile"
)

var (
	privateKeyPattern = regexp.MustCompile(`-----BEGIN [A-Z0-9 ]*PRIVATE KEY`)

	errNoCertificate = errors.New("holds no PEM certificate; name a file with a BEGIN CERTIFICATE line (openssl x509 -inform der converts a binary one)")
	errDamagedPEM    = errors.New("is damaged or cut short; copy it again")
)

// certificateFile reads the certificates in the named file into c.files, and returns its absolute path.
func (c checker) certificateFile(path, name string) string {
	if strings.Contains(name, "-----BEGIN") {
		c.errorf(path, "%s takes the path of a file, not what the file holds; save it, and give its name", path)
		return ""
	}
	absolute := c.localPath(path, name)
	if absolute == "" {
		return ""
	}
	content, err := c.inputs.file(absolute)
	if !c.check(path, err) {
		return absolute
	}
	if c.files[absolute], err = parseCertificates(content); err != nil {
		c.errorf(path, "%s: %s %v", path, absolute, err)
	}
	return absolute
}

// parseCertificates returns a file's certificates as PEM, and nothing else of
// the file. Its errors go after the file's name.
func parseCertificates(content []byte) ([]byte, error) {
	text := textfile.UnixLines(textfile.Decode(content))
	if privateKeyPattern.Match(text) {
		return nil, errors.New("holds a private key, which would be stored in the log; name a file with the certificates alone")
	}
	var certificates []byte
	usable := false
	for range bytes.Count(text, []byte("-----BEGIN ")) {
		var block *pem.Block
		if block, text = pem.Decode(text); block == nil {
			return nil, errDamagedPEM
		}
		if block.Type == "CERTIFICATE" {
			// A system's bundle may hold a few that Go refuses, and that every Go program skips.
			_, err := x509.ParseCertificate(block.Bytes)
			usable = usable || err == nil
			certificates = append(certificates, pem.EncodeToMemory(block)...)
		}
	}
	switch {
	case certificates == nil:
		return nil, errNoCertificate
	case !usable:
		return nil, errDamagedPEM
	}
	return certificates, nil
}
