package lab

import (
	"crypto/ed25519"
	"crypto/rand"
	"encoding/pem"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"strings"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"
)

// install empties the host's disk and puts on it what sets the host apart from
// the image.
func (h *Host) install() error {
	if err := os.RemoveAll(h.path()); err != nil {
		return err
	}
	// Modes are set outright, because the host's users must not feel our umask.
	for _, dir := range []string{h.path("disk"), h.path("disk/etc"), h.path("disk/etc/ssh")} {
		if err := errors.Join(os.MkdirAll(dir, 0o755), os.Chmod(dir, 0o755)); err != nil {
			return err
		}
	}
	labKey, err := os.ReadFile(h.lab.KeyFile() + ".pub")
	if err != nil {
		return err
	}
	var machineID [16]byte
	rand.Read(machineID[:])
	for name, content := range map[string]string{
		"hostname":            h.Name() + "\n",
		"hosts":               "127.0.0.1 localhost\n::1 localhost\n127.0.1.1 " + h.Name() + "\n",
		"machine-id":          fmt.Sprintf("%x\n", machineID),
		"ssh/authorized_keys": string(labKey),
	} {
		path := h.path("disk/etc", name)
		if err := errors.Join(os.WriteFile(path, []byte(content), 0o644), os.Chmod(path, 0o644)); err != nil {
			return err
		}
	}
	if h.lab.layout.LowCPU {
		if err := h.saveCPU(); err != nil {
			return err
		}
	}
	return writeKeyPair(h.hostKeyFile())
}

func (h *Host) hostKeyFile() string { return h.path("disk/etc/ssh/ssh_host_ed25519_key") }

func (h *Host) hostKey() (ssh.PublicKey, error) {
	line, err := os.ReadFile(h.hostKeyFile() + ".pub")
	if err != nil {
		return nil, err
	}
	key, _, _, _, err := ssh.ParseAuthorizedKey(line)
	if err != nil {
		return nil, fmt.Errorf("host key of %s: %w", h.Name(), err)
	}
	return key, nil
}

// Fingerprint returns that of the host's present SSH key, as "SHA256:…".
func (h *Host) Fingerprint() (string, error) {
	key, err := h.hostKey()
	if err != nil {
		return "", err
	}
	return ssh.FingerprintSHA256(key), nil
}

// writeKnownHosts gives each address a line of its own, as ssh does.
func (l *Lab) writeKnownHosts() error {
	var lines strings.Builder
	for _, h := range l.Hosts() {
		key, err := h.hostKey()
		if err != nil {
			return err
		}
		for _, s := range l.segments() {
			for _, subnet := range s.subnets {
				fmt.Fprintln(&lines, knownhosts.Line([]string{subnet.host(h.number).Addr().String()}, key))
			}
		}
	}
	return os.WriteFile(l.KnownHostsFile(), []byte(lines.String()), 0o600)
}

// addKnownHost takes the path of the host's public key.
func (l *Lab) addKnownHost(address netip.Addr, keyFile string) error {
	key, err := os.ReadFile(keyFile)
	if err != nil {
		return err
	}
	file, err := os.OpenFile(l.KnownHostsFile(), os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(file, "%s %s", address, key)
	return errors.Join(err, file.Close())
}

// writeKeyPair writes a new Ed25519 key to path and path.pub.
func writeKeyPair(path string) error {
	public, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		return err
	}
	block, err := ssh.MarshalPrivateKey(private, "")
	if err != nil {
		return err
	}
	authorized, err := ssh.NewPublicKey(public)
	if err != nil {
		return err
	}
	return errors.Join(
		os.WriteFile(path, pem.EncodeToMemory(block), 0o600),
		os.WriteFile(path+".pub", ssh.MarshalAuthorizedKey(authorized), 0o644),
	)
}
