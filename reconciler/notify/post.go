package notify

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
	"unicode"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/events"
)

const (
	postTimeout = 15 * time.Second
	// maxRetryAfter keeps one wrong header from silencing a receiver for days.
	maxRetryAfter = time.Hour
)

// A redirect would take the headers to a server that the file does not name, or turn the request into a GET without the event.
var client = &http.Client{Timeout: postTimeout, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}

// post offers an event once. It reads the secrets each time, so that a replaced file takes effect.
func post(ctx context.Context, receiver config.Receiver, event events.Event, failures runFailures) error {
	request, err := newRequest(ctx, receiver, event, failures)
	if err != nil {
		return err
	}
	response, err := client.Do(request)
	if err != nil {
		return explain(err)
	}
	defer response.Body.Close()
	_, _ = io.CopyN(io.Discard, response.Body, 4<<10) // only so that the connection can be used again
	if response.StatusCode/100 == 2 {
		return nil
	}
	return answerError{response.StatusCode, retryAfter(response.Header.Get("Retry-After"), time.Now())}
}

func newRequest(ctx context.Context, receiver config.Receiver, event events.Event, failures runFailures) (*http.Request, error) {
	body, contentType, err := encode(receiver.Format, event, failures)
	if err != nil {
		return nil, err
	}
	url, err := receiver.URL.ReadText()
	if err != nil {
		return nil, fmt.Errorf("its url: %w", err)
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, strings.TrimSpace(url), bytes.NewReader(body))
	if err != nil || request.URL.Scheme != "http" && request.URL.Scheme != "https" || request.URL.Hostname() == "" {
		return nil, fmt.Errorf("%s does not hold a URL; put one there that starts with https:// or http://, without quotes", receiver.URL.Env+receiver.URL.File)
	}
	request.Header.Set("Content-Type", contentType)
	request.Header.Set("User-Agent", "reckon")
	for _, name := range slices.Sorted(maps.Keys(receiver.Headers)) {
		value, err := receiver.ReadHeader(name)
		if err != nil {
			return nil, fmt.Errorf("its header %s: %w", name, err)
		}
		if value = strings.TrimSpace(value); strings.ContainsFunc(value, unicode.IsControl) {
			return nil, fmt.Errorf("its header %s has a line break or a control character; make the secret one line of text", name)
		}
		request.Header.Set(name, value)
	}
	return request, nil
}

// explain has its own words for every failure, since the libraries' name the URL or its host.
func explain(err error) error {
	if _, ok := errors.AsType[*net.DNSError](err); ok {
		return errors.New("its host name does not resolve; check the URL, and DNS on the daemon's machine")
	}
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return errors.New("its certificate has expired, is for another name, or is from an unknown CA; for a private CA, set SSL_CERT_FILE for the daemon")
	}
	if errors.Is(err, http.ErrSchemeMismatch) {
		return errors.New("it does not speak TLS; check the URL's scheme and port")
	}
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return fmt.Errorf("it cannot be reached: %w; check that it runs, and the URL", errno)
	}
	if failure, ok := errors.AsType[net.Error](err); ok && failure.Timeout() {
		return fmt.Errorf("it has not answered within %s; check that it runs, and any firewall or proxy on the way", postTimeout)
	}
	return errors.New("the connection ended without an HTTP answer; check the URL's scheme and port, and any proxy on the way")
}

// answerError is an answer other than success.
type answerError struct {
	code       int
	retryAfter time.Duration
}

// refusesEvent reports whether the receiver objects to this event, and may well take the next.
func (e answerError) refusesEvent() bool {
	return e.code == http.StatusBadRequest || e.code == http.StatusRequestEntityTooLarge || e.code == http.StatusUnprocessableEntity
}

func (e answerError) Error() string {
	fix := "see the receiver's own log"
	switch {
	case e.code/100 == 3:
		fix = "reckon follows no redirect, so give the final URL"
	case e.code == http.StatusTooManyRequests:
		fix = "if that lasts, give it fewer types"
	case e.refusesEvent(), e.code == http.StatusUnsupportedMediaType:
		fix = "check its format, and the receiver's own log"
	case e.code/100 == 4:
		fix = "check its url and headers"
	}
	return fmt.Sprintf("it answers %s; %s", strings.TrimSpace(fmt.Sprint(e.code, " ", http.StatusText(e.code))), fix)
}

// retryAfter reads that header, which holds seconds or a date.
func retryAfter(header string, now time.Time) time.Duration {
	if seconds, err := strconv.ParseUint(header, 10, 32); err == nil {
		return min(time.Duration(seconds)*time.Second, maxRetryAfter)
	}
	if date, err := http.ParseTime(header); err == nil {
		return min(date.Sub(now), maxRetryAfter)
	}
	return 0
}
