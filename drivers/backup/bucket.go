package backup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/lifecycle"

	"github.com/reckon/reckon/config"
)

const maxTries = 3

// bucket is a destination in S3.
type bucket struct {
	url, name string
	// prefix is empty, or ends in a slash.
	prefix   string
	endpoint string
	client   minio.Core
	keys     keys
	timeouts *timeoutTransport
	partSize int
	// versioned says that an object that was read has a version, so that deleting only hides it.
	versioned *atomic.Bool
}

func openBucket(url string, settings config.S3, ca []byte) (*bucket, error) {
	b := &bucket{url: url, endpoint: cmp.Or(settings.Endpoint, "https://s3.amazonaws.com"), partSize: partSize, versioned: new(atomic.Bool)}
	b.name, b.prefix, _ = strings.Cut(strings.TrimPrefix(url, "s3://")+"/", "/")
	var err error
	if b.keys, err = readKeys(settings); err != nil {
		return nil, err
	}
	b.timeouts = newTimeoutTransport(ca)
	scheme, host, _ := strings.Cut(b.endpoint, "://")
	b.client.Client, err = minio.New(host, &minio.Options{
		Creds:      b.keys.credentials(),
		Secure:     scheme == "https",
		Region:     settings.Region,
		Transport:  b.timeouts,
		MaxRetries: maxTries,
	})
	if err != nil {
		return nil, fmt.Errorf("etcd.backup.s3.endpoint: %w", err)
	}
	return b, nil
}

func (b *bucket) String() string { return b.url }

func (b *bucket) within(name string) destination {
	inner := *b
	inner.prefix += name + "/"
	return &inner
}

// do runs one operation, which ends at the first silence.
func (b *bucket) do(ctx context.Context, verb string, operation func(context.Context) error) error {
	ctx, cancel := withSilenceCancel(ctx)
	defer cancel()
	return b.explain(ctx, verb, operation(ctx))
}

func (b *bucket) get(ctx context.Context, name string) (io.ReadCloser, error) {
	ctx, cancel := withSilenceCancel(ctx)
	body, found, _, err := b.client.GetObject(ctx, b.name, b.prefix+name, minio.GetObjectOptions{})
	if err == nil {
		// Some servers without versioning call every object's version "null".
		if found.VersionID != "" && found.VersionID != "null" {
			b.versioned.Store(true)
		}
		return download{ctx, cancel, b, body}, nil
	}
	defer cancel()
	if answerOf(err).Code == minio.NoSuchKey {
		return nil, ErrNotFound
	}
	return nil, b.explain(ctx, "read", err)
}

// download is an object's content, which explains its errors.
type download struct {
	ctx    context.Context
	cancel func()
	bucket *bucket
	body   io.ReadCloser
}

func (d download) Read(p []byte) (int, error) {
	n, err := d.body.Read(p)
	if err == io.EOF {
		return n, err
	}
	return n, d.bucket.explain(d.ctx, "read", err)
}

func (d download) Close() error {
	defer d.cancel()
	return d.body.Close()
}

func (b *bucket) list(ctx context.Context, prefix string) (objects []object, err error) {
	err = b.do(ctx, "list", func(ctx context.Context) error {
		for o := range b.client.ListObjectsIter(ctx, b.name, minio.ListObjectsOptions{Prefix: b.prefix + prefix}) {
			if o.Err != nil {
				return o.Err
			}
			objects = append(objects, object{strings.TrimPrefix(o.Key, b.prefix), o.Size, o.LastModified})
		}
		return ctx.Err() // the iterator ends quietly with its context
	})
	return objects, err
}

func (b *bucket) remove(ctx context.Context, name string) error {
	return b.do(ctx, "remove from", func(ctx context.Context) error {
		if err := b.client.RemoveObject(ctx, b.name, b.prefix+name, minio.RemoveObjectOptions{}); answerOf(err).Code != minio.NoSuchKey {
			return err
		}
		return nil
	})
}

// sweep aborts uploads, whose parts are billed though no listing shows them.
func (b *bucket) sweep(ctx context.Context, prefix string, stale func(object) bool) error {
	err := b.do(ctx, "remove unfinished uploads from", func(ctx context.Context) error {
		// One page will do, since each sweep shortens the list.
		page, err := b.client.ListMultipartUploads(ctx, b.name, b.prefix+prefix, "", "", "", 1000)
		switch answerOf(err).StatusCode {
		case http.StatusForbidden, http.StatusNotFound, http.StatusMethodNotAllowed, http.StatusNotImplemented:
			return nil // many policies and some servers lack this call, and backups do not depend on it
		}
		for _, upload := range page.Uploads {
			if stale(object{name: strings.TrimPrefix(upload.Key, b.prefix), modified: upload.Initiated}) {
				err = cmp.Or(err, b.client.AbortMultipartUpload(ctx, b.name, upload.Key, upload.UploadID))
			}
		}
		return err
	})
	return cmp.Or(err, b.checkVersionsExpire(ctx))
}

// answerOf returns the server's refusal, or the zero value if err is none.
func answerOf(err error) minio.ErrorResponse {
	answer, _ := errors.AsType[minio.ErrorResponse](err)
	return answer
}

// checkVersionsExpire fails if deleted objects take room for ever. Their versions are left
// to the bucket, whose owner has turned them on to undo a deletion, also one of ours.
func (b *bucket) checkVersionsExpire(ctx context.Context) error {
	if !b.versioned.Load() {
		return nil
	}
	expires := func(rule lifecycle.Rule) bool {
		return rule.Status == "Enabled" && !rule.NoncurrentVersionExpiration.IsDaysNull()
	}
	ctx, cancel := withSilenceCancel(ctx)
	defer cancel()
	if settings, err := b.client.GetBucketLifecycle(ctx, b.name); err == nil && slices.ContainsFunc(settings.Rules, expires) {
		return nil
	}
	return fmt.Errorf("%s has versioning, so pruning frees no room; add a lifecycle rule with NoncurrentVersionExpiration, and allow s3:GetLifecycleConfiguration", b)
}
