package backup

import (
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"time"

	"github.com/minio/minio-go/v7/pkg/credentials"

	"github.com/reckon/reckon/config"
)

var errNoCredentials = errors.New("no credentials")

// keys are both set, or both empty for AWS's usual places.
type keys struct{ access, secret string }

func readKeys(settings config.S3) (k keys, err error) {
	if settings.AccessKey == (config.Secret{}) {
		return keys{}, nil
	}
	if k.access, err = readKey("accessKey", settings.AccessKey); err != nil {
		return keys{}, err
	}
	k.secret, err = readKey("secretKey", settings.SecretKey)
	return k, err
}

func readKey(name string, secret config.Secret) (string, error) {
	key, err := secret.ReadText()
	if err != nil {
		return "", fmt.Errorf("etcd.backup.s3.%s: %w", name, err)
	}
	if words := strings.Fields(key); len(words) == 1 {
		return words[0], nil
	}
	return "", fmt.Errorf("etcd.backup.s3.%s: %s%s is empty, or holds more than one word; put the key alone in it", name, secret.Env, secret.File)
}

// credentials looks for none until a request is signed.
func (k keys) credentials() *credentials.Credentials {
	if k != (keys{}) {
		return credentials.NewStaticV4(k.access, k.secret, "")
	}
	roles := &http.Client{Timeout: 5 * time.Second, Transport: &http.Transport{Proxy: proxyUnlessLinkLocal, DisableKeepAlives: true}}
	return credentials.New(&usualPlaces{credentials.Chain{Providers: []credentials.Provider{
		&credentials.EnvAWS{}, &credentials.FileAWSCredentials{}, &credentials.IAM{Client: roles},
	}}})
}

// proxyUnlessLinkLocal keeps a proxy from answering with its own machine's role.
func proxyUnlessLinkLocal(request *http.Request) (*url.URL, error) {
	if ip, err := netip.ParseAddr(request.URL.Hostname()); err == nil && ip.IsLinkLocalUnicast() {
		return nil, nil
	}
	return http.ProxyFromEnvironment(request)
}

// usualPlaces fails where minio's chain would go on without signing.
type usualPlaces struct{ credentials.Chain }

func (p *usualPlaces) RetrieveWithCredContext(cc *credentials.CredContext) (credentials.Value, error) {
	value, err := p.Chain.RetrieveWithCredContext(cc)
	if err == nil && value.AccessKeyID == "" {
		err = errNoCredentials
	}
	return value, err
}

// hideIn is for a server's own words, which may quote the request.
func (k keys) hideIn(text string) string {
	if k == (keys{}) {
		return text
	}
	return strings.NewReplacer(k.secret, "…", k.access, "…").Replace(text)
}
