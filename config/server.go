package config

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"regexp"
	"strconv"
	"strings"
)

// server is a URL, or as much of one as was written.
type server struct {
	scheme string // http, https or empty
	host   string // an IPv6 address has no brackets
	port   string // may be empty
	path   string // without a final slash
}

var urlPathPattern = regexp.MustCompile(`^(/([\w.~+-]|%[[:xdigit:]]{2})+)*$`)

// parseServer reads [scheme://]host[:port][/path]. Its errors quote no text that may hold a password or a token.
func parseServer(text, example string) (server, error) {
	switch {
	case strings.Contains(text, "@"):
		return server{}, errors.New("the address holds credentials, which would be stored in the log; remove them")
	case strings.ContainsAny(text, "?#"):
		return server{}, errors.New(`the address cannot have a part after "?" or "#"; remove that part`)
	case strings.Contains(text, ","):
		return server{}, fmt.Errorf("%q is more than one address; give one, as in %s", text, example)
	}
	var s server
	rest := strings.TrimRight(text, "/")
	if scheme, after, ok := strings.Cut(rest, "://"); ok {
		if s.scheme, rest = strings.ToLower(scheme), after; s.scheme != "http" && s.scheme != "https" {
			return server{}, fmt.Errorf("%q is not an https:// address; write it as in %s", text, example)
		}
	}
	if slash := strings.IndexByte(rest, '/'); slash >= 0 {
		rest, s.path = rest[:slash], rest[slash:]
	}
	if host, port, err := net.SplitHostPort(rest); err == nil {
		number, err := strconv.ParseUint(port, 10, 16)
		if err != nil || number == 0 {
			return server{}, fmt.Errorf("%q has no port from 1 to 65535 after its colon; write it as in %s", text, example)
		}
		rest, s.port = host, strconv.FormatUint(number, 10)
	}
	var err error
	if s.host, err = parseHost(rest); err != nil || !urlPathPattern.MatchString(s.path) {
		return server{}, fmt.Errorf("%q is not the address of a server; write it as in %s", text, example)
	}
	return s, nil
}

// hostPort returns the host with its port, or else with the fallback if that is not empty.
func (s server) hostPort(fallback string) string {
	return strings.TrimSuffix(net.JoinHostPort(s.host, cmp.Or(s.port, fallback)), ":")
}

// url is hostPort with a scheme, https unless written otherwise, and the path.
func (s server) url(fallbackPort string) string {
	return cmp.Or(s.scheme, "https") + "://" + s.hostPort(fallbackPort) + s.path
}
