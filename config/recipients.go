package config

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"filippo.io/age"
	"filippo.io/age/agessh"
	"golang.org/x/crypto/ssh"
)

// recipients returns nil only if the key is not written, since an empty list replaces the default too.
func (c checker) recipients(listPath string, written []string) []string {
	if written == nil {
		return nil
	}
	keys := []string{}
	for i, text := range written {
		keys = append(keys, parsed(c, element(listPath, i), text, parseRecipients)...)
	}
	slices.Sort(keys)
	return slices.Compact(keys)
}

// parseRecipients takes a key, or the lines of a file of them. Its errors quote nothing, in case that is a private key.
func parseRecipients(text string) (keys []string, _ error) {
	if strings.Contains(text, "PRIVATE KEY") || strings.Contains(text, "AGE-SECRET-KEY-") {
		return nil, errors.New("this is a private key, which must not be in the file; write its public key, which ssh-keygen -y -f FILE or age-keygen -y FILE prints")
	}
	for line := range strings.Lines(text) {
		if line = strings.TrimSpace(line); line == "" || strings.HasPrefix(line, "#") {
			continue
		}
		key, err := parseRecipient(line)
		if err != nil {
			return nil, err
		}
		keys = append(keys, key)
	}
	if len(keys) == 0 {
		return nil, errNoRecipient
	}
	return keys, nil
}

var (
	errNoRecipient = errors.New(`this is not a whole public key; paste the line from a .pub file, as in "ssh-ed25519 AAAA…", or an age key, as in "age1…"`)
	// recipientPattern is how the body of each kind of public key starts.
	recipientPattern = regexp.MustCompile(`(^|[\s,])(AAAA|age1)\S{50}`)
	// A hardware or post-quantum key has a name between "age1" and another "1".
	agePluginPattern = regexp.MustCompile(`^age1[a-z-]+1`)
)

// parseRecipient returns a key without its options and its comment.
func parseRecipient(line string) (string, error) {
	if len(recipientPattern.FindAllString(line, 2)) > 1 {
		return "", errors.New(`this holds several keys; give each a line of its own that starts with "- "`)
	}
	if recipient, err := age.ParseX25519Recipient(strings.Fields(line)[0]); err == nil {
		return recipient.String(), nil
	}
	if agePluginPattern.MatchString(line) {
		return "", errors.New("this kind of age key needs a plugin, or cannot share a file with others; use one that age-keygen makes without options")
	}
	public, _, _, _, err := ssh.ParseAuthorizedKey([]byte(line))
	if err != nil {
		return "", errNoRecipient
	}
	key := strings.TrimSpace(string(ssh.MarshalAuthorizedKey(public)))
	if _, err := agessh.ParseRecipient(key); err != nil {
		return "", fmt.Errorf("nothing can be encrypted to this %s key; use an Ed25519 key, an RSA key of 2048 bits or more, or an age key", public.Type())
	}
	return key, nil
}
