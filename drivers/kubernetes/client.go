package kubernetes

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/runtime"
	appsclient "k8s.io/client-go/kubernetes/typed/apps/v1"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	policyclient "k8s.io/client-go/kubernetes/typed/policy/v1"
	rbacclient "k8s.io/client-go/kubernetes/typed/rbac/v1"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"
)

// client-go would write what it has retried to standard error, which is the user's.
func init() { klog.SetLogger(logr.Discard()) }

// Dialer opens a connection to an address, as seen from a host.
type Dialer func(ctx context.Context, address string) (net.Conn, error)

// Client asks the API at one address. Give every call a deadline.
type Client struct {
	core   coreclient.CoreV1Interface
	apps   appsclient.AppsV1Interface
	policy policyclient.PolicyV1Interface
	rbac   rbacclient.RbacV1Interface
	http   *http.Client
	url    string
}

func transport(dial Dialer, credentials *tls.Config) *http.Transport {
	return &http.Transport{
		DialContext:     func(ctx context.Context, _, address string) (net.Conn, error) { return dial(ctx, address) },
		TLSClientConfig: credentials, DisableCompression: true,
	}
}

// NewClient returns a client of the API at a host and port. It does not wait for a connection.
func NewClient(address string, dial Dialer, credentials *tls.Config) (*Client, error) {
	c := &Client{http: &http.Client{Transport: transport(dial, credentials)}, url: "https://" + address}
	settings := &rest.Config{
		Host: c.url, UserAgent: "reckon", QPS: -1, WarningHandler: rest.NoWarnings{},
		ContentConfig: rest.ContentConfig{ContentType: runtime.ContentTypeProtobuf},
	}
	var err error
	if c.core, err = coreclient.NewForConfigAndClient(settings, c.http); err != nil {
		return nil, err
	}
	if c.apps, err = appsclient.NewForConfigAndClient(settings, c.http); err != nil {
		return nil, err
	}
	if c.rbac, err = rbacclient.NewForConfigAndClient(settings, c.http); err != nil {
		return nil, err
	}
	c.policy, err = policyclient.NewForConfigAndClient(settings, c.http)
	return c, err
}

// Close ends its connections.
func (c *Client) Close() { c.http.CloseIdleConnections() }

// Endpoint returns the API's URL, and the transport that reaches it.
func (c *Client) Endpoint() (url string, _ http.RoundTripper) { return c.url, c.http.Transport }

// Answers returns nil if a path of the API answers with success.
func (c *Client) Answers(ctx context.Context, path string) error {
	return check(ctx, c.http, c.url+path)
}

// UnreadyError is a server's answer that it is not ready.
type UnreadyError struct {
	// Checks are those that fail.
	Checks []string
}

func (e *UnreadyError) Error() string { return "these checks fail: " + strings.Join(e.Checks, ", ") }

// Ready returns nil if the API server is ready, and an *UnreadyError if it says that it is not.
func (c *Client) Ready(ctx context.Context) error { return check(ctx, c.http, c.url+"/readyz") }

// Healthy asks a component on a host's loopback, at a URL that anyone may read. Its
// certificate, if it has one, is of its own making, and nothing is entrusted to it.
func Healthy(ctx context.Context, dial Dialer, url string) error {
	client := &http.Client{Transport: transport(dial, &tls.Config{InsecureSkipVerify: true, MinVersion: tls.VersionTLS12})}
	defer client.CloseIdleConnections()
	return check(ctx, client, url)
}

func check(ctx context.Context, client *http.Client, url string) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, http.NoBody)
	if err != nil {
		return err
	}
	response, err := client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, 64<<10))
	if err != nil || response.StatusCode == http.StatusOK {
		return err
	}
	unready := new(UnreadyError)
	for line := range strings.Lines(string(body)) {
		if failure, ok := strings.CutPrefix(line, "[-]"); ok {
			name, _, _ := strings.Cut(failure, " ")
			unready.Checks = append(unready.Checks, strings.TrimSpace(name))
		}
	}
	if len(unready.Checks) == 0 {
		return fmt.Errorf("it answers %s", response.Status)
	}
	return unready
}
