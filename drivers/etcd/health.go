package etcd

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"
)

// Healthy returns nil if the member at a URL is in touch with a quorum and takes
// writes. Plain HTTP is used, which unlike gRPC says why a handshake has failed.
func Healthy(ctx context.Context, endpoint string, dial Dialer, credentials *tls.Config) error {
	return get(ctx, endpoint, "/health", dial, credentials)
}

// AdmitsPeer returns nil if the member at a peer URL takes a connection with those credentials. It refuses one,
// after the handshake, that comes from an address which the certificate does not name.
func AdmitsPeer(ctx context.Context, peerURL string, dial Dialer, credentials *tls.Config) error {
	return get(ctx, peerURL, "/raft/probing", dial, credentials)
}

func get(ctx context.Context, endpoint, path string, dial Dialer, credentials *tls.Config) error {
	transport := &http.Transport{
		DialContext:     func(ctx context.Context, _, address string) (net.Conn, error) { return dial(ctx, address) },
		TLSClientConfig: credentials.Clone(), DisableKeepAlives: true,
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, endpoint+path, http.NoBody)
	if err != nil {
		return err
	}
	// A path that drops large packets must not pass for a working one.
	request.Header.Set("X-Padding", strings.Repeat("x", 2<<10))
	response, err := (&http.Client{Transport: transport}).Do(request)
	if err != nil {
		return fmt.Errorf("%s: %w", endpoint, errors.Unwrap(err)) // Do only adds the whole URL
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s answers %s", endpoint, response.Status)
	}
	return nil
}
