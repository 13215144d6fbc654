package main

import (
	"net/url"

	"github.com/spf13/cobra"
	"sigs.k8s.io/yaml"
)

func (a *app) kubeconfigCommand() *cobra.Command {
	var server string
	command := &cobra.Command{
		Use:   "kubeconfig",
		Short: "Print an administrator's kubeconfig",
		Long: `Issue a short-lived administrator's certificate, and print a kubeconfig that holds
it. The certificate is recorded as an event. The current context points to
kubernetes.endpoint, or else to a control plane that is serving, and each other
control plane has a context of its own.

To revoke all that have been issued: kubectl delete clusterrolebinding reckon:admins`,
		Example: "  (umask 077; reckon kubeconfig > prod.kubeconfig)",
		Args:    noArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			if address, err := url.Parse(server); server != "" && (err != nil || address.Scheme != "https" || address.Host == "") {
				return usageErrorf("--server %s is not the URL of an API server; write it as in https://api.example.com:6443", server)
			}
			text, err := a.client.Kubeconfig(command.Context(), server, a.ttl)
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
	command.Flags().StringVar(&server, "server", "", "use this `URL` instead; its host must be among kubernetes.sans")
	return with(command, a.ttlFlag, a.outputFlag)
}
