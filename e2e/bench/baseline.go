package main

import (
	"context"
	"embed"
	"os"
	"path/filepath"
	"strings"
	"time"
)

//go:embed baseline
var baselines embed.FS

// script returns how long one of the baselines takes to set the cluster up. common.sh says what it is given.
func (s *site) script(ctx context.Context, name string, c cluster) (time.Duration, error) {
	kit := filepath.Join(s.dir, "baseline")
	if err := os.RemoveAll(kit); err != nil {
		return 0, err
	}
	if err := os.CopyFS(s.dir, baselines); err != nil {
		return 0, err
	}
	ctx, cancel := context.WithTimeout(ctx, 5*time.Minute)
	defer cancel()
	command := s.command(ctx, "sh", filepath.Join(kit, name))
	command.Env = append(command.Env,
		"kit="+kit, "programs="+s.programsDir(), "key="+s.lab.KeyFile(), "known_hosts="+s.lab.KnownHostsFile(),
		"members="+strings.Join(addressesOf(c.members), " "), "workers="+strings.Join(addressesOf(c.workers), " "),
		"registry="+c.registry.Plain.String(), "version="+kubernetesVersion)
	return s.timed(command)
}
