// Package keypair serves a TLS certificate from files that may be renewed at
// any time. A [Reloader] is safe for concurrent use.
package keypair

import (
	"bytes"
	"cmp"
	"crypto/tls"
	"sync"

	"github.com/reckon/reckon/config/textfile"
)

// Reloader has the last good pair that two files have held.
type Reloader struct {
	certFile, keyFile string
	warn              func(error)

	mu        sync.Mutex
	pair      *tls.Certificate
	cert, key []byte
	// lastError is what was last warned of, so that it is not at every handshake.
	lastError string
}

// Load reads a certificate and its key. It calls warn with each new error of a later read.
func Load(certFile, keyFile string, warn func(error)) (*Reloader, error) {
	r := &Reloader{certFile: certFile, keyFile: keyFile, warn: warn}
	return r, r.load()
}

// Current reads the files for each handshake. Between the writes of a
// renewed certificate and its key they do not match, and the old pair serves.
func (r *Reloader) Current(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch err := r.load(); {
	case err == nil:
		r.lastError = ""
	case err.Error() != r.lastError:
		r.lastError = err.Error()
		r.warn(err)
	}
	return r.pair, nil
}

func (r *Reloader) load() error {
	cert, certErr := textfile.Read(r.certFile)
	key, keyErr := textfile.Read(r.keyFile)
	if r.pair != nil && bytes.Equal(cert, r.cert) && bytes.Equal(key, r.key) {
		return nil
	}
	pair, err := tls.X509KeyPair(cert, key)
	if err = cmp.Or(certErr, keyErr, err); err != nil {
		return err
	}
	r.pair, r.cert, r.key = &pair, cert, key
	return nil
}
