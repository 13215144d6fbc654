package ssh

import (
	"crypto/sha256"
	"fmt"
	"sync"
)

// digest tells one set of credentials from another without holding them.
type digest [sha256.Size]byte

func digestOf(parts ...string) digest { return sha256.Sum256(fmt.Appendf(nil, "%q", parts)) }

// refusal remembers credentials that were refused, because a daemon that tries
// them again and again gets accounts locked and addresses banned.
type refusal struct {
	mu          sync.Mutex
	credentials digest
	err         error
}

func (r *refusal) record(credentials digest, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.credentials, r.err = credentials, err
}

// of returns the error with which these credentials were refused, if they were.
func (r *refusal) of(credentials digest) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.credentials != credentials {
		return nil
	}
	return r.err
}

// forget reports whether there was anything to forget.
func (r *refusal) forget() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	held := r.err != nil
	r.err = nil
	return held
}
