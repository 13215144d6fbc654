package config

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strings"
)

// over returns s with base's values wherever it has none.
func (s SSH) over(base SSH) SSH {
	return SSH{
		User:           cmp.Or(s.User, base.User),
		Port:           cmp.Or(s.Port, base.Port),
		IdentityFile:   cmp.Or(s.IdentityFile, base.IdentityFile),
		KnownHostsFile: cmp.Or(s.KnownHostsFile, base.KnownHostsFile),
		HostKeys:       cmp.Or(s.HostKeys, base.HostKeys),
		ProxyJump:      cmp.Or(s.ProxyJump, base.ProxyJump),
		ConfigFile:     cmp.Or(s.ConfigFile, base.ConfigFile),
		Password:       cmp.Or(s.Password, base.Password),
		Passphrase:     cmp.Or(s.Passphrase, base.Passphrase),
		SudoPassword:   cmp.Or(s.SudoPassword, base.SudoPassword),
	}
}

// ssh checks the file's ssh section, or a node's.
func (c checker) ssh(path string, ssh SSH) SSH {
	if port := child(path, "port"); c.written(port) && (ssh.Port < 1 || ssh.Port > 65535) {
		c.errorf(port, "%s is %d; use a port from 1 to 65535", port, ssh.Port)
	}
	if hostKeys := child(path, "hostKeys"); c.written(hostKeys) {
		c.check(hostKeys, oneOf(ssh.HostKeys, HostKeysStrict, HostKeysAcceptNew))
	}
	c.check(child(path, "user"), checkSSHWord(ssh.User))
	ssh.ProxyJump = parsed(c, child(path, "proxyJump"), ssh.ProxyJump, parseProxyJump)

	ssh.IdentityFile = c.localPath(child(path, "identityFile"), ssh.IdentityFile)
	ssh.KnownHostsFile = c.localPath(child(path, "knownHostsFile"), ssh.KnownHostsFile)
	ssh.ConfigFile = c.localPath(child(path, "configFile"), ssh.ConfigFile)
	ssh.Password = c.secret(child(path, "password"), ssh.Password)
	ssh.Passphrase = c.secret(child(path, "passphrase"), ssh.Passphrase)
	ssh.SudoPassword = c.secret(child(path, "sudoPassword"), ssh.SudoPassword)
	return ssh
}

// checkSSHWord refuses what a program could take for an option or a second line.
func checkSSHWord(word string) error {
	switch {
	case !printable(word):
		return errUnprintable
	case strings.HasPrefix(word, "-"):
		return fmt.Errorf("%q starts with a dash, like an option; give the name alone", word)
	case word != strings.TrimSpace(word):
		return fmt.Errorf("%q starts or ends with a space; remove it", word)
	}
	return nil
}

// jumpPattern is [user@]host[:port], with no room for a password.
var jumpPattern = regexp.MustCompile(`^(ssh://)?(\w[^\s:/]*@)?(\w[\w.-]*|\[[\w:.%]+\])(:\d{1,5})?$`)

// parseProxyJump returns the chain of jump hosts without spaces.
func parseProxyJump(text string) (string, error) {
	if text == "" {
		return "", nil
	}
	hops := strings.Split(text, ",")
	for i := range hops {
		hops[i] = strings.Trim(hops[i], " ")
		if !printable(hops[i]) || !jumpPattern.MatchString(hops[i]) {
			return "", errors.New("this is not a chain of jump hosts; write [user@]host[:port], with commas between several and without options or passwords")
		}
	}
	return strings.Join(hops, ","), nil
}

var variablePattern = regexp.MustCompile(`^[A-Za-z_]\w*$`)

func (c checker) secret(path string, secret Secret) Secret {
	if secret.Env != "" && !variablePattern.MatchString(secret.Env) {
		c.errorf(path, `%s.env must be the name of an environment variable, without a "$", as in {env: SSH_PASSWORD}`, path)
	}
	secret.File = c.localPath(child(path, "file"), secret.File)
	return secret
}

// localPath resolves the name of a file on this machine, which need not exist yet.
func (c checker) localPath(path, name string) string {
	absolute, err := absolutePath(c.dir, name)
	c.check(path, err)
	return absolute
}
