package store

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// Outside says how to reach a NATS that others run, and that several processes share.
type Outside struct {
	// URL names its servers, with commas between.
	URL string
	// A Password without a User is a token.
	User, Password string
	// CredsFile holds a user's JWT and seed, or a seed alone.
	CredsFile string
	// CAFile is what servers are checked against. CertFile and KeyFile are the client's own.
	CAFile, CertFile, KeyFile string
}

const (
	// A server that fails loses the requests that it holds, and says nothing. So one is made again after this long.
	tryTimeout = 3 * time.Second
	// outsideRetryTime covers two elections of JetStream's, which take up to 9 s each.
	outsideRetryTime = 20 * time.Second
	// The daemon's replies keep clear of _INBOX, which a reader of events must be let into.
	inboxPrefix = "_RECKON"
)

// openOutside connects. It creates nothing in NATS, and only a daemon takes the state folder.
func (s *Store) openOutside(ctx context.Context, options Options) (err error) {
	if options.Role == RoleDaemon {
		if err := s.folder.make(); err != nil {
			return err
		}
		if s.hold, err = s.folder.take(ctx, RoleDaemon); err != nil {
			return err
		}
		if err := s.hold.announce(holder{Outside: true}); err != nil {
			return err
		}
	}
	conn, err := s.dialOutside(*options.Outside)
	if err != nil {
		return err
	}
	js, err := jetstream.New(conn)
	if err != nil {
		conn.Close()
		return err
	}
	s.js[accountEvents], s.js[accountVault] = js, js
	return checkServer(conn)
}

func (s *Store) dialOutside(outside Outside) (*nats.Conn, error) {
	options, err := outside.options()
	if err != nil {
		return nil, err
	}
	conn, err := nats.Connect(outside.URL, append(options,
		nats.Name("reckon"),
		nats.CustomInboxPrefix(inboxPrefix),
		nats.Timeout(tryTimeout),
		nats.PingInterval(time.Second), nats.MaxPingsOutstanding(3),
		nats.MaxReconnects(-1), nats.ReconnectWait(250*time.Millisecond), nats.ReconnectJitter(100*time.Millisecond, 100*time.Millisecond),
		nats.IgnoreAuthErrorAbort(),
		// A write held back for the next connection would land long after its lease had ended.
		nats.ReconnectBufSize(-1),
		nats.ClosedHandler(func(*nats.Conn) { s.gone() }),
		nats.DisconnectErrHandler(func(_ *nats.Conn, err error) {
			if err != nil {
				s.logger.Warn().Err(err).Msg("the connection to NATS is lost")
			}
		}),
		nats.ReconnectHandler(func(conn *nats.Conn) {
			s.logger.Info().Str("server", conn.ConnectedUrlRedacted()).Msg("connected to NATS again")
		}),
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) {
			s.logger.Warn().Err(err).Msg("NATS connection")
		}),
	)...)
	return conn, explainDial(outside.URL, err)
}

func (o Outside) options() ([]nats.Option, error) {
	var options []nats.Option
	switch {
	case o.User != "":
		options = append(options, nats.UserInfo(o.User, o.Password))
	case o.Password != "":
		options = append(options, nats.Token(o.Password))
	}
	if o.CAFile != "" {
		options = append(options, nats.RootCAs(o.CAFile))
	}
	if o.CertFile != "" {
		options = append(options, nats.ClientCert(o.CertFile, o.KeyFile))
	}
	if o.CredsFile == "" {
		return options, nil
	}
	// A file that cannot be read fails below, as a seed.
	if content, _ := os.ReadFile(o.CredsFile); strings.Contains(string(content), "USER JWT") {
		return append(options, nats.UserCredentials(o.CredsFile)), nil
	}
	seed, err := nats.NkeyOptionFromSeed(o.CredsFile)
	if err != nil {
		return nil, fmt.Errorf("%s holds neither NATS credentials nor a user's seed (%w); check --nats-creds-file", o.CredsFile, err)
	}
	return append(options, seed), nil
}

func explainDial(url string, err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, nats.ErrAuthorization), errors.Is(err, nats.ErrAuthExpired), errors.Is(err, nats.ErrAuthRevoked):
		return fmt.Errorf("NATS at %s refuses the login (%w); check --nats-creds-file, or --nats-user and --nats-password-file", url, err)
	case strings.Contains(err.Error(), "tls:"), errors.Is(err, nats.ErrSecureConnWanted), errors.Is(err, nats.ErrTLS):
		return fmt.Errorf("TLS with NATS at %s fails (%w); check --nats-ca-file, and --nats-cert-file if the server asks for one", url, err)
	case errors.Is(err, nats.ErrNoServers), errors.As(err, new(*net.OpError)):
		return fmt.Errorf("%w at %s (%w); check --nats-url, and that its servers are running", ErrUnavailable, url, err)
	}
	return fmt.Errorf("cannot connect to NATS at %s: %w", url, err)
}

func checkServer(conn *nats.Conn) error {
	var major, minor int
	version := conn.ConnectedServerVersion()
	// An older one would take the events of a batch one by one, or lose a durable subscriber's place.
	if _, err := fmt.Sscanf(version, "%d.%d", &major, &minor); err == nil && major == 2 && minor < 14 {
		return fmt.Errorf("NATS at %s is version %s; upgrade it to 2.14 or later", conn.ConnectedUrlRedacted(), version)
	}
	if most := conn.MaxPayload(); most < 1<<20 {
		return fmt.Errorf("NATS at %s takes messages of %d bytes at most; set its max_payload to 1MB or more", conn.ConnectedUrlRedacted(), most)
	}
	return nil
}
