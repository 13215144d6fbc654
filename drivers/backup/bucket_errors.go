package backup

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"
	"syscall"

	"github.com/minio/minio-go/v7"
)

// outage is a failure of a whole destination, as opposed to one of its objects.
type outage struct{ error }

// explain wraps nothing of minio's, since that may quote a request. It also
// leaves out ephemeral ports, so that the same fault reads the same each time.
func (b *bucket) explain(ctx context.Context, verb string, err error) error {
	if err == nil {
		return nil
	}
	if cause := context.Cause(ctx); errors.Is(cause, errSilent) {
		err = cause
	} else if cause != nil {
		return fmt.Errorf("cannot %s %s: %w", verb, b, cause)
	}
	answer := answerOf(err)
	if answer.StatusCode == 0 {
		return outage{fmt.Errorf("cannot %s %s: %s", verb, b, b.unreachable(err))}
	}
	err = fmt.Errorf("cannot %s %s: %s", verb, b, b.refused(answer))
	if answer.Code == minio.AccessDenied || answer.Code == "InvalidObjectState" || answer.Code == "InvalidRequest" {
		return err // these may be about one object, which is locked or archived
	}
	return outage{err}
}

func (b *bucket) unreachable(err error) string {
	const checkEndpoint = "check etcd.backup.s3.endpoint, the network and any proxy"
	if request, ok := errors.AsType[*url.Error](err); ok {
		err = request.Err
	}
	server := b.endpoint
	network, isNetwork := errors.AsType[*net.OpError](err)
	if isNetwork && network.Op == "proxyconnect" {
		server = "the proxy for " + server
	}
	if lookup, ok := errors.AsType[*net.DNSError](err); ok {
		return fmt.Sprintf("the name %s does not resolve; %s", lookup.Name, checkEndpoint)
	}
	if _, ok := errors.AsType[x509.UnknownAuthorityError](err); ok {
		return fmt.Sprintf("the certificate of %s is not trusted; name its CA in etcd.backup.s3.caFile", server)
	}
	if certificate, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return fmt.Sprintf("the certificate of %s is not valid (%v); check etcd.backup.s3.endpoint and this machine's clock, or renew it", server, certificate.Err)
	}
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return fmt.Sprintf("%s: %v; %s", server, errno, checkEndpoint)
	}
	_, notTLS := errors.AsType[tls.RecordHeaderError](err)
	switch {
	case errors.Is(err, errNoCredentials):
		return "there are no credentials in the AWS_* variables, the shared credentials file or a role; set etcd.backup.s3.accessKey and secretKey"
	case errors.Is(err, errSilent):
		return fmt.Sprintf("%s does not answer; %s", server, checkEndpoint)
	case notTLS, errors.Is(err, http.ErrSchemeMismatch):
		return fmt.Sprintf("%s does not speak TLS; check the port, or write http:// in etcd.backup.s3.endpoint", server)
	case isNetwork:
		err = network.Err
	}
	return fmt.Sprintf("%s: %s; %s", server, b.quote(err.Error()), checkEndpoint)
}

func (b *bucket) refused(answer minio.ErrorResponse) string {
	switch answer.Code {
	case minio.NoSuchBucket:
		return fmt.Sprintf("%s has no bucket %s; create it, or correct etcd.backup.to", b.endpoint, b.name)
	case "InvalidAccessKeyId", "XAdminUserNotFound":
		return b.endpoint + " does not know the access key; check etcd.backup.s3.accessKey and endpoint"
	case "SignatureDoesNotMatch":
		return "the secret key does not go with the access key; check etcd.backup.s3.secretKey"
	case "ExpiredToken", "InvalidToken":
		return "the session token has expired or is not valid; renew the credentials"
	case minio.AccessDenied, "AllAccessDisabled":
		return "access is denied; let these credentials list the bucket, and get, put and delete its objects"
	case minio.AuthorizationHeaderMalformed, minio.InvalidRegion, "PermanentRedirect", "IllegalLocationConstraintException":
		if answer.Region != "" {
			return fmt.Sprintf("the bucket is in another region; set etcd.backup.s3.region to %s", b.quote(answer.Region))
		}
		return "the bucket is in another region; correct etcd.backup.s3.region, or remove it"
	case "RequestTimeTooSkewed":
		return "this machine's clock is far from the server's; set it right"
	case "QuotaExceeded", "XMinioStorageFull", "XMinioAdminBucketQuotaExceeded", "InsufficientCapacity":
		return "the bucket is full; give it more space, or lower etcd.backup.keep"
	case "InvalidObjectState":
		return "the object has moved to cold storage; restore it there first"
	}
	words := b.quote(answer.Code + ": " + strings.TrimSuffix(answer.Message, "."))
	if strings.Contains(answer.Code, " ") || answer.Code == "" { // the body was not S3's, and may be a whole page
		words = fmt.Sprint(answer.StatusCode, " ", http.StatusText(answer.StatusCode))
	}
	if answer.StatusCode == http.StatusUnauthorized || answer.StatusCode == http.StatusForbidden {
		return fmt.Sprintf("%s answered %s; check the credentials, and what they may do", b.endpoint, words)
	}
	if answer.StatusCode >= http.StatusInternalServerError {
		return fmt.Sprintf("%s answered %s; look at that server's health and free space", b.endpoint, words)
	}
	return fmt.Sprintf("%s answered %s; check that etcd.backup.s3.endpoint is an S3 API, and its scheme and region", b.endpoint, words)
}

// quote makes a stranger's text one short line without our keys.
func (b *bucket) quote(text string) string {
	return fmt.Sprintf("%.200s", strings.Join(strings.Fields(b.keys.hideIn(text)), " "))
}
