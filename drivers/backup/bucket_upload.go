package backup

import (
	"bytes"
	"context"
	"crypto/md5"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"io"

	"github.com/minio/minio-go/v7"
)

// partSize is what an upload holds in memory. S3 takes 10,000 parts, so 156 GiB.
const partSize = 16 << 20

// upload sends an object in one request if it is small, and otherwise in parts.
// minio's PutObject would send even a manifest in parts, for want of its size.
type upload struct {
	ctx    context.Context
	bucket *bucket
	key    string
	buffer bytes.Buffer
	// id is empty until the first part is sent.
	id    string
	parts []minio.CompletePart
}

func (b *bucket) put(ctx context.Context, name string, write func(io.Writer) error) error {
	u := &upload{ctx: ctx, bucket: b, key: b.prefix + name}
	err := write(u)
	if err == nil {
		err = b.do(ctx, "write to", u.finish)
	}
	if err != nil && u.id != "" {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), tidyTimeout)
		defer cancel()
		_ = b.client.AbortMultipartUpload(ctx, b.name, u.key, u.id) // a later sweep tries again
	}
	return err
}

func (u *upload) Write(p []byte) (written int, err error) {
	for written < len(p) {
		if u.buffer.Len() == u.bucket.partSize {
			if err := u.bucket.do(u.ctx, "write to", u.sendPart); err != nil {
				return written, err
			}
		}
		n := min(len(p)-written, u.bucket.partSize-u.buffer.Len())
		u.buffer.Write(p[written : written+n])
		written += n
	}
	return written, context.Cause(u.ctx)
}

func (u *upload) sendPart(ctx context.Context) (err error) {
	b := u.bucket
	if u.id == "" {
		if u.id, err = b.client.NewMultipartUpload(ctx, b.name, u.key, minio.PutObjectOptions{}); err != nil {
			return err
		}
	}
	content, md5Sum, sha256Sum := u.content()
	number := len(u.parts) + 1
	part, err := b.client.PutObjectPart(ctx, b.name, u.key, u.id, number, content, content.Size(),
		minio.PutObjectPartOptions{Md5Base64: md5Sum, Sha256Hex: sha256Sum, DisableContentSha256: true})
	if err != nil {
		return err
	}
	u.parts = append(u.parts, minio.CompletePart{PartNumber: number, ETag: part.ETag})
	u.buffer.Reset()
	return nil
}

func (u *upload) finish(ctx context.Context) error {
	b := u.bucket
	if u.id == "" {
		content, md5Sum, sha256Sum := u.content()
		_, err := b.client.PutObject(ctx, b.name, u.key, content, content.Size(), md5Sum, sha256Sum, minio.PutObjectOptions{DisableContentSha256: true})
		return err
	}
	if err := u.sendPart(ctx); err != nil {
		return err
	}
	_, err := b.client.CompleteMultipartUpload(ctx, b.name, u.key, u.id, u.parts, minio.PutObjectOptions{})
	return err
}

// content returns the buffer with its sums. A bucket with object lock demands
// the MD5. The SHA-256 is signed in place of the chunked signatures that
// DisableContentSha256 turns off, and that not every server takes.
func (u *upload) content() (content *bytes.Reader, md5Base64, sha256Hex string) {
	md5Sum, sha256Sum := md5.Sum(u.buffer.Bytes()), sha256.Sum256(u.buffer.Bytes())
	return bytes.NewReader(u.buffer.Bytes()), base64.StdEncoding.EncodeToString(md5Sum[:]), hex.EncodeToString(sha256Sum[:])
}
