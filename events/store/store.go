package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/rs/zerolog"
)

// Options say where a store is and how to hold it.
type Options struct {
	// Dir is the state folder.
	Dir string
	// KeyFile holds the age identity that seals keys and blobs. It defaults to reckon.key in Dir.
	KeyFile string
	// Listen is the host and port for NATS clients. Port 0 picks a free one,
	// and with no address there is no socket. [Attach] ignores it.
	Listen string
	// TLSCertFile and TLSKeyFile are needed, and used, if Listen is not a loopback address.
	TLSCertFile, TLSKeyFile string
	// Outside, if set, is where the logs lie, and no server is embedded. [Attach] ignores it.
	Outside *Outside
	// Role defaults to [RoleVisitor]. [Attach] ignores it.
	Role   Role
	Logger zerolog.Logger
}

// requestTimeout is how long the server may take over an answer, a synced write included.
const requestTimeout = 30 * time.Second

// Store is a state folder, opened or attached to, or an outside NATS.
type Store struct {
	folder  folder
	keyFile string
	logins  logins
	logger  zerolog.Logger
	url     string
	js      map[account]jetstream.JetStream

	// ackTimeout is requestTimeout, except in tests that lose an acknowledgement.
	ackTimeout time.Duration

	// shared says that the logs lie in an outside NATS.
	shared bool
	// retryTime is outsideRetryTime, except in tests that stop the servers.
	retryTime time.Duration
	agreedKey atomic.Pointer[string]
	mu        sync.Mutex
	handles   map[string]jetstream.Stream

	// positions keeps the writes to a state folder's files of positions apart.
	positions sync.Mutex
	// droppedCheckpoints has the name of each cluster that [Log.DropCheckpoints] was called for.
	droppedCheckpoints sync.Map

	// An attached store has neither.
	hold   *hold
	server *embedded

	done  chan struct{}
	gone  func() // closes done
	close func() error
}

func newStore(options Options) (*Store, error) {
	if options.Dir == "" {
		return nil, errors.New("no state folder is named; give one with --state-dir")
	}
	s := &Store{
		folder: folder(options.Dir),
		logger: options.Logger,
		js:     map[account]jetstream.JetStream{},
		done:   make(chan struct{}),

		ackTimeout: requestTimeout,
		retryTime:  outsideRetryTime,
		handles:    map[string]jetstream.Stream{},
	}
	s.keyFile = cmp.Or(options.KeyFile, s.folder.path(ownKeyFile))
	s.gone = sync.OnceFunc(func() { close(s.done) })
	s.close = sync.OnceValue(s.release)
	return s, s.folder.checkFormat()
}

// Open takes the state folder, which it makes if need be, and starts the
// embedded server. It waits for a visitor to leave the folder, until ctx ends,
// and gives a [*HeldError] if a daemon or an actor has it.
//
// With [Options.Outside] it connects to that instead, and gives
// [ErrUnavailable] if no server answers.
//
// Damage to one cluster's log does not fail Open: [Store.Log] reports it.
func Open(ctx context.Context, options Options) (*Store, error) {
	s, err := newStore(options)
	if err != nil {
		return nil, err
	}
	if err := s.open(ctx, options); err != nil {
		return nil, errors.Join(explainFull(options.Dir, err), s.Close())
	}
	return s, nil
}

func (s *Store) open(ctx context.Context, options Options) error {
	if options.Outside != nil {
		s.shared, s.url = true, options.Outside.URL
		return s.openOutside(ctx, options)
	}
	listen, err := parseListen(options.Listen)
	if err != nil {
		return err
	}
	var shown *certificate
	if listen != nil && !listen.IP.IsLoopback() {
		if shown, err = loadCertificate(options.TLSCertFile, options.TLSKeyFile, s.logger); err != nil {
			return err
		}
	}
	if err := s.folder.make(); err != nil {
		return err
	}
	if s.hold, err = s.folder.take(ctx, cmp.Or(options.Role, RoleVisitor)); err != nil {
		return err
	}
	// The visitor that was waited for may have been a newer reckon.
	if err := s.folder.checkFormat(); err != nil {
		return err
	}
	if err := s.folder.prepare(); err != nil {
		return err
	}
	if s.logins, err = s.folder.logins(true); err != nil {
		return err
	}
	if s.server, err = startEmbedded(ctx, s.folder, s.logins, listen, shown, s.logger); err != nil {
		return err
	}
	if err := s.connect(s.server.connect); err != nil {
		return err
	}
	s.url = s.server.url()
	go s.server.supervise()
	announced := holder{URL: s.url}
	if shown != nil {
		announced.Pin, s.url = shown.pin(), certifiedURL(s.url, shown.first.Leaf)
	}
	return s.hold.announce(announced)
}

