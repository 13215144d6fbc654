package config

import (
	"strings"
	"testing"
)

func TestNodeSSHIsLaidOverTheFiles(t *testing.T) {
	t.Setenv("HOME", "/home/ops")
	got := mustParse(t, head+someEtcd+`
ssh:
  user: ops
  port: 2222
  identityFile: ~/.ssh/id
  knownHostsFile: ../known_hosts
  hostKeys: accept-new
  proxyJump: ops@example.com@one:22, [2001:db8::1]
  configFile: /etc//ssh_config
  password: {env: PASSWORD}
  passphrase: {file: secrets/phrase}
  sudoPassword: {env: SUDO}
nodes:
  - {name: a, address: a, roles: etcd}
  - {name: b, address: b, roles: etcd, ssh: {user: root, hostKeys: strict, proxyJump: none, password: {file: b}}}
`)
	want := SSH{
		User: "ops", Port: 2222, IdentityFile: "/home/ops/.ssh/id", KnownHostsFile: "/known_hosts",
		HostKeys: HostKeysAcceptNew, ProxyJump: "ops@example.com@one:22,[2001:db8::1]", ConfigFile: "/etc/ssh_config",
		Password: Secret{Env: "PASSWORD"}, Passphrase: Secret{File: "/site/secrets/phrase"}, SudoPassword: Secret{Env: "SUDO"},
	}
	equal(t, got.Nodes[0].SSH, want)
	want.User, want.HostKeys, want.ProxyJump, want.Password = "root", HostKeysStrict, "none", Secret{File: "/site/b"}
	equal(t, got.Nodes[1].SSH, want)
}

func TestBadSSHSettingsAreRefused(t *testing.T) {
	refusals{
		"port 0":         {minimal + "ssh: {port: 0}", "ssh.port is 0; use a port from 1 to 65535"},
		"a node's port":  {withNodes("{name: a, address: a, roles: etcd, ssh: {port: 65536}}"), "nodes[0].ssh.port is 65536"},
		"host keys":      {minimal + "ssh: {hostKeys: no}", "use strict or accept-new"},
		"dash in user":   {minimal + "ssh: {user: -l}", "starts with a dash"},
		"break in user":  {minimal + `ssh: {user: "a\nb"}`, "holds a line break"},
		"space in user":  {minimal + `ssh: {user: "ops "}`, "starts or ends with a space"},
		"dash in a jump": {minimal + "ssh: {proxyJump: 'one,-v'}", "not a chain of jump hosts"},
		"break in path":  {minimal + `ssh: {identityFile: "id\n"}`, "holds a line break"},
		"another's home": {minimal + "ssh: {identityFile: ~ops/id}", "only a leading ~/ is"},
		"variable":       {minimal + "ssh: {identityFile: $HOME/id}", "is not expanded"},
	}.run(t)
}

func TestSecretsInTheFileAreRefusedWithoutBeingQuoted(t *testing.T) {
	for line, want := range map[string]string{
		"ssh: {password: hunter2}":                         "ssh.password must be {env: NAME} or {file: PATH}",
		"ssh: {passphrase: [hunter2]}":                     "must be {env: NAME}",
		"ssh: {sudoPassword: {hunter2}}":                   "must be {env: NAME}",
		"ssh: {password: {env: A, file: hunter2}}":         "must be {env: NAME}",
		"ssh: {password: !hunter2 }":                       "must be {env: NAME}",
		"ssh: {password: *hunter2}":                        "has no anchor",
		"ssh: {password: {env: hunter2!}}":                 "must be the name of an environment variable",
		"ssh: {pasword: hunter2}":                          `did you mean "password"?`,
		"ssh: {proxyJump: 'ops:hunter2@one'}":              "without options or passwords",
		"artifacts: {mirror: 'https://ops:hunter2@one'}":   "holds credentials",
		"artifacts: {mirror: 'https://ops:hunter2/x@one'}": "not a valid URL",
		"artifacts: {mirror: 'https://one?token=hunter2'}": "remove that part",
	} {
		if got := problemsOf(t, minimal+line).Error(); !strings.Contains(got, want) || strings.Contains(got, "hunter2") {
			t.Errorf("%s:\ngot %s\nwant %q, and no secret", line, got, want)
		}
	}
}
