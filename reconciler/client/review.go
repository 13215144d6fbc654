package client

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/reconciler"
	"github.com/reckon/reckon/reconciler/daemon"
	"github.com/reckon/reckon/reconciler/humanize"
	"github.com/reckon/reckon/reconciler/internal/review"
	"github.com/reckon/reckon/reconciler/plan"
)

// Daemon says how to have a daemon plan over HTTP. The token is in Settings.TokenFile.
type Daemon struct {
	URL string
	// CAFile is for a daemon whose CA is not among the system's.
	CAFile string
	// Root is the folder that the file may name files in. Empty means its Git checkout, or else its own folder.
	Root string
}

// PlanAt has a daemon plan the file at a path from what it has recorded. The file need not be trusted: nothing
// outside the root is sent or quoted, and no secret is read. It uses no state folder, and changes nothing.
func (c *Client) PlanAt(ctx context.Context, at Daemon, path string) (Plan, error) {
	root, err := filepath.Abs(cmp.Or(at.Root, checkoutOf(path)))
	if err != nil {
		return Plan{}, err
	}
	file, err := config.LoadWithin(path, root, c.Settings.TokenFile)
	if err != nil {
		return Plan{}, daemon.InputError{Err: err}
	}
	for _, warning := range file.Warnings {
		c.Notef("warning: %s", warning)
	}
	name := file.Cluster.Name
	if wanted := c.Settings.Cluster; wanted != "" && wanted != name {
		return Plan{}, invalidf("%s describes cluster %s, not %s; put the name back, or leave out --cluster", path, name, wanted)
	}
	home, _ := os.UserHomeDir() // without one, no path has begun with ~
	a, err := c.ask(ctx, at, review.Request{Spec: file.Cluster, Folder: filepath.Dir(file.Path), Root: root, Home: filepath.Clean(home)})
	if err == nil && a.Refusal != "" {
		err = invalidf("%s: %s", path, humanize.Printable(a.Refusal))
	}
	next := planOf(name, reconciler.Preview{
		Hold: a.Hold, NewRevision: a.NewRevision, Paused: a.Paused, Unfinished: a.Unfinished,
		Steps: a.Steps, Rest: plan.Plan{Blocks: a.Blocks}, Offers: a.Offers, Revision: a.Revision,
	})
	next.From, next.Changes, next.Assumed = a.From, a.Changes, a.Assumed
	return next, err
}

// checkoutOf returns the nearest folder around a file that has a .git, or else the file's own.
func checkoutOf(path string) string {
	own, _ := filepath.Abs(filepath.Dir(path)) // loading the file reports it
	for folder := own; folder != filepath.Dir(folder); folder = filepath.Dir(folder) {
		if _, err := os.Lstat(filepath.Join(folder, ".git")); err == nil {
			return folder
		}
	}
	return own
}

func (c *Client) ask(ctx context.Context, at Daemon, question review.Request) (answer review.Answer, _ error) {
	address, addressErr := at.address()
	client, clientErr := at.client()
	token, tokenErr := c.token()
	if err := errors.Join(addressErr, clientErr, tokenErr); err != nil {
		return answer, daemon.InputError{Err: err}
	}
	defer client.CloseIdleConnections()
	body, _ := json.Marshal(question) // it is plain data
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, address.JoinPath("api/v1/clusters", question.Spec.Name, "plan").String(), bytes.NewReader(body))
	if err != nil {
		return answer, err
	}
	request.Header = http.Header{"Authorization": {"Bearer " + token}, "Content-Type": {"application/json"}}
	response, err := client.Do(request)
	if _, unknown := errors.AsType[x509.UnknownAuthorityError](err); unknown {
		return answer, fmt.Errorf("the certificate of %s is from an unknown CA; name that CA's file with --ca-file", address)
	} else if err != nil {
		return answer, fmt.Errorf("the daemon does not answer: %w; check --daemon against the daemon's --listen", err)
	}
	defer response.Body.Close()
	decoder := json.NewDecoder(io.LimitReader(response.Body, review.DefaultLimits.Size))
	var failure review.Failure
	switch {
	case response.StatusCode == http.StatusUnauthorized:
		return answer, fmt.Errorf("%s does not take the token in %s; copy the one in the daemon's --token-file", address, c.Settings.TokenFile)
	case response.StatusCode == http.StatusOK && decoder.Decode(&answer) == nil && answer.Refusal+strings.Join(answer.Assumed, "") != "":
		return answer, nil
	case decoder.Decode(&failure) == nil && failure.Message != "":
		return answer, errors.New(humanize.Printable(failure.Message))
	}
	return answer, fmt.Errorf("%s answers with %d and no plan; check that it is the daemon itself, and upgrade one that is older than this reckon", address, response.StatusCode)
}

func (d Daemon) address() (*url.URL, error) {
	address, err := url.Parse(d.URL)
	if err != nil || address.Host == "" || address.User != nil || address.Scheme != "https" && address.Scheme != "http" {
		return nil, errors.New("--daemon takes a URL without credentials; write it as in https://reckon.example.com:9440")
	}
	if ip, _ := netip.ParseAddr(address.Hostname()); address.Scheme == "http" && !ip.IsLoopback() && address.Hostname() != "localhost" {
		return nil, fmt.Errorf("--daemon %s would send the token unencrypted; write https://, or use an SSH tunnel to localhost", address)
	}
	return address, nil
}

// client follows no redirect, so that the token and the file go only where they were sent.
func (d Daemon) client() (*http.Client, error) {
	settings := &tls.Config{MinVersion: tls.VersionTLS12}
	if d.CAFile != "" {
		certificates, err := config.Secret{File: d.CAFile}.ReadText()
		if err != nil {
			return nil, fmt.Errorf("--ca-file: %w", humanize.PathError("read", d.CAFile, errors.Unwrap(err)))
		}
		if settings.RootCAs = x509.NewCertPool(); !settings.RootCAs.AppendCertsFromPEM([]byte(certificates)) {
			return nil, fmt.Errorf("--ca-file: %s holds no certificate; give the CA's, in PEM", d.CAFile)
		}
	}
	return &http.Client{
		Transport:     &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: settings},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		Timeout:       4 * review.DefaultLimits.Time,
	}, nil
}

func (c *Client) token() (string, error) {
	path := c.Settings.TokenFile
	if path == "" {
		return "", errors.New("--daemon needs the daemon's token; name a file that holds it with --token-file")
	}
	text, err := config.Secret{File: path}.ReadText()
	if err != nil {
		return "", fmt.Errorf("--token-file: %w", humanize.PathError("read", path, errors.Unwrap(err)))
	}
	if words := strings.Fields(text); len(words) == 1 {
		return words[0], nil
	}
	return "", fmt.Errorf("--token-file: %s does not hold one word; copy the daemon's token into it", path)
}
