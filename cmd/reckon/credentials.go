package main

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/reckon/reckon/drivers/kubernetes"
	"github.com/reckon/reckon/drivers/pki"
	"github.com/reckon/reckon/events"
	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler"
	"github.com/reckon/reckon/reconciler/live"
	"github.com/reckon/reckon/reconciler/render"
)

const defaultTTL = 8 * time.Hour

func addTTLFlag(command *cobra.Command, ttl *time.Duration) {
	command.Flags().DurationVar(ttl, "ttl", defaultTTL, "how long the certificate lasts")
	command.PreRunE = func(*cobra.Command, []string) error {
		if *ttl <= 0 {
			return usageErrorf("--ttl must be more than 0, such as 8h")
		}
		return nil
	}
}

// issue returns a client certificate, once the log has a record of it.
func (s *session) issue(ctx context.Context, ca *pki.Authority, purpose string, request pki.Request) (pki.Pair, error) {
	request.Client, request.Now = true, time.Now()
	pair, err := ca.Issue(request)
	if err != nil {
		return pair, err
	}
	record := &events.Certificate{By: operator(), For: purpose, Serial: pair.Serial, NotAfter: pair.NotAfter}
	_, err = s.send(ctx, reconciler.Request{Op: reconciler.OpIssue, Certificate: record})
	return pair, err
}

// keep writes a certificate and the files that go with it to a folder of its own.
func (s *session) keep(pair pki.Pair, files map[string][]byte) (folder string, err error) {
	parent := filepath.Join(s.app.settings.StateDir, "env")
	removeExpired(parent)
	folder = filepath.Join(parent, pair.Serial)
	if err := os.MkdirAll(folder, 0o700); err != nil {
		return "", err
	}
	files["client.crt"] = pair.CertificatePEM
	for name, content := range files {
		if err := os.WriteFile(filepath.Join(folder, name), content, 0o600); err != nil {
			return "", fmt.Errorf("write the client certificate: %w", err)
		}
	}
	return folder, nil
}

// removeExpired tidies up as far as it can. What it leaves is of no use to anyone.
func removeExpired(parent string) {
	entries, _ := os.ReadDir(parent)
	for _, entry := range entries {
		folder := filepath.Join(parent, entry.Name())
		text, _ := os.ReadFile(filepath.Join(folder, "client.crt"))
		if certificate, err := pki.ParseCertificate(text); err == nil && certificate.NotAfter.Before(time.Now()) {
			_ = os.RemoveAll(folder)
		}
	}
}

// etcdVariables returns those that make etcdctl work with the endpoints.
func (s *session) etcdVariables(ctx context.Context, state *fsm.State, endpoints string, ttl time.Duration) (map[string]string, error) {
	log, err := s.log(ctx)
	if err != nil {
		return nil, err
	}
	ca, err := live.LoadAuthority(ctx, log, state.Etcd.Authority)
	if err != nil {
		return nil, err
	}
	pair, err := s.issue(ctx, ca, "etcd", pki.Request{CommonName: live.AdminName, Validity: ttl})
	if err != nil {
		return nil, err
	}
	folder, err := s.keep(pair, map[string][]byte{"ca.crt": ca.TrustedPEM(), "client.key": pair.KeyPEM})
	return map[string]string{
		"ETCDCTL_ENDPOINTS": endpoints, "ETCDCTL_CACERT": filepath.Join(folder, "ca.crt"),
		"ETCDCTL_CERT": filepath.Join(folder, "client.crt"), "ETCDCTL_KEY": filepath.Join(folder, "client.key"),
	}, err
}

func voters(state *fsm.State) []*fsm.Host {
	return slices.DeleteFunc(slices.Clone(state.Hosts), func(h *fsm.Host) bool { return !h.Member.Voter })
}

// controlPlanes returns the hosts that have one, those that were last seen serving and are to stay first.
func controlPlanes(state *fsm.State) []*fsm.Host {
	hosts := slices.DeleteFunc(slices.Clone(state.Hosts), func(h *fsm.Host) bool { return !h.HasControlPlane() || !h.Node.Listed })
	rank := func(h *fsm.Host) (rank int) {
		for _, good := range []bool{h.ServesAPI(), h.WantsControlPlane(), h.Maintenance == fsm.InService} {
			if rank *= 2; !good {
				rank++
			}
		}
		return rank
	}
	slices.SortStableFunc(hosts, func(a, b *fsm.Host) int { return rank(a) - rank(b) })
	return hosts
}

// apiServers returns the ways to the API: the user's endpoint, and each control plane's own address.
func apiServers(state *fsm.State) []kubernetes.Server {
	var servers []kubernetes.Server
	for _, h := range controlPlanes(state) {
		servers = append(servers, kubernetes.Server{Name: h.ID.Name, URL: "https://" + netip.AddrPortFrom(render.NodeOf(h).IP, fsm.APIPort).String()})
	}
	if len(servers) > 0 && state.Spec().Kubernetes.Endpoint != "" {
		servers = slices.Insert(servers, 0, kubernetes.Server{URL: "https://" + state.Spec().Kubernetes.Endpoint})
	}
	return servers
}

// adminGroup returns reckon's own. While that has no rights, as in a cluster that was adopted and is still paused, kubeadm's stands in for a short while.
func (s *session) adminGroup(state *fsm.State, ttl time.Duration) string {
	const until = "reckon has yet to give its administrators' group rights in this cluster; reckon apply or the daemon does that, unless the cluster is paused."
	switch {
	case state.Kubernetes.Admins.Bound:
	case ttl <= defaultTTL:
		s.app.notef("%s So this certificate is of the group %s, and is not revoked with the others.", until, render.KubeadmAdmins)
		return render.KubeadmAdmins
	default:
		s.app.notef("%s This certificate works from then on. One with the default --ttl works at once.", until)
	}
	return state.AdminGroup()
}

// kubeconfig returns an administrator's, whose user is the operator, so that an audit log names them.
func (s *session) kubeconfig(ctx context.Context, state *fsm.State, servers []kubernetes.Server, ttl time.Duration) ([]byte, pki.Pair, error) {
	if len(servers) == 0 {
		return nil, pki.Pair{}, errors.New("cluster " + s.cluster + " has no control plane; apply a file with a kubernetes section first")
	}
	log, err := s.log(ctx)
	if err != nil {
		return nil, pki.Pair{}, err
	}
	keyring, err := live.LoadKeyring(ctx, log, state.Kubernetes.Keys)
	if err != nil {
		return nil, pki.Pair{}, err
	}
	pair, err := s.issue(ctx, keyring.CA, "kubernetes", pki.Request{CommonName: "reckon:" + operator(), Group: s.adminGroup(state, ttl), Validity: ttl})
	if err != nil {
		return nil, pair, err
	}
	text, err := kubernetes.Access{
		Cluster: s.cluster, User: "admin", Servers: servers, CA: keyring.Trusted(), Certificate: pair.CertificatePEM, Key: pair.KeyPEM,
	}.Kubeconfig()
	return text, pair, err
}

// kubectlVariables returns those that make kubectl work with the servers.
func (s *session) kubectlVariables(ctx context.Context, state *fsm.State, servers []kubernetes.Server, ttl time.Duration) (map[string]string, error) {
	text, pair, err := s.kubeconfig(ctx, state, servers, ttl)
	if err != nil {
		return nil, err
	}
	folder, err := s.keep(pair, map[string][]byte{"kubeconfig": text})
	return map[string]string{"KUBECONFIG": filepath.Join(folder, "kubeconfig")}, err
}