// Attach connects, as the operator, to the daemon or actor that holds the
// state folder. It gives [ErrNoDaemon] if there is none, or it is not listening
// yet. It creates nothing, and does not reconnect: see [Store.Done].
func Attach(ctx context.Context, options Options) (*Store, error) {
	s, err := newStore(options)
	if err != nil {
		return nil, err
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	found, err := s.folder.holder()
	if err != nil {
		return nil, err
	}
	noDaemon := fmt.Errorf("%w on %s", ErrNoDaemon, options.Dir)
	if found.Outside {
		return nil, fmt.Errorf("the daemon on %s (pid %d) keeps its logs in an outside NATS; give this command the same --nats-url", options.Dir, found.PID)
	}
	if !found.stays() || found.URL == "" {
		return nil, noDaemon
	}
	s.url = found.URL
	if s.logins, err = s.folder.logins(false); err != nil {
		return nil, err
	}
	err = s.connect(func(options ...nats.Option) (*nats.Conn, error) {
		if found.Pin != "" {
			options = append(options, nats.Secure(pinnedTLS(found.Pin)))
		}
		return nats.Connect(s.url, append(options, nats.NoReconnect())...)
	})
	if err == nil {
		if state, err := s.Conn().TLSConnectionState(); err == nil {
			s.url = certifiedURL(s.url, state.PeerCertificates[0])
		}
		return s, nil
	}
	if now, _ := s.folder.holder(); now != found || errors.Is(err, nats.ErrNoServers) {
		err = noDaemon // It is stopping, or between two instances of its server.
	} else {
		err = fmt.Errorf("reckon (pid %d) holds %s, but %w at %s: %w", found.PID, options.Dir, ErrNoAnswer, s.url, err)
	}
	return nil, errors.Join(err, s.Close())
}

func (s *Store) connect(dial func(...nats.Option) (*nats.Conn, error)) error {
	for _, name := range []account{accountEvents, accountVault} {
		conn, err := dial(
			nats.Name("reckon"),
			nats.UserInfo(s.logins[name].User, s.logins[name].Password),
			nats.Timeout(10*time.Second),
			nats.ClosedHandler(func(*nats.Conn) { s.gone() }),
			nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) {
				s.logger.Warn().Err(err).Msg("NATS connection")
			}),
		)
		if err != nil {
			return err
		}
		js, err := jetstream.New(conn, jetstream.WithDefaultTimeout(requestTimeout))
		if err != nil {
			conn.Close()
			return err
		}
		s.js[name] = js
	}
	return nil
}

// Close disconnects, and if the store was opened stops the server and lets go
// of the folder. It may be called more than once.
func (s *Store) Close() error { return s.close() }

func (s *Store) release() error {
	for _, js := range s.js {
		// A reply that was published just now should still reach whoever asked.
		_ = js.Conn().FlushTimeout(time.Second)
		js.Conn().Close()
	}
	s.gone()
	if s.server != nil {
		s.server.stop()
	}
	if s.hold != nil {
		return s.hold.release()
	}
	return nil
}

// Done is closed when the store is closed or its connection is gone for good.
func (s *Store) Done() <-chan struct{} { return s.done }

// Conn returns the operator's connection. The reader can neither see nor reach
// its subjects, other than the events.
func (s *Store) Conn() *nats.Conn { return s.js[accountEvents].Conn() }

// URL returns where NATS clients connect, or "" if there is no socket.
func (s *Store) URL() string { return s.url }

// Shared reports whether the logs lie in an outside NATS.
func (s *Store) Shared() bool { return s.shared }

// Place tells a person where the logs lie.
func (s *Store) Place() string {
	if s.shared {
		return "NATS at " + s.url
	}
	return string(s.folder)
}

// Reader returns credentials that can read events and do nothing else. An outside NATS has none of reckon's making.
func (s *Store) Reader() Credentials { return s.logins[accountReaders] }

// restartIfFailed makes sure that the server's answers can be trusted. Only the process
// that embeds it can tell.
func (s *Store) restartIfFailed(ctx context.Context) error {
	if s.server == nil {
		return nil
	}
	_, err := s.server.restartIfFailed(ctx)
	return err
}
