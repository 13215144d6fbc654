package store

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/rs/zerolog"
)

// embedded is the NATS server in this process.
//
// After one failed write, a JetStream stream refuses all others, and may hold
// in memory what its files lack. So the server is replaced by a new one, which
// starts from the files, while its connections carry on.
type embedded struct {
	folder folder
	logins logins
	logger zerolog.Logger
	listen *net.TCPAddr // nil for no socket
	shown  *certificate // nil on loopback

	current atomic.Pointer[instance]
	conns   []*nats.Conn

	mu     sync.Mutex // held while the server is replaced or stopped
	closed context.Context
	close  context.CancelFunc
}

// instance is one run of the server.
type instance struct {
	server *server.Server
	// healthy ends, with the cause, when the server can no longer be trusted.
	healthy context.Context
	fail    context.CancelCauseFunc

	unscanned unscanned
}

// parseListen returns nil for an empty address.
func parseListen(address string) (*net.TCPAddr, error) {
	if address == "" {
		return nil, nil // No address is no error.
	}
	listen, err := net.ResolveTCPAddr("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("cannot listen on %q: %w; give --nats-listen a host and a port, such as 127.0.0.1:4222", address, err)
	}
	return listen, nil
}

func startEmbedded(ctx context.Context, f folder, users logins, listen *net.TCPAddr, shown *certificate, logger zerolog.Logger) (*embedded, error) {
	e := &embedded{folder: f, logins: users, listen: listen, shown: shown, logger: logger}
	if err := e.start(ctx); err != nil {
		return nil, err
	}
	if listen != nil {
		// A later instance keeps the port that this one was given.
		if bound, ok := e.current.Load().server.Addr().(*net.TCPAddr); ok {
			listen.Port = bound.Port
		}
	}
	e.closed, e.close = context.WithCancel(context.WithoutCancel(ctx))
	return e, nil
}

func (e *embedded) options() (*server.Options, error) {
	options := &server.Options{
		ServerName: "reckon",
		NoSigs:     true,
		DontListen: e.listen == nil,
		JetStream:  true,
		StoreDir:   string(e.folder),
		// By default it acknowledges first and syncs within two minutes.
		SyncAlways: true,
		// By default the limit is a share of the room at start, however much is made later.
		JetStreamMaxStore: 1 << 60,
	}
	if e.listen != nil {
		options.Port = e.listen.Port
		if options.Port == 0 {
			options.Port = server.RANDOM_PORT
		}
		if e.listen.IP != nil {
			options.Host = e.listen.IP.String()
		}
	}
	if e.shown != nil {
		options.TLSConfig, options.TLSTimeout = e.shown.serverTLS(), 10
	}
	return options, e.logins.configure(options)
}

func (e *embedded) start(ctx context.Context) error {
	// The server gets one try at completing a batch that was cut short.
	if staged := e.folder.stagedBytes(); staged > 0 {
		if err := e.folder.checkRoom(staged); err != nil {
			return err
		}
	}
	next := &instance{unscanned: unscanned{}}
	if err := e.folder.inspect(ctx, next.unscanned, e.logger); err != nil {
		return err
	}
	options, err := e.options()
	if err != nil {
		return err
	}
	if next.server, err = server.NewServer(options); err != nil {
		return err
	}
	next.healthy, next.fail = context.WithCancelCause(context.WithoutCancel(ctx))
	next.server.SetLogger(serverLog{logger: e.logger.With().Str("component", "nats").Logger(), fail: next.fail}, false, false)

	// Start returns when the streams are recovered and the port is open.
	next.server.Start()
	if !next.server.JetStreamEnabled() || (e.listen != nil && next.server.Addr() == nil) {
		next.stop()
		return e.explainStart(context.Cause(next.healthy))
	}
	e.current.Store(next)
	return nil
}

func (e *embedded) explainStart(err error) error {
	if errors.Is(err, syscall.EADDRINUSE) {
		return fmt.Errorf("cannot listen on %s: the port is in use; stop what uses it, or choose another with --nats-listen", e.listen)
	}
	if failure, ok := errors.AsType[*net.OpError](err); ok {
		return fmt.Errorf("cannot listen on %s: %w; choose another address with --nats-listen", e.listen, failure.Err)
	}
	return fmt.Errorf("start the NATS server in %s: %w", e.folder, err)
}

