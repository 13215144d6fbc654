package main

import (
	"github.com/spf13/cobra"

	"github.com/reckon/reckon/reconciler/client"
)

func (a *app) proxyCommand() *cobra.Command {
	var options client.ProxyOptions
	command := &cobra.Command{
		Use:   "proxy",
		Short: "Forward the API and etcd over SSH to this machine's loopback",
		Long: `Listen on 127.0.0.1, and forward each connection over SSH to a control plane or an
etcd member that answers. It prints the variables for kubectl and etcdctl, to
use in another shell, and runs until it is interrupted.`,
		Args: noArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			options.TTL = a.ttl
			return a.client.Proxy(command.Context(), options, func(variables map[string]string) error {
				err := a.printVariables(variables)
				if err == nil {
					a.notef("Set these in another shell. Ctrl-C ends the proxy.")
				}
				return err
			})
		},
	}
	command.Flags().Uint16Var(&options.APIPort, "api-port", 0, "listen on this `port` for the API (default: any that is free)")
	command.Flags().Uint16Var(&options.EtcdPort, "etcd-port", 0, "listen on this `port` for etcd (default: any that is free)")
	return with(command, a.ttlFlag, a.outputFlag)
}
