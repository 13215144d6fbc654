package backup

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"net/http"
	"sync"
	"time"
)

var errSilent = errors.New("the server is silent")

// timeoutTransport is an HTTP transport that bounds silence, and lets a slow transfer take as long as it needs.
type timeoutTransport struct {
	transport http.RoundTripper
	// answer is how long a small request may go unanswered.
	answer time.Duration
	// stall is how long a transfer may go without a byte. The kernel's buffers hide an upload's last megabytes.
	stall time.Duration
	// assembly is how long a server may take to join an upload's parts, which some do by copying.
	assembly time.Duration
}

func newTimeoutTransport(ca []byte) *timeoutTransport {
	transport := &http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		IdleConnTimeout:     30 * time.Second,
		MaxIdleConnsPerHost: maxReads,
		DisableCompression:  true,
	}
	if len(ca) > 0 {
		roots, err := x509.SystemCertPool()
		if err != nil {
			roots = x509.NewCertPool()
		}
		roots.AppendCertsFromPEM(ca)
		transport.TLSClientConfig = &tls.Config{RootCAs: roots}
	}
	return &timeoutTransport{transport: transport, answer: 10 * time.Second, stall: time.Minute, assembly: 10 * time.Minute}
}

type silenceCancelKey struct{}

// withSilenceCancel returns a context that [timeoutTransport] ends with errSilent. Were only
// the request to fail, minio would wait as long again on each retry.
func withSilenceCancel(ctx context.Context) (context.Context, func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	return context.WithValue(ctx, silenceCancelKey{}, cancel), func() { cancel(nil) }
}

func (t *timeoutTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	giveUp, ok := request.Context().Value(silenceCancelKey{}).(context.CancelCauseFunc)
	if !ok {
		return t.transport.RoundTrip(request) // a clean-up, which has a deadline
	}
	expire := func() { giveUp(errSilent) }
	first, later := t.answer, t.stall
	if request.Method == http.MethodPost && request.URL.Query().Has("uploadId") {
		first, later = t.assembly, t.assembly
	}
	answered := make(chan struct{})
	// A server may answer before it has read the body, whose reads then wind the timer up again.
	watchdog := time.AfterFunc(first, func() {
		select {
		case <-answered:
		default:
			expire()
		}
	})
	defer watchdog.Stop()
	defer close(answered)
	sent := &sending{ReadCloser: request.Body, progress: func() {}}
	if request.ContentLength > maxManifestSize {
		sent.progress = func() { watchdog.Reset(later) }
	}
	if request.ContentLength > 0 {
		request = request.Clone(request.Context())
		request.Body = sent
	}
	response, err := t.transport.RoundTrip(request)
	if err != nil {
		sent.stop()
		return nil, err
	}
	response.Body = receiving{response.Body, later, expire, sent}
	return response, nil
}

// sending is a request's body that tells of its progress.
type sending struct {
	io.ReadCloser
	progress func()
	mu       sync.Mutex
	stopped  bool
}

func (s *sending) Read(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stopped {
		return 0, io.ErrClosedPipe
	}
	s.progress()
	return s.ReadCloser.Read(p)
}

// stop takes the body away from net/http, which reads on after an early answer, while minio rewinds it for a retry.
func (s *sending) stop() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stopped = true
}

// receiving is a response's body. Only time within a Read counts, since its reader may be the slow one.
type receiving struct {
	io.ReadCloser
	limit  time.Duration
	expire func()
	sent   *sending
}

func (r receiving) Read(p []byte) (int, error) {
	defer time.AfterFunc(r.limit, r.expire).Stop()
	return r.ReadCloser.Read(p)
}

func (r receiving) Close() error {
	r.sent.stop()
	return r.ReadCloser.Close()
}
