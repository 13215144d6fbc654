package e2e

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/reckon/reckon/e2e/lab"
	"github.com/reckon/reckon/events"
)

type labDialer struct{ lab *lab.Lab }

func (d labDialer) Dial(network, address string) (net.Conn, error) {
	return d.lab.Dial(context.Background(), network, address)
}

// intervalsSince counts the default observation intervals that have passed.
func intervalsSince(began time.Time) int { return int(time.Since(began) / (10 * time.Second)) }

func bareHostsBecomeAClusterAndStayIdle(r *rig) {
	r.members(1, 2, 3).noteCommands(1, 2, 3)
	d := r.startDaemon(nil)

	if _, err := nats.Connect("nats://127.0.0.1:4222", nats.SetCustomDialer(labDialer{r.lab})); err == nil {
		r.t.Fatal("NATS took a client without credentials")
	}
	password, err := os.ReadFile(filepath.Join(r.state, "reader.password"))
	r.check(err)
	conn, err := nats.Connect("nats://127.0.0.1:4222", nats.SetCustomDialer(labDialer{r.lab}), nats.UserInfo("reader", strings.TrimSpace(string(password))))
	r.check(err)
	defer conn.Close()
	subscription, err := conn.SubscribeSync("reckon.test.member.>")
	r.check(err)
	r.check(conn.Flush())

	began := time.Now()
	r.says(r.reckon(r.applyArgs("-m", "the first")...), "revision 1 accepted", "the first", "h2  is healthy", "converged")

	for i := 1; i <= 3; i++ {
		logins, commands := r.sshUse(i)
		r.t.Logf("founding took %d commands on h%d", commands, i)
		// A host that waits is also observed once in each interval, however slow the machine is.
		if most := 12 + intervalsSince(began); logins != 1 || commands == 0 || commands > most {
			r.t.Errorf("founding took %d logins and %d commands on h%d, want one and at most %d", logins, commands, i, most)
		}
	}
	heard := map[string][]string{}
	for range 12 {
		message, err := subscription.NextMsg(patience)
		r.check(err)
		event := decode[events.Event](r, string(message.Data))
		if want := "reckon.test.member." + event.Subject + "." + event.Type.Verb(); message.Subject != want || event.SpecVersion != "1.0" || event.Revision != 1 {
			r.t.Errorf("on %s came %s", message.Subject, message.Data)
		}
		heard[event.Subject] = append(heard[event.Subject], decode[events.Transition](r, string(event.Data)).To)
	}
	for _, name := range []string{"h1", "h2", "h3"} {
		if want := []string{"certs", "installed", "member", "healthy"}; !slices.Equal(heard[name], want) {
			r.t.Errorf("%s went through %v, want %v", name, heard[name], want)
		}
	}
	r.healthy(1, 2, 3)

	r.portsWantCertificates()
	r.membersAreConfined()
	// Otherwise systemctl isolate would stop it.
	r.says(r.sh(1, "systemctl show multi-user.target -p Wants"), "etcd.service")
	for _, route := range []string{"/healthz", "/readyz"} {
		if status, body := r.get(route); status != http.StatusOK {
			r.t.Errorf("%s gave %d: %s", route, status, body)
		}
	}
	r.says(r.metrics(), `reckon_cluster_converged{cluster="test"} 1`, `reckon_member_state{cluster="test",member="h2",state="healthy"} 1`,
		`reckon_etcd_failure_tolerance{cluster="test"} 1`, `reckon_actions_total{action="found",cluster="test",result="succeeded"} 3`)
	r.keepsSecrets(d)
	r.staysIdle(d)
}

func (r *rig) portsWantCertificates() {
	r.t.Helper()
	env := r.env()
	own, err := tls.LoadX509KeyPair(env["ETCDCTL_CERT"], env["ETCDCTL_KEY"])
	r.check(err)
	for _, port := range []string{"2379", "2380"} {
		for _, certificates := range [][]tls.Certificate{nil, {own}} {
			client := &http.Client{Timeout: patience, Transport: &http.Transport{
				DialContext: r.lab.Dial, DisableKeepAlives: true,
				TLSClientConfig: &tls.Config{InsecureSkipVerify: true, Certificates: certificates},
			}}
			response, err := client.Get(fmt.Sprintf("https://%s:%s/version", r.host(1).Address(), port))
			if err == nil {
				response.Body.Close()
			}
			if (err == nil) != (certificates != nil) {
				r.t.Errorf("port %s, with %d certificates: %v", port, len(certificates), err)
			}
		}
	}
}

func (r *rig) membersAreConfined() {
	r.t.Helper()
	r.says(r.sh(1, `ps -o user= -C etcd; grep -E '^(NoNewPrivs|CapBnd|Seccomp):' /proc/$(pgrep -x etcd)/status | tr -d '\t'`),
		"etcd\n", "NoNewPrivs:1", "CapBnd:0000000000000000", "Seccomp:2")
	r.says(r.sh(1, `cd /etc/etcd/pki; stat -c '%n %a %U:%G' *.key /var/lib/etcd`),
		"ca.key 600 root:root", "client.key 600 root:root", "peer.key 640 root:etcd", "server.key 640 root:etcd", "/var/lib/etcd 700 etcd:etcd")
	if found := r.sh(1, "set +e; grep -rl initial-cluster /etc/etcd /etc/systemd/system; ls /run/reckon-ticket 2>/dev/null; true"); found != "" {
		r.t.Errorf("the founding flags outlived the first start: %s", found)
	}
}

