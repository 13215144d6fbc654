package main

import (
	"cmp"
	"context"
	"maps"
	"net/url"
	"slices"
	"strings"
	"time"

	"al.essio.dev/pkg/shellescape"
	"github.com/spf13/cobra"
	"sigs.k8s.io/yaml"

	"github.com/reckon/reckon/drivers/kubernetes"
)

func (a *app) envCommand() *cobra.Command {
	var ttl time.Duration
	command := &cobra.Command{
		Use:   "env",
		Short: "Print the variables that make kubectl, etcdctl and nats work",
		Long: `Issue short-lived client certificates, and print the variables that make kubectl,
etcdctl and (read-only) nats work. Each issue is recorded as an event. They name
the cluster's own addresses; where only SSH reaches those, use "reckon proxy".`,
		Example: `  eval "$(reckon env)"
  kubectl get nodes`,
		Args: noArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			variables, err := a.env(command.Context(), ttl)
			if err != nil {
				return err
			}
			return a.printVariables(variables)
		},
	}
	addTTLFlag(command, &ttl)
	return a.printsData(command)
}

func (a *app) printVariables(variables map[string]string) error {
	if a.output == outputJSON {
		return printJSON(a.stdout, variables)
	}
	for _, name := range slices.Sorted(maps.Keys(variables)) {
		a.printf("export %s=%s\n", name, shellescape.Quote(variables[name]))
	}
	return nil
}

func (a *app) env(ctx context.Context, ttl time.Duration) (map[string]string, error) {
	s, state, err := a.openState(ctx)
	defer s.close()
	if err != nil {
		return nil, err
	}
	variables := map[string]string{"RECKON_CLUSTER": s.cluster, "NATS_URL": cmp.Or(s.store.URL(), "nats://"+a.settings.NATSListen)}
	// The login to an outside NATS can write, so it is not handed out.
	if reader := s.store.Reader(); !s.store.Shared() {
		variables["NATS_USER"], variables["NATS_PASSWORD"] = reader.User, reader.Password
	} else if ca := a.settings.NATS.CAFile; ca != "" {
		variables["NATS_CA"] = ca
	}
	var endpoints []string
	for _, h := range voters(state) {
		endpoints = append(endpoints, h.ID.ClientURL())
	}
	servers := apiServers(state)
	if len(endpoints)+len(servers) == 0 {
		a.notef("Cluster %s has no etcd member, so these variables are for nats alone.", s.cluster)
	}
	if len(endpoints) > 0 {
		more, err := s.etcdVariables(ctx, state, strings.Join(endpoints, ","), ttl)
		if err != nil {
			return nil, err
		}
		maps.Copy(variables, more)
	}
	if len(servers) > 0 {
		more, err := s.kubectlVariables(ctx, state, servers, ttl)
		if err != nil {
			return nil, err
		}
		maps.Copy(variables, more)
	}
	return variables, nil
}

func (a *app) kubeconfigCommand() *cobra.Command {
	var ttl time.Duration
	var server string
	command := &cobra.Command{
		Use:   "kubeconfig",
		Short: "Print an administrator's kubeconfig",
		Long: `Issue a short-lived administrator's certificate, and print a kubeconfig that holds
it. The issue is recorded as an event. The current context leads to
kubernetes.endpoint, or else to a control plane that is serving, and each other
control plane has a context of its own.

To revoke all that have been issued: kubectl delete clusterrolebinding reckon:admins`,
		Example: "  (umask 077; reckon kubeconfig > prod.kubeconfig)",
		Args:    noArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			if address, err := url.Parse(server); server != "" && (err != nil || address.Scheme != "https" || address.Host == "") {
				return usageErrorf("--server %s is not the URL of an API server; write it as in https://api.example.com:6443", server)
			}
			s, state, err := a.openState(command.Context())
			defer s.close()
			if err != nil {
				return err
			}
			servers := apiServers(state)
			if server != "" && len(servers) > 0 {
				servers = []kubernetes.Server{{URL: server}}
			}
			text, _, err := s.kubeconfig(command.Context(), state, servers, ttl)
			if err == nil && a.output == outputJSON {
				text, err = yaml.YAMLToJSON(text)
				text = append(text, '\n')
			}
			if err == nil {
				_, err = a.stdout.Write(text)
			}
			return err
		},
	}
	addTTLFlag(command, &ttl)
	command.Flags().StringVar(&server, "server", "", "name this `URL` instead; its host must be among kubernetes.sans")
	return a.printsData(command)
}
