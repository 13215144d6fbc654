package lab

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"net/netip"
	"os"
	"strings"

	"al.essio.dev/pkg/shellescape"
	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"
)

// Run runs a script under "sh -e" as root on the machine, over SSH, and returns
// its standard output without the final newlines. An error includes the standard error.
func (m *Machine) Run(ctx context.Context, script string) (string, error) {
	return m.Feed(ctx, script, nil)
}

// Feed is [Machine.Run] with a standard input.
func (m *Machine) Feed(ctx context.Context, script string, input io.Reader) (string, error) {
	var stdout, stderr bytes.Buffer
	err := m.withSession(ctx, func(session *ssh.Session) error {
		session.Stdin, session.Stdout, session.Stderr = input, &stdout, &stderr
		return session.Run("exec sh -ec " + shellescape.Quote(script))
	})
	output := strings.TrimRight(stdout.String(), "\n")
	if err != nil {
		return output, fmt.Errorf("%s: %q: %w", m.Name(), script, withOutput(cmp.Or(ctx.Err(), err), stderr.Bytes()))
	}
	return output, nil
}

// withSession logs in anew each time, so that a reboot leaves nothing stale.
func (m *Machine) withSession(ctx context.Context, use func(*ssh.Session) error) error {
	config, err := m.lab.rootLogin()
	if err != nil {
		return err
	}
	address := netip.AddrPortFrom(m.Address(), 22)
	conn, err := m.lab.netns().dial(ctx, "tcp", address)
	if err != nil {
		return err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()

	transport, channels, requests, err := ssh.NewClientConn(conn, address.String(), config)
	if err != nil {
		return err
	}
	session, err := ssh.NewClient(transport, channels, requests).NewSession()
	if err != nil {
		return err
	}
	return use(session)
}

func (l *Lab) rootLogin() (*ssh.ClientConfig, error) {
	key, err := os.ReadFile(l.KeyFile())
	if err != nil {
		return nil, err
	}
	signer, err := ssh.ParsePrivateKey(key)
	if err != nil {
		return nil, err
	}
	known, err := knownhosts.New(l.KnownHostsFile())
	if err != nil {
		return nil, err
	}
	return &ssh.ClientConfig{User: "root", Auth: []ssh.AuthMethod{ssh.PublicKeys(signer)}, HostKeyCallback: known}, nil
}