// keepsSecrets looks for the keys on a host wherever they must not be.
func (r *rig) keepsSecrets(d *daemon) {
	r.t.Helper()
	places := map[string]string{
		"the events": r.reckon("events", "-o", "json"), "the daemon's log": d.logged(), "the metrics": r.metrics(),
		"the host's journal": r.sh(1, "journalctl --all"),
	}
	r.check(filepath.WalkDir(filepath.Join(r.state, "jetstream"), func(path string, entry os.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			content, _ := os.ReadFile(path) // one that has gone since holds nothing
			places[path] = string(content)
		}
		return nil
	}))
	for _, key := range []string{"ca", "server", "peer", "client"} {
		secret := r.sh(1, "sed -n 3p /etc/etcd/pki/"+key+".key")
		for place, content := range places {
			if strings.Contains(content, secret) {
				r.t.Errorf("%s.key is in %s", key, place)
			}
		}
	}
}

func (r *rig) staysIdle(d *daemon) {
	r.t.Helper()
	r.wait()
	mark, runs := r.mark(), r.runs(1, 2, 3)
	_, before := r.sshUse(2)
	began := time.Now()
	time.Sleep(time.Minute)
	logins, after := r.sshUse(2)
	if intervals := intervalsSince(began); logins != 1 || after-before < intervals-1 || after-before > intervals+1 {
		r.t.Errorf("%d idle intervals took %d commands, over %d logins", intervals, after-before, logins)
	}

	r.apply()
	d.stop()
	r.apply().apply()
	r.expect(0, []string{"plan", "-f", r.path, "--exit-code"}, "nothing to do")
	r.wait()
	r.serve()
	r.wait()
	if appended := r.log(mark); len(appended) > 0 {
		r.t.Errorf("%d events were appended while idle, the first %s", len(appended), appended[0].Type)
	}
	r.sameRuns(runs, 1, 2, 3)
}

func TestSoakClusterUsesTheInternalAddressInEitherFamily(t *testing.T) {
	r := newRig(t, 3, lab.WithIPv6(), lab.WithSecondNetwork())
	for _, internal := range []func(*lab.Host) string{
		func(h *lab.Host) string { return h.SecondAddress().String() },
		func(h *lab.Host) string { return h.IPv6Address().String() },
	} {
		r.file.nodes = nil
		for i, h := range r.lab.Hosts() {
			r.file.nodes = append(r.file.nodes, fmt.Sprintf("%s, internalAddress: %q", r.node(h.Name(), i+1), internal(h)))
		}
		r.apply()
		env := r.env()
		r.etcdctl(env, "endpoint", "health")
		for _, m := range r.memberList(env).Members {
			if want := "https://" + net.JoinHostPort(internal(r.host(r.hostNamed(m.Name))), "2380"); !slices.Equal(m.PeerURLs, []string{want}) {
				t.Errorf("%s has the peer URLs %v, want %s", m.Name, m.PeerURLs, want)
			}
		}
		r.reckon("destroy", "--yes")
	}
}

func TestSoakDestroyCleansHostsAndSetsDataAside(t *testing.T) {
	r := newRig(t, 3).members(1, 2, 3)
	r.file.etcd = "dataDir: /srv/etcd/data"
	r.sh(1, "echo mine >/usr/local/bin/etcdctl")
	first, old := r.apply().healthy(1, 2, 3), r.env()

	r.expect(1, []string{"destroy"}, "nothing was destroyed", "--yes")
	r.healthy(1, 2, 3)

	r.check(r.host(3).Stop())
	r.expect(1, []string{"destroy", "--yes"}, "may still be running on h3")
	r.says(r.sh(1, "cat /usr/local/bin/etcdctl; rm /usr/local/bin/etcdctl"), "mine")
	r.untouched(1, 2)
	r.sh(2, "ls /srv/etcd/data/set-aside-*/member/snap/db; test ! -e /srv/etcd/data/member")

	// The host that missed it is cleaned before it founds anything.
	r.check(r.host(3).Start())
	r.file.etcd = ""
	if second := r.apply().healthy(1, 2, 3); second == first {
		t.Error("the new cluster has the id of the old")
	}
	r.sh(3, "ls /srv/etcd/data/set-aside-*/member/snap/db")
	if got := r.tryEtcdctl(old, "endpoint", "health", "--command-timeout", "2s"); got.status == 0 {
		t.Error("the new cluster takes the old one's certificates")
	}
}

func destroyCleansTheHost(r *rig) {
	r.members(1).apply().reckon("destroy", "--yes")
	r.untouched(1)
}
