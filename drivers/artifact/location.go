package artifact

import (
	"fmt"
	"io/fs"
	"net/url"
	"path/filepath"
	"strings"
)

// location is where a download is read from: a URL, or else a local path.
type location struct {
	url      *url.URL
	path     string
	mirrored bool
}

func locate(origin, mirror string) (location, error) {
	upstream, err := url.Parse(origin)
	if err != nil {
		return location{}, fmt.Errorf("read a release's address: %w", err)
	}
	if mirror == "" {
		return location{url: upstream}, nil
	}
	if !strings.Contains(mirror, "://") {
		return location{path: filepath.Join(mirror, upstream.Host, filepath.FromSlash(upstream.Path)), mirrored: true}, nil
	}
	base, err := url.Parse(mirror)
	if err != nil || (base.Scheme != "http" && base.Scheme != "https") {
		// The mirror is not quoted, since it may hold a password.
		return location{}, fmt.Errorf("cannot fetch %s: artifacts.mirror is neither a folder nor an http(s) URL; correct it", origin)
	}
	return location{url: base.JoinPath(upstream.Host, upstream.EscapedPath()), mirrored: true}, nil
}

// String leaves out any password.
func (l location) String() string {
	if l.url == nil {
		return l.path
	}
	return l.url.Redacted()
}

// absence is an error that matches [fs.ErrNotExist].
type absence struct{ error }

func (absence) Is(target error) bool { return target == fs.ErrNotExist }

func (l location) missing() error {
	if l.mirrored {
		return absence{fmt.Errorf("%s does not exist; check the version, and that artifacts.mirror holds this release with its checksum file", l)}
	}
	return absence{fmt.Errorf("%s does not exist; check that this version was released", l)}
}

func (l location) failed(cause error) error {
	if l.mirrored {
		return fmt.Errorf("cannot fetch %s: %w; check artifacts.mirror", l, cause)
	}
	return fmt.Errorf("cannot fetch %s: %w; check this machine's network and HTTPS_PROXY, or set artifacts.mirror", l, cause)
}
