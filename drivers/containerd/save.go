package containerd

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"strings"

	"github.com/cenkalti/backoff/v5"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/drivers/artifact"
)

const maxTransfers = 3

// Save pulls an image on this machine, as the spec has nodes pull it, and puts its [Archive] in the mirror.
func Save(ctx context.Context, spec *config.Cluster, image, arch string, mirror artifact.Mirror) (artifact.File, error) {
	var failures strings.Builder
	for _, endpoint := range endpointsOf(spec, parseReference(image).registry) {
		file, err := endpoint.save(ctx, image, arch, mirror)
		if err == nil || ctx.Err() != nil {
			return file, err
		}
		if errors.As(err, new(secretError)) || errors.As(err, new(*fs.PathError)) {
			return file, fmt.Errorf("cannot save %s: %w", image, err)
		}
		fmt.Fprintf(&failures, "\n  from %s: %s", endpoint.url, explain(err))
	}
	return artifact.File{}, fmt.Errorf("cannot pull %s for %s:%s", image, arch, &failures)
}

// save starts over when a transfer breaks off. The library repeats only requests that get no good answer.
func (e endpoint) save(ctx context.Context, image, arch string, mirror artifact.Mirror) (artifact.File, error) {
	return backoff.Retry(ctx, func() (file artifact.File, err error) {
		found, err := e.image(ctx, parseReference(image), arch)
		if err != nil {
			return file, backoff.Permanent(err)
		}
		// An image that is built for one platform is handed to whoever asks.
		settings, err := found.ConfigFile()
		if err != nil {
			return file, err
		}
		if settings.OS != "linux" || settings.Architecture != arch {
			return file, backoff.Permanent(fmt.Errorf("%w %s/%s alone", errPlatform, settings.OS, settings.Architecture))
		}
		return mirror.Put(Archive(image, arch), func(to io.Writer) error { return writeArchive(to, storedName(image), found) })
	}, backoff.WithMaxTries(maxTransfers), backoff.WithMaxElapsedTime(0))
}

var errPlatform = errors.New("it is built for")

// explain gives a pull's cause and its fix.
func explain(err error) string {
	status := 0
	if answer, ok := errors.AsType[*transport.Error](err); ok {
		status = answer.StatusCode
	}
	// The library joins the errors of its first requests as text.
	switch text := err.Error(); {
	case status == http.StatusUnauthorized || status == http.StatusForbidden:
		return fixLogin
	case status == http.StatusNotFound:
		return "not found; " + fixMissing
	case errors.As(err, new(*tls.CertificateVerificationError)) || strings.Contains(text, "x509: "):
		return fixTrust
	case strings.Contains(text, plainAnswer):
		return fixPlain
	case errors.Is(err, errPlatform) || strings.Contains(text, "no child with platform"):
		return text + "; use an image that is built for this architecture, or correct --arch"
	default:
		return text + "; check this machine's network and HTTPS_PROXY"
	}
}
