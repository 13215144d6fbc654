package lab_test

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"filippo.io/age"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/drivers/backup"
	"github.com/reckon/reckon/e2e/lab"
	"github.com/reckon/reckon/e2e/lab/labtest"
)

func TestS3ServerKeepsBackupsAndChecksSignatures(t *testing.T) {
	t.Parallel()
	l := labtest.Up(t, 1)
	server := labtest.S3(t, l)
	equal(t, "a host's unsigned request", status(t, l.Host(1), server.URL+"/"+server.Bucket), "403")

	// The test runs outside the lab's network. The proxy keeps the Host header, which is signed.
	proxy := httptest.NewServer(&httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			r.Out.URL.Scheme, r.Out.URL.Host, _ = strings.Cut(server.URL, "://")
		},
		Transport: &http.Transport{DialContext: l.Dial},
	})
	defer proxy.Close()
	open := func(s lab.S3, region string) *backup.Destination {
		s3 := &config.S3{Endpoint: proxy.URL, Region: region, AccessKey: secretFile(t, s.AccessKey), SecretKey: secretFile(t, s.SecretKey)}
		destination, err := backup.Open(&config.Cluster{Name: "prod", Etcd: config.Etcd{Backup: &config.Backup{To: "s3://" + s.Bucket + "/site=1", S3: s3}}}, "")
		must(t, err)
		return destination
	}

	for want, destination := range map[string]*backup.Destination{
		"does not know the access key":           open(lab.S3{Bucket: server.Bucket, AccessKey: "wrong", SecretKey: server.SecretKey}, ""),
		"does not go with the access key":        open(lab.S3{Bucket: server.Bucket, AccessKey: server.AccessKey, SecretKey: "wrong"}, ""),
		"has no bucket missing":                  open(lab.S3{Bucket: "missing", AccessKey: server.AccessKey, SecretKey: server.SecretKey}, ""),
		"set etcd.backup.s3.region to us-east-1": open(server, "eu-west-1"),
	} {
		if err := destination.Check(t.Context()); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}

	destination := open(server, "")
	must(t, destination.Check(t.Context()))
	key, err := age.GenerateX25519Identity()
	must(t, err)
	var last backup.Manifest
	for i, size := range []int{1 << 10, 17 << 20} { // the second goes in parts
		snapshot := make([]byte, size)
		rand.Read(snapshot)
		m := backup.Manifest{Log: "log", Taken: time.Now(), SnapshotSize: int64(size), SnapshotSHA256: config.Digest(snapshot)}
		m.ID = backup.ID("prod", m.Taken, uint64(i))
		last, err = destination.Put(t.Context(), key, m, strings.NewReader("{}\n"), bytes.NewReader(snapshot))
		must(t, err)
	}
	removed, err := destination.Prune(t.Context(), "log", 1, func() error { return nil })
	must(t, err)
	equal(t, "backups pruned", fmt.Sprint(len(removed)), "1")
	files, err := filepath.Glob(filepath.Join(server.Dir, "site=1", "*"))
	must(t, err)
	stem := filepath.Join(server.Dir, "site=1", last.ID)
	equal(t, "objects", strings.Join(files, " "), stem+".json "+stem+".tar.gz.age")

	archive, err := destination.Get(t.Context(), last.ID)
	must(t, err)
	defer archive.Close()
	got, err := backup.Unpack(archive, io.Discard, io.Discard, key)
	must(t, err)
	equal(t, "the snapshot's digest", got.SnapshotSHA256, last.SnapshotSHA256)
}

func secretFile(t *testing.T, content string) config.Secret {
	t.Helper()
	path := filepath.Join(t.TempDir(), "secret")
	must(t, os.WriteFile(path, []byte(content), 0o600))
	return config.Secret{File: path}
}
