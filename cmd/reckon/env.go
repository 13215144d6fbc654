package main

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"al.essio.dev/pkg/shellescape"
	"github.com/spf13/cobra"

	"github.com/reckon/reckon/drivers/pki"
	"github.com/reckon/reckon/events"
	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler"
	"github.com/reckon/reckon/reconciler/live"
)

func (a *app) envCommand() *cobra.Command {
	var ttl time.Duration
	command := &cobra.Command{
		Use:   "env",
		Short: "Print the variables that make etcdctl and nats work",
		Long: `Issue a short-lived client certificate, and print the variables that make
etcdctl and (read-only) nats work. The issue is recorded as an event.`,
		Example: `  eval "$(reckon env)"
  etcdctl member list`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			if ttl <= 0 {
				return usageErrorf("--ttl must be more than 0, such as 8h")
			}
			variables, err := a.env(command.Context(), ttl)
			if err != nil {
				return err
			}
			if a.output == outputJSON {
				return printJSON(a.stdout, variables)
			}
			for _, name := range slices.Sorted(maps.Keys(variables)) {
				a.printf("export %s=%s\n", name, shellescape.Quote(variables[name]))
			}
			return nil
		},
	}
	command.Flags().DurationVar(&ttl, "ttl", 8*time.Hour, "how long the certificate lasts")
	return a.printsData(command)
}

func (a *app) env(ctx context.Context, ttl time.Duration) (map[string]string, error) {
	s, err := a.open(ctx, "", visit)
	defer s.close()
	if err != nil {
		return nil, err
	}
	state, err := s.state(ctx)
	if err != nil {
		return nil, err
	}
	reader := s.store.Reader()
	variables := map[string]string{
		"RECKON_CLUSTER": s.cluster,
		"NATS_URL":       cmp.Or(s.store.URL(), "nats://"+a.settings.NATSListen), "NATS_USER": reader.User, "NATS_PASSWORD": reader.Password,
	}
	var endpoints []string
	for _, h := range state.Hosts {
		if h.Member.Voter {
			endpoints = append(endpoints, h.ID.ClientURL())
		}
	}
	if len(endpoints) == 0 {
		a.notef("Cluster %s has no etcd member, so these variables are for nats alone.", s.cluster)
		return variables, nil
	}
	folder, err := s.issue(ctx, state.Etcd.Authority, ttl)
	variables["ETCDCTL_ENDPOINTS"] = strings.Join(endpoints, ",")
	variables["ETCDCTL_CACERT"] = filepath.Join(folder, "ca.crt")
	variables["ETCDCTL_CERT"] = filepath.Join(folder, "client.crt")
	variables["ETCDCTL_KEY"] = filepath.Join(folder, "client.key")
	return variables, err
}

// issue writes a client certificate to a folder of its own, once the log has a record of it.
func (s *session) issue(ctx context.Context, authority *fsm.Authority, ttl time.Duration) (folder string, err error) {
	log, err := s.log(ctx)
	if err != nil {
		return "", err
	}
	ca, err := live.LoadAuthority(ctx, log, authority)
	if err != nil {
		return "", err
	}
	pair, err := ca.Issue(pki.Request{CommonName: live.AdminName, Client: true, Now: time.Now(), Validity: ttl})
	if err != nil {
		return "", err
	}
	record := &events.Certificate{By: operator(), Serial: pair.Serial, NotAfter: pair.NotAfter}
	if _, err := s.send(ctx, reconciler.Request{Op: reconciler.OpIssue, Certificate: record}); err != nil {
		return "", err
	}

	parent := filepath.Join(s.app.settings.StateDir, "env")
	removeExpired(parent)
	folder = filepath.Join(parent, pair.Serial)
	if err := os.MkdirAll(folder, 0o700); err != nil {
		return "", err
	}
	for name, content := range map[string][]byte{"ca.crt": ca.CertificatePEM(), "client.crt": pair.CertificatePEM, "client.key": pair.KeyPEM} {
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
