package web

import (
	"crypto/sha256"
	"crypto/subtle"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"path"
	"regexp"
	"strings"

	"github.com/rs/zerolog"

	"github.com/reckon/reckon/config/keypair"
	"github.com/reckon/reckon/config/textfile"
)

// Access is the settings that say who may read.
type Access struct {
	Listen                       string
	CertFile, KeyFile, TokenFile string
}

// AccessControl enforces an [Access]. It reads the files as it needs them, so
// they can be replaced while it runs.
type AccessControl struct {
	tokenFile string
	loopback  bool
	// certificate is nil without TLS.
	certificate *keypair.Reloader
	logger      zerolog.Logger
}

// NewAccessControl refuses settings that would show a cluster to the network, and files that it cannot use.
func NewAccessControl(access Access, logger zerolog.Logger) (*AccessControl, error) {
	a := &AccessControl{tokenFile: access.TokenFile, loopback: isLoopback(access.Listen), logger: logger}
	var missing []string
	if access.CertFile == "" {
		missing = append(missing, "--tls-cert-file", "--tls-key-file")
	}
	if access.TokenFile == "" {
		missing = append(missing, "--token-file")
	}
	if !a.loopback && len(missing) > 0 {
		return nil, fmt.Errorf("--listen %s is beyond loopback, which takes TLS and a token; add %s, or listen on 127.0.0.1 and use an SSH tunnel",
			access.Listen, strings.Join(missing, ", "))
	}
	if access.TokenFile != "" {
		if _, err := a.token(); err != nil {
			return nil, err
		}
	}
	if access.CertFile != "" {
		warn := func(err error) {
			logger.Warn().Err(fmt.Errorf(keyPairFormat, err)).Msg("HTTP keeps using the previous certificate")
		}
		var err error
		if a.certificate, err = keypair.Load(access.CertFile, access.KeyFile, warn); err != nil {
			return nil, fmt.Errorf(keyPairFormat, err)
		}
	}
	return a, nil
}

// isLoopback resolves no name, since whoever owns one can point it at this machine.
func isLoopback(hostPort string) bool {
	host := (&url.URL{Host: hostPort}).Hostname()
	ip, _ := netip.ParseAddr(host)
	return ip.IsLoopback() || strings.EqualFold(strings.TrimSuffix(host, "."), "localhost")
}

const keyPairFormat = "--tls-cert-file and --tls-key-file: %w; give a certificate and its key, both in PEM"

// Secure adds TLS to a listener, if there is a certificate.
func (a *AccessControl) Secure(listener net.Listener) net.Listener {
	if a.certificate == nil {
		return listener
	}
	return tls.NewListener(listener, &tls.Config{MinVersion: tls.VersionTLS12, GetCertificate: a.certificate.Current})
}

// Guard lets through only the requests that may be answered.
func (a *AccessControl) Guard(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var err error
		switch {
		case a.loopback && !isLoopback(r.Host):
			// A site that has pointed its name here would otherwise read all through the operator's browser.
			err = refuse(http.StatusForbidden, "this daemon listens on loopback, and does not answer to %q; ask for localhost or 127.0.0.1, or have your proxy send that as Host", r.Host)
		case !public(r.URL.Path):
			err = a.Authenticate(r)
		}
		if err != nil {
			if errors.Is(err, errNoToken) {
				w.Header().Set("WWW-Authenticate", `Bearer realm="reckon"`)
			}
			fail(w, err)
			return
		}
		next.ServeHTTP(w, r)
	})
}

// RequireToken closes a route on a daemon that has no token file. [AccessControl.Guard] checks the token itself.
func (a *AccessControl) RequireToken(next http.Handler) http.Handler {
	if a.tokenFile != "" {
		return next
	}
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fail(w, refuse(http.StatusForbidden, "this daemon has no token, and answers this only to those who have one; start it with --token-file"))
	})
}

// public reports whether a route tells nothing of any cluster. A browser needs
// the page's files before it can be asked for the token, and probes have none.
func public(route string) bool {
	folder, _ := path.Split(route)
	return route == "/" || route == "/healthz" || route == "/readyz" || folder == "/static/"
}

var errNoToken = refuse(http.StatusUnauthorized, `the token is missing or wrong; send what --token-file holds, as "Authorization: Bearer TOKEN"`)

// Authenticate returns nil if the request has the token, or none is needed.
func (a *AccessControl) Authenticate(r *http.Request) error {
	if a.tokenFile == "" {
		return nil
	}
	scheme, given, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return errNoToken
	}
	// The old token is not kept, since removing the file is a way to revoke it.
	token, err := a.token()
	if err != nil {
		a.logger.Warn().Err(err).Msg("HTTP requests are refused")
		return refuse(http.StatusServiceUnavailable, "the daemon cannot use its token file; its log says why")
	}
	want, got := sha256.Sum256([]byte(token)), sha256.Sum256([]byte(strings.TrimSpace(given)))
	if subtle.ConstantTimeCompare(want[:], got[:]) != 1 {
		return errNoToken
	}
	return nil
}

// tokenPattern is what fits in a header, and is too long to guess.
var tokenPattern = regexp.MustCompile(`^[!-~]{16,}$`)

func (a *AccessControl) token() (string, error) {
	const fix = "make one with: (umask 077; openssl rand -hex 32 > %s)"
	content, err := textfile.Read(a.tokenFile)
	if err != nil {
		return "", fmt.Errorf("--token-file: %w; "+fix, err, a.tokenFile)
	}
	token := strings.TrimSpace(string(content))
	if !tokenPattern.MatchString(token) {
		return "", fmt.Errorf("--token-file: a token is one word of at least 16 ASCII characters, and the file holds none; "+fix, a.tokenFile)
	}
	return token, nil
}
