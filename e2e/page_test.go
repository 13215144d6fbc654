package e2e

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/reckon/reckon/events"
)

// markup is what a file or a host might say, and must stay text.
const markup = `<b class=injected>bold</b> &amp; <img class=injected src=x>`

func pageFollowsTheCluster(r *rig) {
	d := r.startDaemon(nil, observeOften...)
	b := newBrowser(r.t, r.lab)
	b.open("http://127.0.0.1:9440")
	b.shows("main", "keeps no cluster yet")

	r.step("it shows a build without being reloaded")
	r.members(1, 2, 3).apply("-m", markup)
	b.shows("#glance", "Converged", "Can take 1 failure", "3 of 3 voters up")
	b.has(3, ".track.healthy")
	b.shows("#timeline", "revision 1", "h1", "h2", "h3", "install", "found")
	b.screenshot("converged", "footer")

	r.step("the API says what the commands say")
	r.reckon("pause")
	_, body := r.get("/api/v1/clusters/test/events?type=member&node=h2")
	if got, want := decode[log](r, body).states("h2"), r.log(0).states("h2"); !slices.Equal(got, want) || len(want) == 0 {
		r.t.Errorf("h2 went through %q, and the API says %q", want, got)
	}
	built := r.log(0)
	installed := built[slices.IndexFunc(built, func(e events.Event) bool { return e.Type == events.MemberInstalled })]
	at := fmt.Sprint(uint64(installed.Sequence))
	_, body = r.get("/api/v1/clusters/test?at=" + at)
	if got, want := decode[status](r, body), decode[status](r, r.reckon("status", "--at", at, "-o", "json")); !slices.Equal(got.Members, want.Members) {
		r.t.Errorf("at event %s the members were %+v, and the API says %+v", at, want.Members, got.Members)
	}
	r.reckon("resume")

	r.step("it shows the past, by a link and by keys")
	b.open("http://127.0.0.1:9440/#at=" + at)
	b.shows("#notices", "after event "+at+" of")
	b.shows("#glance", "Converging", "Not formed yet")
	b.shows("#machines .state", "installed")
	b.await("the link to name the cluster", func() bool { return evaluate[string](b, "location.hash") == "#cluster=test&at="+at })
	b.screenshot("past", "footer")
	b.press("[")
	b.has(0, ".track.installed")
	b.press("t" + keyHome)
	b.shows("#notices", "after event 1 of")
	b.press("l")
	b.has(3, ".track.healthy")

	r.step("what a file says stays text, and what a task printed is left out")
	r.sh(2, "echo '"+markup+"' >/etc/complaint")
	r.file.top = `tasks: [{name: complain, hosts: h2, run: "! cat /etc/complaint"}]`
	r.expect(1, r.applyArgs(), "TaskFailed")
	b.shows("#blocks", "TaskFailed", "h2", "reckon status shows it")
	b.shows("#feed", "task.failed", "What the task printed is left out", "--token-file")
	b.press("e" + "injected")
	b.shows("#feed", "revision 1 accepted", markup)
	b.has(0, ".injected")

	b.press(keyEscape + keyEscape)
	r.file.top = ""
	r.apply()

	r.step("a fix can be copied by keyboard")
	r.check(r.host(3).Wipe())
	b.shows("#glance", "Can take no failure", "2 of 3 voters up")
	b.shows("#blocks", "HostKeyChanged")
	b.press("/")
	b.tabTo("#stretch")
	b.press(keyEnd + keyEscape)
	b.shows("#timeline", "revision 1")
	b.screenshot("blocked", "#cluster > :has(#timeline)")
	b.press("t")
	b.tabTo("[data-reason=HostKeyChanged] .copy")
	b.press(keyEnter)
	b.shows("#blocks", "Copied")
	if got := b.clipboard(); got != "reckon trust h3" {
		r.t.Errorf("the clipboard holds %q", got)
	}

	r.step("on loopback it answers to no other name")
	if code, _ := r.fetch("http://reckon.example.com:9440/api/v1/clusters", nil, ""); code != http.StatusForbidden {
		r.t.Errorf("another name got %d", code)
	}

	r.step("it says so when the daemon is gone")
	d.stop()
	b.shows("#notices", "The daemon does not answer. What is shown is from")

	r.step("beyond loopback it takes TLS and a token")
	r.expect(2, []string{"serve", "--listen", ":9440"}, "--tls-cert-file, --tls-key-file, --token-file")
	const token = "0123456789abcdef0123456789abcdef"
	tokenFile := filepath.Join(r.t.TempDir(), "token")
	r.check(os.WriteFile(tokenFile, []byte(token+"\n"), 0o600))
	pair, roots := r.newServerPair("reckon.example.com")
	r.startDaemon(nil, "--listen", ":9440", "--tls-cert-file", pair, "--tls-key-file", pair, "--token-file", tokenFile)
	for _, route := range []string{"/metrics", "/api/v1/clusters"} {
		if code, body := r.fetch("https://reckon.example.com:9440"+route, roots, token); code != http.StatusOK || !strings.Contains(body, `"test"`) {
			r.t.Errorf("with the token, %s gave %d %s", route, code, body)
		}
		if code, _ := r.fetch("https://reckon.example.com:9440"+route, roots, ""); code != http.StatusUnauthorized {
			r.t.Errorf("without it, %s gave %d", route, code)
		}
	}
	b.open("https://127.0.0.1:9440")
	b.has(1, "#token:focus")
	b.press("a-guess" + keyEnter)
	b.shows("#login", "That is not the token")
	b.press(token + keyEnter)
	b.shows("#blocks", "HostKeyChanged")

	r.step("with the token it shows what a task printed, as text")
	b.press("e" + "injected")
	b.shows("#feed", "revision 1 accepted", "task.failed")
	b.await("the markup of both", func() bool { return strings.Count(b.text("#feed"), markup) >= 2 })
	b.has(0, ".injected")
}

// fetch asks the daemon on the lab's loopback, whatever name the URL has.
func (r *rig) fetch(url string, roots *x509.CertPool, token string) (status int, body string) {
	r.t.Helper()
	client := &http.Client{Timeout: patience, Transport: &http.Transport{
		TLSClientConfig: &tls.Config{RootCAs: roots}, DisableKeepAlives: true,
		DialContext: func(ctx context.Context, network, _ string) (net.Conn, error) {
			return r.lab.Dial(ctx, network, "127.0.0.1:9440")
		},
	}}
	request, err := http.NewRequest(http.MethodGet, url, nil)
	r.check(err)
	request.Header.Set("Authorization", "Bearer "+token)
	response, err := client.Do(request)
	r.check(err)
	defer response.Body.Close()
	content, err := io.ReadAll(response.Body)
	r.check(err)
	return response.StatusCode, string(content)
}

// newServerPair writes a self-signed certificate and its key to one file.
func (r *rig) newServerPair(name string) (path string, roots *x509.CertPool) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	r.check(err)
	template := &x509.Certificate{Subject: pkix.Name{CommonName: name}, DNSNames: []string{name}, NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(24 * time.Hour)}
	certDER, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	r.check(err)
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	r.check(err)
	pair := append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER})...)
	path, roots = filepath.Join(r.t.TempDir(), "pair.pem"), x509.NewCertPool()
	r.check(os.WriteFile(path, pair, 0o600))
	roots.AppendCertsFromPEM(pair)
	return path, roots
}
