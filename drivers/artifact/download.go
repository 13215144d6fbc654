package artifact

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"os"
	"path"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/reckon/reckon/config/textfile"
)

const (
	maxTries        = 5
	maxChecksumSize = 1 << 20
)

var errStalled = errors.New("the transfer stalled")

// downloader reads files from upstream or from a mirror.
type downloader struct {
	client *http.Client
	// stall is how long a transfer may go without a byte. A slow one may take as long as it needs.
	stall      time.Duration
	firstRetry time.Duration
}

// consumer reads one try's content from its start. The size is 0 if unknown.
type consumer func(content io.Reader, size int64) error

func newDownloader() downloader {
	transport := &http.Transport{
		Proxy:           http.ProxyFromEnvironment,
		IdleConnTimeout: time.Minute,
		// Some servers label a .tar.gz as gzip-encoded. Decoding it would change its sum.
		DisableCompression: true,
	}
	return downloader{client: &http.Client{Transport: transport}, stall: 30 * time.Second, firstRetry: 250 * time.Millisecond}
}

// release saves the source's download, checks it, and returns its sum.
func (d downloader) release(ctx context.Context, source Source, mirror, saveAs string, progress func(done, total int64)) (string, error) {
	want, _, err := d.publishedSum(ctx, source, mirror)
	if err != nil {
		return "", err
	}
	return want, d.checked(ctx, source, mirror, want, saveAs, progress)
}

// checked saves the source's download, which must have the sum.
func (d downloader) checked(ctx context.Context, source Source, mirror, want, saveAs string, progress func(done, total int64)) error {
	from, err := locate(source.URL, mirror)
	if err != nil {
		return err
	}
	var got string
	err = d.read(ctx, from, func(content io.Reader, size int64) (err error) {
		got, err = save(saveAs, WithProgress(content, size, progress))
		if local, ok := errors.AsType[*fs.PathError](err); ok && local.Path == saveAs {
			return backoff.Permanent(saveError(err))
		}
		return err
	})
	if err == nil && got != want {
		return &ChecksumError{File: from.String(), Want: want, Got: got}
	}
	return err
}

func saveError(err error) error {
	return fmt.Errorf("save a download: %w; check its folder's permissions and free space", err)
}

// publishedSum also returns the whole checksum file.
func (d downloader) publishedSum(ctx context.Context, source Source, mirror string) (sum string, list []byte, err error) {
	from, err := locate(source.ChecksumURL, mirror)
	if err != nil {
		return "", nil, err
	}
	err = d.read(ctx, from, func(content io.Reader, _ int64) (err error) {
		list, err = io.ReadAll(io.LimitReader(content, maxChecksumSize))
		return err
	})
	if err != nil {
		return "", nil, err
	}
	name := path.Base(source.URL)
	sum, ok := findChecksum(string(textfile.Decode(list)), name)
	if !ok {
		return "", nil, fmt.Errorf("%s lists no checksum for %s; check that it is upstream's file, and that this release was built for the host's architecture", from, name)
	}
	return sum, list, nil
}

// read hands the content to consume, and starts over after a fault that may pass.
func (d downloader) read(ctx context.Context, from location, consume consumer) error {
	try := d.readURL
	if from.url == nil {
		try = readFile
	}
	pauses := backoff.NewExponentialBackOff()
	pauses.InitialInterval, pauses.Multiplier = d.firstRetry, 2
	_, err := backoff.Retry(ctx, func() (struct{}, error) {
		err := try(ctx, from, consume)
		if _, lasting := errors.AsType[*backoff.PermanentError](err); err != nil && !lasting {
			err = from.failed(withoutAddresses(err))
		}
		return struct{}{}, err
	}, backoff.WithBackOff(pauses), backoff.WithMaxTries(maxTries), backoff.WithMaxElapsedTime(0))
	return err
}

func readFile(_ context.Context, from location, consume consumer) error {
	file, err := os.Open(from.path)
	if errors.Is(err, fs.ErrNotExist) {
		return backoff.Permanent(from.missing())
	}
	if err != nil {
		return backoff.Permanent(from.failed(withoutAddresses(err)))
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	return consume(file, info.Size())
}

func (d downloader) readURL(ctx context.Context, from location, consume consumer) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	watchdog := time.AfterFunc(d.stall, func() { cancel(errStalled) })
	defer watchdog.Stop()

	request, err := http.NewRequestWithContext(ctx, http.MethodGet, from.url.String(), http.NoBody)
	if err != nil {
		return err
	}
	response, err := d.client.Do(request)
	if err != nil {
		return errors.Unwrap(err) // Do only adds the URL, which the caller names
	}
	defer response.Body.Close()

	answer := fmt.Errorf("the server answered %s", response.Status)
	switch code := response.StatusCode; {
	case code == http.StatusOK:
		body := WithProgress(response.Body, 0, func(_, _ int64) { watchdog.Reset(d.stall) })
		return consume(body, max(response.ContentLength, 0))
	case code == http.StatusNotFound, code == http.StatusGone:
		return backoff.Permanent(from.missing())
	case code == http.StatusForbidden:
		// A bucket that may not be listed says this of a file that it lacks.
		return backoff.Permanent(absence{from.failed(answer)})
	case code == http.StatusProxyAuthRequired:
		return backoff.Permanent(fmt.Errorf("cannot fetch %s: the proxy wants a login; give it as in HTTP_PROXY=http://user:password@host:port", from))
	case code == http.StatusRequestTimeout, code == http.StatusTooManyRequests, code >= http.StatusInternalServerError:
		return answer
	default:
		return backoff.Permanent(from.failed(answer))
	}
}

// withoutAddresses drops ephemeral ports, so that the same fault reads the same each time.
func withoutAddresses(err error) error {
	if network, ok := errors.AsType[*net.OpError](err); ok && network.Op == "proxyconnect" {
		return fmt.Errorf("the proxy in HTTPS_PROXY or HTTP_PROXY cannot be reached: %w", withoutAddresses(network.Err))
	}
	if lookup, ok := errors.AsType[*net.DNSError](err); ok {
		return fmt.Errorf("the name %s does not resolve", lookup.Name)
	}
	if network, ok := errors.AsType[*net.OpError](err); ok {
		return network.Err
	}
	if local, ok := errors.AsType[*fs.PathError](err); ok {
		return local.Err
	}
	return err
}

// WithProgress returns a reader that tells report, unless that is nil, how much of the content has been read.
func WithProgress(content io.Reader, total int64, report func(done, total int64)) io.Reader {
	return io.TeeReader(content, &meter{total: total, report: report})
}

// meter counts what is written to it.
type meter struct {
	done, total int64
	report      func(done, total int64)
}

func (m *meter) Write(p []byte) (int, error) {
	m.done += int64(len(p))
	if m.report != nil {
		m.report(m.done, m.total)
	}
	return len(p), nil
}
