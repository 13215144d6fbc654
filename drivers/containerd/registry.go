package containerd

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"

	"github.com/reckon/reckon/config"
)

// stallTimeout is how long a registry may go without sending a byte.
const stallTimeout = 30 * time.Second

// endpoint is one place to ask for a registry's images: a mirror, or the registry itself.
type endpoint struct {
	url *url.URL
	// settings are those of the endpoint's own host.
	settings config.Registry
	spec     *config.Cluster
}

// endpointsOf returns the places that a node's containerd would try, in its order.
func endpointsOf(spec *config.Cluster, registry string) []endpoint {
	all := spec.Containerd.Registries
	var endpoints []endpoint
	for _, mirror := range all[registry].Mirrors {
		address, _ := url.Parse(mirror) // config has checked it
		endpoints = append(endpoints, endpoint{address, all[address.Host], spec})
	}
	host := registry
	if host == "docker.io" {
		host = "registry-1.docker.io"
	}
	endpoints = append(endpoints, endpoint{&url.URL{Scheme: "https", Host: host}, all[registry], spec})
	if all[registry].Insecure {
		endpoints = append(endpoints, endpoint{&url.URL{Scheme: "http", Host: host}, all[registry], spec})
	}
	return endpoints
}

// image returns an image whose layers are read as they are asked for.
func (e endpoint) image(ctx context.Context, image reference, arch string) (v1.Image, error) {
	// What a mirror's path has before /v2 is where its API lies, and what it has after is a folder of repositories.
	root, folder, _ := strings.Cut(e.url.Path+"/", "/v2/")
	repository := folder + image.repository
	var options []name.Option
	if e.url.Scheme == "http" {
		options = append(options, name.Insecure)
	}
	registry, err := name.NewRegistry(e.url.Host, options...)
	if err != nil {
		return nil, err
	}
	var wanted name.Reference = registry.Repo(repository).Tag(image.tag)
	if image.digest != "" {
		wanted = registry.Repo(repository).Digest(image.digest)
	}
	login := authn.Anonymous
	if e.settings.Username != "" {
		password, err := e.settings.Password.Read()
		if err != nil {
			return nil, secretError{err}
		}
		login = &authn.Basic{Username: e.settings.Username, Password: password}
	}
	route := router{next: e.transport(), to: e.url, root: strings.TrimSuffix(root, "/"), repository: repository, upstream: image.registry}
	return remote.Image(wanted, remote.WithContext(ctx), remote.WithAuth(login), remote.WithTransport(route),
		remote.WithPlatform(v1.Platform{OS: "linux", Architecture: arch}), remote.WithUserAgent("reckon"))
}

// secretError is a password that cannot be read, which no other endpoint makes up for.
type secretError struct{ error }

func (e endpoint) transport() *http.Transport {
	trusted, err := x509.SystemCertPool()
	if err != nil {
		trusted = x509.NewCertPool()
	}
	trusted.AppendCertsFromPEM(e.spec.Files[e.settings.CAFile])
	return &http.Transport{
		Proxy:           http.ProxyFromEnvironment,
		TLSClientConfig: &tls.Config{RootCAs: trusted, InsecureSkipVerify: e.settings.Insecure, MinVersion: tls.VersionTLS12},
		IdleConnTimeout: stallTimeout / 2,
		DialContext: func(ctx context.Context, network, address string) (net.Conn, error) {
			host, port, _ := net.SplitHostPort(address) // net/http wrote it
			dialer := net.Dialer{Timeout: stallTimeout}
			conn, err := dialer.DialContext(ctx, network, net.JoinHostPort(cmp.Or(e.spec.HostAliases[host], host), port))
			if err != nil {
				return nil, err
			}
			return watchedConn{conn}, nil
		},
	}
}

// watchedConn fails a read that stalls. A slow transfer may take as long as it needs.
type watchedConn struct{ net.Conn }

func (c watchedConn) Read(p []byte) (int, error) {
	_ = c.SetReadDeadline(time.Now().Add(stallTimeout)) // fails only if closed, which Read reports
	return c.Conn.Read(p)
}

// router sends the library's requests where containerd would. Left alone, the
// library falls back on plain HTTP at a private address, password and all.
type router struct {
	next                       http.RoundTripper
	to                         *url.URL
	root, repository, upstream string
}

func (r router) RoundTrip(request *http.Request) (*http.Response, error) {
	path := request.URL.Path
	ofAPI := path == "/v2/" || strings.HasPrefix(path, "/v2/"+r.repository+"/")
	// A redirect and a token's address are the server's own, and so are right as they stand.
	if request.URL.Host != r.to.Host || request.Response != nil || !ofAPI {
		return r.next.RoundTrip(request)
	}
	request = request.Clone(request.Context())
	request.URL.Scheme, request.URL.Path = r.to.Scheme, r.root+path
	if !slices.Contains([]string{r.upstream, "registry-1." + r.upstream}, r.to.Host) {
		// A mirror of several registries tells them apart by this.
		request.URL.RawQuery = url.Values{"ns": {r.upstream}}.Encode()
	}
	return r.next.RoundTrip(request)
}
