package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/reckon/reckon/e2e/lab"
)

const (
	etcdVersion       = "3.6.17"
	olderEtcdVersion  = "3.5.36"
	kubernetesVersion = "1.34.3"
)

// cluster is what a cluster file says. All else is left at its default, backups too.
type cluster struct {
	name, mirror, etcd string
	// etcdArgs and backup are the insides of YAML flow mappings.
	etcdArgs, backup string
	// more is further lines for the top level.
	more string
	// members are control planes too if there are workers.
	members, workers []*lab.Host
	registry         lab.Registry
	// secondNetwork has the hosts talk to each other there.
	secondNetwork bool
}

func (s *site) text(c cluster) []byte {
	text := fmt.Appendf(nil, "apiVersion: reckon/v1\nname: %s\nssh: {user: ops, identityFile: %q, knownHostsFile: %q}\nartifacts: {mirror: %q}\netcd: {version: %s, args: {%s}, backup: {%s}}\n",
		c.name, s.lab.KeyFile(), s.lab.KnownHostsFile(), c.mirror, c.etcd, c.etcdArgs, c.backup)
	roles := "etcd"
	if len(c.workers) > 0 {
		roles = "etcd, control-plane"
		text = fmt.Appendf(text, "kubernetes: {version: %s, kubeProxy: {conntrack: {maxPerCore: 0}}}\n"+
			"containerd: {registries: {registry.k8s.io: {mirrors: ['http://%s']}, docker.io: {mirrors: ['http://%[2]s']}}}\n", kubernetesVersion, c.registry.Plain)
	}
	text = append(text, c.more+"nodes:\n"...)
	add := func(hosts []*lab.Host, roles string) {
		for _, h := range hosts {
			internal := ""
			if c.secondNetwork {
				internal = ", internalAddress: " + h.SecondAddress().String()
			}
			text = fmt.Appendf(text, "  - {name: %s, address: %s%s, roles: [%s]}\n", h.Name(), h.Address(), internal, roles)
		}
	}
	add(c.members, roles)
	add(c.workers, "worker")
	return text
}

func (s *site) filesDir() string { return filepath.Join(s.dir, "clusters") }

// apply writes the file, and returns how long "reckon apply" takes with no daemon running.
func (s *site) apply(ctx context.Context, c cluster) (time.Duration, error) {
	path := filepath.Join(s.filesDir(), c.name+".yaml")
	if err := os.MkdirAll(s.filesDir(), 0o700); err != nil {
		return 0, err
	}
	if err := os.WriteFile(path, s.text(c), 0o600); err != nil {
		return 0, err
	}
	if err := s.shareDownloads(); err != nil {
		return 0, err
	}
	return s.timed(s.command(ctx, s.binary, "apply", "-f", path, "--timeout", "5m"))
}

// ask runs a command of reckon's, and decodes what it prints.
func (s *site) ask(ctx context.Context, answer any, args ...string) error {
	command := s.command(ctx, s.binary, append(args, "-o", "json")...)
	command.Stderr = os.Stderr
	output, err := command.Output()
	if err != nil {
		return fmt.Errorf("%s: %w", command, err)
	}
	return json.Unmarshal(output, answer)
}
