package addon

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"helm.sh/helm/v4/pkg/chart/v2/loader"
	"helm.sh/helm/v4/pkg/registry"
	repo "helm.sh/helm/v4/pkg/repo/v1"
	"sigs.k8s.io/yaml"

	"github.com/reckon/reckon/config"
)

// maxDownload is larger than the largest public repository's index.
const maxDownload = 128 << 20

// cachedChart returns a chart's archive. Once it is in the folder, repairing an addon needs no repository.
func cachedChart(ctx context.Context, c *config.Chart, authorities []byte, folder string) ([]byte, error) {
	path := filepath.Join(folder, config.Digest([]byte(c.Repository+"/"+c.Name+":"+c.Version))+".tgz")
	if packed, err := os.ReadFile(path); err == nil && isChart(packed) == nil {
		return packed, nil
	}
	packed, err := download(ctx, c, authorities)
	if err == nil {
		err = isChart(packed)
	}
	if err != nil {
		return nil, err
	}
	// One that is cut short is no chart, and so is fetched again.
	return packed, errors.Join(os.MkdirAll(folder, 0o700), os.WriteFile(path, packed, 0o600))
}

func isChart(packed []byte) error {
	_, err := loader.LoadArchive(bytes.NewReader(packed))
	return err
}

func download(ctx context.Context, c *config.Chart, authorities []byte) ([]byte, error) {
	password, err := c.Password.ReadText()
	if err != nil {
		return nil, err
	}
	transport := http.DefaultTransport.(*http.Transport).Clone()
	defer transport.CloseIdleConnections()
	if len(authorities) > 0 {
		roots, err := x509.SystemCertPool()
		if err != nil {
			roots = x509.NewCertPool()
		}
		roots.AppendCertsFromPEM(authorities)
		transport.TLSClientConfig = &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12}
	}
	r := repository{c, password, &http.Client{Transport: bounded{ctx, transport}}}
	if address, isOCI := strings.CutPrefix(c.Repository, "oci://"); isOCI {
		return r.pull(address)
	}
	return r.fetch(ctx)
}

type repository struct {
	*config.Chart
	password string
	client   *http.Client
}

func (r repository) pull(address string) ([]byte, error) {
	options := []registry.ClientOption{registry.ClientOptHTTPClient(r.client), registry.ClientOptWriter(io.Discard), registry.ClientOptBasicAuth(r.Username, r.password)}
	if r.PlainHTTP {
		options = append(options, registry.ClientOptPlainHTTP())
	}
	client, err := registry.NewClient(options...)
	if err != nil {
		return nil, err
	}
	pulled, err := client.Pull(address + "/" + r.Name + ":" + r.Version)
	if err != nil {
		return nil, err
	}
	return pulled.Chart.Data, nil
}

func (r repository) fetch(ctx context.Context) ([]byte, error) {
	text, err := r.get(ctx, r.Repository+"/index.yaml")
	if err != nil {
		return nil, err
	}
	var index repo.IndexFile
	if err := yaml.Unmarshal(text, &index); err != nil {
		return nil, errors.New("its index.yaml is no index of charts; check the URL")
	}
	for _, entry := range index.Entries[r.Name] {
		if entry == nil || entry.Metadata == nil || strings.TrimPrefix(entry.Version, "v") != strings.TrimPrefix(r.Version, "v") || len(entry.URLs) == 0 {
			continue
		}
		address, err := repo.ResolveReferenceURL(r.Repository, entry.URLs[0])
		if err != nil {
			return nil, err
		}
		if strings.HasPrefix(address, "oci://") {
			return nil, fmt.Errorf("it has moved to %s; give the folder of that as the repository", address)
		}
		packed, err := r.get(ctx, address)
		if digest := strings.TrimPrefix(entry.Digest, "sha256:"); err == nil && digest != "" && digest != config.Digest(packed) {
			err = errors.New("the archive does not have the digest that the index gives; check the repository, and any proxy before it")
		}
		return packed, err
	}
	return nil, errors.New("the index has no such chart and version; helm search repo --versions lists those that there are")
}

// get sends the password only to the repository's own server.
func (r repository) get(ctx context.Context, address string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, http.NoBody)
	if err != nil {
		return nil, err
	}
	if own, err := url.Parse(r.Repository); err == nil && r.Username != "" && own.Scheme == request.URL.Scheme && own.Host == request.URL.Host {
		request.SetBasicAuth(r.Username, r.password)
	}
	response, err := r.client.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s answers %s", request.URL.Redacted(), response.Status)
	}
	return io.ReadAll(io.LimitReader(response.Body, maxDownload))
}
