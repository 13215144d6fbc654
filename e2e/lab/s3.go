package lab

import (
	"context"
	"fmt"
	"io"
	"net/netip"
	"os"
	"path/filepath"
)

// s3Server is the Versity gateway, which checks signatures and keeps objects as plain files.
var s3Server = pinned{project: "versitygw", version: "1.8.0"}

// S3 says how to reach a lab's S3 server. Its region is us-east-1.
type S3 struct {
	URL                  string
	AccessKey, SecretKey string
	// Bucket exists, and is empty at first.
	Bucket string
	// Dir holds each of the bucket's objects as a file.
	Dir string
}

// PrepareS3 builds the S3 server on first use. [Lab.StartS3] does so too, but shows no progress.
func PrepareS3(ctx context.Context, progress io.Writer) error {
	_, err := s3Server.get(ctx, progress)
	return err
}

// StartS3 starts the lab's S3 server, unless it is running, and returns when it
// answers. The context bounds the call; the server runs until [Lab.Down].
func (l *Lab) StartS3(ctx context.Context) (S3, error) {
	const bucket = "backups"
	dir := filepath.Join(l.Dir(), "s3")
	buckets, metadata := filepath.Join(dir, "buckets"), filepath.Join(dir, "metadata")
	address := netip.AddrPortFrom(firstIPv4.gateway().Addr(), 9000)
	s := S3{
		URL:       "http://" + address.String(),
		AccessKey: "lab-s3-access-key",
		SecretKey: "lab-s3-secret-key",
		Bucket:    bucket,
		Dir:       filepath.Join(buckets, bucket),
	}
	answers := func(ctx context.Context) error {
		conn, err := l.netns().dial(ctx, "tcp", address)
		if err != nil {
			return err
		}
		return conn.Close()
	}
	err := withLock(ctx, dir, func() error {
		if answers(ctx) == nil {
			return nil
		}
		programs, err := s3Server.get(ctx, io.Discard)
		if err != nil {
			return err
		}
		for _, folder := range []string{s.Dir, metadata} {
			if err := os.MkdirAll(folder, 0o700); err != nil {
				return err
			}
		}
		// Without a sidecar folder, it would need a filesystem with extended attributes.
		cmd := l.Command(context.Background(), filepath.Join(programs, "versitygw"), "--port", address.String(),
			"--access", s.AccessKey, "--secret", s.SecretKey, "posix", "--sidecar", metadata, buckets)
		return startDetached(ctx, cmd, filepath.Join(dir, "log"), answers)
	})
	if err != nil {
		return S3{}, fmt.Errorf("start the S3 server of lab %s: %w", l.name, err)
	}
	return s, nil
}