// url returns where a process on this machine reaches the server.
func (e *embedded) url() string {
	if e.listen == nil {
		return ""
	}
	host := "127.0.0.1"
	if e.listen.IP != nil && !e.listen.IP.IsUnspecified() {
		host = e.listen.IP.String()
	}
	return "nats://" + net.JoinHostPort(host, strconv.Itoa(e.listen.Port))
}

// InProcessConn implements [nats.InProcessConnProvider].
func (e *embedded) InProcessConn() (net.Conn, error) {
	return e.current.Load().server.InProcessConn()
}

// connect returns a connection that follows the server from one instance to the next.
func (e *embedded) connect(options ...nats.Option) (*nats.Conn, error) {
	conn, err := nats.Connect("", append(options,
		nats.InProcessServer(e),
		nats.MaxReconnects(-1),
		nats.CustomReconnectDelay(func(int) time.Duration { return 20 * time.Millisecond }),
		// A write held back for the next instance would land after its failure was reported.
		nats.ReconnectBufSize(-1),
	)...)
	if err == nil {
		e.conns = append(e.conns, conn)
	}
	return conn, err
}

// restartIfFailed returns a healthy server. It replaces one that has failed, if there is room.
func (e *embedded) restartIfFailed(ctx context.Context) (*instance, error) {
	e.mu.Lock()
	defer e.mu.Unlock()

	if e.closed.Err() != nil {
		return nil, nats.ErrConnectionClosed
	}
	if failed := e.current.Load(); failed.healthy.Err() != nil {
		if err := e.folder.checkRoom(e.folder.stagedBytes()); err != nil {
			return nil, err
		}
		e.logger.Warn().AnErr("cause", context.Cause(failed.healthy)).Msg("restarting the NATS server after a failure of its files")
		failed.stop()
		if err := e.start(ctx); err != nil {
			return nil, explainFull(string(e.folder), err)
		}
		for _, conn := range e.conns {
			if err := await(e.closed, func() (bool, error) { return conn.IsConnected() && conn.Flush() == nil, nil }); err != nil {
				return nil, nats.ErrConnectionClosed
			}
		}
	}
	return e.current.Load(), nil
}

// supervise repairs the server even if this process writes nothing, because attached ones may.
func (e *embedded) supervise() {
	pause := newBackOff(5 * time.Second)
	for {
		select {
		case <-e.closed.Done():
			return
		case <-e.current.Load().healthy.Done():
		}
		select {
		case <-e.closed.Done():
			return
		case <-time.After(pause.NextBackOff()):
		}
		if _, err := e.restartIfFailed(e.closed); err != nil {
			e.logger.Debug().Err(err).Msg("the NATS server cannot be restarted yet")
		}
	}
}

func (e *embedded) stop() {
	e.close()
	e.mu.Lock()
	defer e.mu.Unlock()
	e.current.Load().stop()
	e.folder.noteScanned(context.WithoutCancel(e.closed))
}

func (i *instance) stop() {
	i.fail(nats.ErrConnectionClosed)
	i.server.Shutdown()
	i.server.WaitForShutdown()
}

// serverLog is the embedded server's logger, and its only way to report that
// it could not start or could not write: it answers such a write with silence.
type serverLog struct {
	logger zerolog.Logger
	fail   func(error)
}

func (l serverLog) Tracef(format string, args ...any)  { l.logger.Trace().Msgf(format, args...) }
func (l serverLog) Debugf(format string, args ...any)  { l.logger.Trace().Msgf(format, args...) }
func (l serverLog) Noticef(format string, args ...any) { l.logger.Trace().Msgf(format, args...) }

func (l serverLog) Warnf(format string, args ...any) {
	// The passwords are long and random, and no file of the server's holds them.
	if !strings.HasPrefix(format, "Plaintext passwords") {
		l.logger.Warn().Msgf(format, args...)
	}
}

func (l serverLog) Errorf(format string, args ...any) {
	l.logger.Error().Msgf(format, args...)
	if err, ok := errors.AsType[*fs.PathError](errorAmong(args)); ok {
		l.fail(err)
	}
}

func (l serverLog) Fatalf(format string, args ...any) {
	err := errorAmong(args)
	if err == nil {
		err = fmt.Errorf(format, args...)
	}
	l.fail(err)
}

func errorAmong(args []any) error {
	for _, arg := range args {
		if err, ok := arg.(error); ok {
			return err
		}
	}
	return nil
}
