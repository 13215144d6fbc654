package web

import (
	"bytes"
	"cmp"
	"crypto/tls"
	"fmt"
	"sync"

	"github.com/rs/zerolog"

	"github.com/reckon/reckon/config/textfile"
)

// certificate is the last good pair that two files have held.
type certificate struct {
	certFile, keyFile string
	logger            zerolog.Logger

	mu        sync.Mutex
	pair      *tls.Certificate
	cert, key []byte
	// lastError is what was last logged, so that it is not at every handshake.
	lastError string
}

// current looks at the files for each handshake. Between the writes of a
// renewed certificate and its key they do not match, and the old pair serves.
func (c *certificate) current(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch err := c.load(); {
	case err == nil:
		c.lastError = ""
	case err.Error() != c.lastError:
		c.lastError = err.Error()
		c.logger.Warn().Err(err).Msg("HTTP keeps using the previous certificate")
	}
	return c.pair, nil
}

func (c *certificate) load() error {
	cert, certErr := textfile.Read(c.certFile)
	key, keyErr := textfile.Read(c.keyFile)
	if c.pair != nil && bytes.Equal(cert, c.cert) && bytes.Equal(key, c.key) {
		return nil
	}
	pair, err := tls.X509KeyPair(cert, key)
	if err = cmp.Or(certErr, keyErr, err); err != nil {
		return fmt.Errorf("--tls-cert-file and --tls-key-file: %w; give a certificate and its key, both in PEM", err)
	}
	c.pair, c.cert, c.key = &pair, cert, key
	return nil
}
