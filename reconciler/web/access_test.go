package web

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/rs/zerolog"
)

const token = "0123456789abcdef"

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func write(t *testing.T, path, content string) {
	t.Helper()
	check(t, os.WriteFile(path, []byte(content), 0o600))
}

// newPair returns a self-signed certificate for localhost, and its key.
func newPair(t *testing.T) (cert, key string) {
	public, private, err := ed25519.GenerateKey(nil)
	check(t, err)
	template := &x509.Certificate{DNSNames: []string{"localhost"}, NotAfter: time.Now().Add(time.Hour)}
	certDER, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	check(t, err)
	keyDER, err := x509.MarshalPKCS8PrivateKey(private)
	check(t, err)
	encode := func(kind string, der []byte) string {
		return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))
	}
	return encode("CERTIFICATE", certDER), encode("PRIVATE KEY", keyDER)
}

func fullAccess(t *testing.T) (access Access, cert string) {
	dir := t.TempDir()
	access = Access{Listen: ":9440", CertFile: filepath.Join(dir, "crt"), KeyFile: filepath.Join(dir, "key"), TokenFile: filepath.Join(dir, "token")}
	cert, key := newPair(t)
	write(t, access.CertFile, cert)
	write(t, access.KeyFile, key)
	write(t, access.TokenFile, token+"\r\n")
	return access, cert
}

func openGate(t *testing.T, access Access) *AccessControl {
	gate, err := NewAccessControl(access, zerolog.Nop())
	check(t, err)
	return gate
}

var ok = http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})

// knock returns the status that a request gets. It uses no network.
func knock(gate *AccessControl, host, route, authorization string) int {
	request, response := httptest.NewRequest(http.MethodGet, route, nil), httptest.NewRecorder()
	request.Host = host
	request.Header.Set("Authorization", authorization)
	gate.Guard(ok).ServeHTTP(response, request)
	return response.Code
}

func TestUnsafeOrUnusableSettingsAreRefused(t *testing.T) {
	full, _ := fullAccess(t)
	short := filepath.Join(t.TempDir(), "short")
	write(t, short, "hunter2")
	for containsAll, access := range map[string]Access{
		"add --tls-cert-file, --tls-key-file, --token-file,": {Listen: "0.0.0.0:9440"},
		"add --tls-cert-file, --tls-key-file, or":            {Listen: ":9440", TokenFile: full.TokenFile},
		"add --token-file,":                                  {Listen: "reckon.example.com:9440", CertFile: full.CertFile, KeyFile: full.KeyFile},
		"at least 16":                                        {Listen: "[::1]:9440", TokenFile: short},
		"no such file":                                       {Listen: "localhost:9440", TokenFile: short + "er"},
		"both in PEM":                                        {Listen: "127.0.0.1:9440", CertFile: full.KeyFile, KeyFile: full.CertFile},
	} {
		if _, err := NewAccessControl(access, zerolog.Nop()); err == nil || !strings.Contains(err.Error(), containsAll) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%+v gave %v, want %q", access, err, containsAll)
		}
	}
}

func TestLoopbackAnswersOnlyToItsOwnNames(t *testing.T) {
	gate := openGate(t, Access{Listen: "127.0.0.1:9440"})
	for host, want := range map[string]int{
		"127.0.0.1:9440": 200, "LocalHost:8080": 200, "localhost": 200, "[::1]:9440": 200,
		"example.com:9440": 403, "localhost.example.com": 403, "127.0.0.1.example.com": 403, "192.0.2.1:9440": 403, "": 403,
	} {
		for _, route := range []string{"/", "/metrics"} {
			if got := knock(gate, host, route, ""); got != want {
				t.Errorf("%s for the host %q gave %d, want %d", route, host, got, want)
			}
		}
	}
}

func TestAllThatTellsOfAClusterTakesTheToken(t *testing.T) {
	access, _ := fullAccess(t)
	gate := openGate(t, access)
	want := func(status int, route, authorization string) {
		t.Helper()
		if got := knock(gate, "reckon.example.com", route, authorization); got != status {
			t.Errorf("%s with %q gave %d, want %d", route, authorization, got, status)
		}
	}
	for _, route := range []string{"/", "/static/main.js", "/healthz", "/readyz"} {
		want(200, route, "")
	}
	for _, route := range []string{"/metrics", "/api/v1/clusters", "/page/prod/feed", "/static/../metrics", "/page/../static/feed"} {
		want(200, route, "Bearer "+token)
		for _, wrong := range []string{"", "Bearer ", token, "Basic " + token, "Bearer " + token[1:], "Bearer " + token + "0"} {
			want(401, route, wrong)
		}
	}

	write(t, access.TokenFile, "another-"+token)
	want(401, "/metrics", "Bearer "+token)
	want(200, "/metrics", "bearer another-"+token)
	write(t, access.TokenFile, "")
	want(503, "/metrics", "Bearer ")
	want(503, "/metrics", "Bearer another-"+token)
}

func TestRenewedCertificateServesOnceItsKeyHasCome(t *testing.T) {
	access, old := fullAccess(t)
	server := httptest.NewUnstartedServer(ok)
	server.Listener = openGate(t, access).Secure(server.Listener)
	server.Start()
	defer server.Close()
	presents := func(cert string) {
		t.Helper()
		roots := x509.NewCertPool()
		roots.AppendCertsFromPEM([]byte(cert))
		conn, err := tls.Dial("tcp", server.Listener.Addr().String(), &tls.Config{RootCAs: roots, ServerName: "localhost"})
		check(t, err)
		conn.Close()
	}

	presents(old)
	cert, key := newPair(t)
	write(t, access.CertFile, cert)
	presents(old)
	write(t, access.KeyFile, key)
	presents(cert)
}
