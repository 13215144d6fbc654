package config

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/reckon/reckon/config/textfile"
)

func parseNATS(given settingKeys[setting], optionalPath func(setting) string, check func(setting, error)) NATS {
	if given.NATSURL == (setting{}) {
		stray := cmp.Or(given.NATSUser, given.NATSPasswordFile, given.NATSCredsFile, given.NATSCAFile, given.NATSCertFile, given.NATSKeyFile)
		if stray != (setting{}) {
			check(stray, errors.New("this is about an outside NATS, and none is named; set nats-url too"))
		}
		return NATS{}
	}
	if given.NATSURL.Text == "" {
		return NATS{} // An empty flag overrides the settings file.
	}
	nats, err := parseNATSURL(given.NATSURL.Text)
	check(given.NATSURL, err)
	if strings.HasPrefix(given.NATSListen.Source, "--") {
		check(given.NATSListen, errors.New("with nats-url there is no embedded server to listen; leave out one of the two"))
	}
	nats.User = cmp.Or(given.NATSUser.Text, nats.User)
	if path := optionalPath(given.NATSPasswordFile); path != "" {
		content, err := readFile(path)
		if nats.Password = strings.TrimRight(string(textfile.Decode(content)), "\r\n"); err == nil && nats.Password == "" {
			err = fmt.Errorf("%s is empty; put the password in it", path)
		}
		check(given.NATSPasswordFile, err)
	}
	readable := func(s setting) string {
		path := optionalPath(s)
		if path != "" {
			_, err := readFile(path)
			check(s, err)
		}
		return path
	}
	nats.CredsFile, nats.CAFile = readable(given.NATSCredsFile), readable(given.NATSCAFile)
	nats.CertFile, nats.KeyFile = readable(given.NATSCertFile), readable(given.NATSKeyFile)
	if (nats.CertFile == "") != (nats.KeyFile == "") {
		check(cmp.Or(given.NATSCertFile, given.NATSKeyFile), errors.New("a certificate and its key go together; set both nats-cert-file and nats-key-file"))
	}
	return nats
}

// parseNATSURL moves any credentials out of the URLs, which messages and logs show. Its errors quote nothing.
func parseNATSURL(text string) (NATS, error) {
	var nats NATS
	var servers []string
	for part := range strings.SplitSeq(text, ",") {
		if part = strings.TrimSpace(part); !strings.Contains(part, "://") {
			part = "nats://" + part
		}
		server, err := url.Parse(part)
		if err != nil || server.Hostname() == "" || !slices.Contains([]string{"nats", "tls", "ws", "wss"}, server.Scheme) {
			return NATS{}, errors.New("this is not a list of NATS servers; write it as in tls://nats1.example.com:4222,tls://nats2.example.com:4222")
		}
		if password, ok := server.User.Password(); ok {
			nats.User, nats.Password = server.User.Username(), password
		} else if server.User != nil {
			nats.Password = server.User.Username()
		}
		server.User = nil
		servers = append(servers, server.String())
	}
	nats.URL = strings.Join(servers, ",")
	return nats, nil
}
