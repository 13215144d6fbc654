// Package addon applies manifests and Helm charts, says how the cluster differs
// from them, and prunes what they no longer hold.
//
// Each addon has a record in the cluster that lists its objects, and each
// object has a label that names its addon. So the cluster alone says what is
// installed, also after a restore. Only what has both is ever deleted, and
// what would take data with it only if the caller names it.
//
// Several clients may share one [Memory]. The caller runs one action on an addon at a
// time, and a fence keeps a late one from writing its record.
package addon

import (
	"context"
	"net/http"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/discovery/cached/memory"
	"k8s.io/client-go/dynamic"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/restmapper"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/drivers/kubernetes"
)

// label is on every object of an addon, and recordLabel on its record. Both hold its name.
const label, recordLabel = "reckon/addon", "reckon/addon-record"

// fieldManager owns the fields of manifests, and helmManager those of releases.
const fieldManager, helmManager = "reckon", "helm"

// File is what the revision in force says of addons.
type File struct {
	// Addons holds them by name, but for those that are gates alone.
	Addons map[string]Wanted
	Files  map[string][]byte
}

// Wanted is an addon, with the digest of what its objects are made of.
type Wanted struct {
	config.Addon
	Content string
}

// Client keeps a file's addons through one API server.
type Client struct {
	file      File
	memory    *Memory
	api       *kubernetes.Client
	settings  *rest.Config
	core      coreclient.CoreV1Interface
	dynamic   dynamic.Interface
	metadata  metadata.Interface
	discovery discovery.CachedDiscoveryInterface
	mapper    meta.ResettableRESTMapper
}

// NewClient returns a client that sends nothing once the context has ended. Helm would go on by itself.
func NewClient(ctx context.Context, api *kubernetes.Client, file File, remembered *Memory) (c *Client, err error) {
	url, transport := api.Endpoint()
	c = &Client{file: file, memory: remembered, api: api}
	c.settings = &rest.Config{Host: url, Transport: bounded{ctx, transport}, UserAgent: "reckon", QPS: -1, WarningHandler: rest.NoWarnings{}}
	if c.core, err = coreclient.NewForConfig(c.settings); err != nil {
		return nil, err
	}
	if c.dynamic, err = dynamic.NewForConfig(c.settings); err != nil {
		return nil, err
	}
	if c.metadata, err = metadata.NewForConfig(c.settings); err != nil {
		return nil, err
	}
	uncached, err := discovery.NewDiscoveryClientForConfig(c.settings)
	if err != nil {
		return nil, err
	}
	c.discovery = memory.NewMemCacheClient(uncached)
	c.mapper = restmapper.NewDeferredDiscoveryRESTMapper(c.discovery)
	return c, nil
}

// bounded ends every request with its own context.
type bounded struct {
	ctx context.Context
	http.RoundTripper
}

func (b bounded) RoundTrip(request *http.Request) (*http.Response, error) {
	if err := b.ctx.Err(); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(request.Context())
	context.AfterFunc(b.ctx, cancel)
	return b.RoundTripper.RoundTrip(request.WithContext(ctx))
}
