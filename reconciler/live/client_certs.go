package live

import (
	"crypto/tls"
	"maps"
	"strings"
	"sync"
	"time"

	"github.com/reckon/reckon/drivers/pki"
	"github.com/reckon/reckon/fsm"
)

const (
	clientCertValidity = time.Hour
	// clientCertPeriod is how long one certificate is used for.
	clientCertPeriod = 10 * time.Minute
)

// clientCerts are reckon's own client certificates, which never leave its memory. Making one costs as much as a handshake.
type clientCerts struct {
	mu   sync.Mutex
	made map[clientCertID]clientCert
}

type clientCertID struct {
	ca                  *pki.Authority
	name, groups, names string
	// period is by a host's clock, so hosts whose clocks agree share a certificate.
	period int64
}

type clientCert struct {
	credentials *tls.Config
	made        time.Time
}

// get returns credentials that hold at a moment, which the caller may change.
func (c *clientCerts) get(ca *pki.Authority, who pki.Request, now time.Time) (*tls.Config, error) {
	from := now.Truncate(clientCertPeriod)
	id := clientCertID{ca, who.CommonName, strings.Join(who.Groups, " "), strings.Join(who.Names, " "), from.Unix()}
	c.mu.Lock()
	defer c.mu.Unlock()
	if kept, ok := c.made[id]; ok {
		return kept.credentials.Clone(), nil
	}
	who.Client, who.Now, who.Validity = true, from, clientCertValidity
	if from.After(ca.NotAfter()) {
		// The server refuses it, as it does every other client. That is a finding, and no failure of the observation.
		who.Now = ca.NotAfter()
	}
	pair, err := ca.Issue(who)
	if err != nil {
		return nil, err
	}
	credentials, err := ca.ClientTLS(pair)
	if err != nil {
		return nil, err
	}
	if c.made == nil {
		c.made = map[clientCertID]clientCert{}
	}
	maps.DeleteFunc(c.made, func(_ clientCertID, old clientCert) bool { return time.Since(old.made) > clientCertPeriod })
	c.made[id] = clientCert{credentials, time.Now()}
	return credentials.Clone(), nil
}

// credentialsFor goes both ways by the host's clock, so that a host can be seen when that and ours differ.
func (w *World) credentialsFor(id fsm.HostID, ca *pki.Authority, who pki.Request) (*tls.Config, error) {
	credentials, err := w.clientCerts.get(ca, who, w.hostNow(id))
	if err != nil {
		return nil, err
	}
	credentials.Time = func() time.Time { return w.hostNow(id) }
	return credentials, nil
}

// cheaply has a connection that stays on its host, or carries only a probe, do without the default key exchange. That takes a third of a handshake.
func cheaply(credentials *tls.Config) *tls.Config {
	credentials.CurvePreferences = []tls.CurveID{tls.CurveP256}
	return credentials
}
