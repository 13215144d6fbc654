package backup

import (
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/johannesboyne/gofakes3"
	"github.com/johannesboyne/gofakes3/backend/s3mem"

	"github.com/reckon/reckon/config"
)

const (
	testPartSize         = 256 << 10
	accessKey, secretKey = "the-access-key", "the-secret-key"
)

func fakeS3(t *testing.T) http.Handler {
	t.Helper()
	backend := s3mem.New()
	must(t, backend.CreateBucket("backups"))
	return gofakes3.New(backend).Server()
}

func secretOf(t *testing.T, content string) config.Secret {
	t.Helper()
	path := filepath.Join(t.TempDir(), "secret")
	must(t, os.WriteFile(path, []byte(content), 0o600))
	return config.Secret{File: path}
}

// specAt always has keys, since without them a request would ask this machine's metadata service.
func specAt(t *testing.T, endpoint string) *config.Cluster {
	t.Helper()
	s3 := &config.S3{Endpoint: endpoint, AccessKey: secretOf(t, accessKey), SecretKey: secretOf(t, secretKey+"\n")}
	return &config.Cluster{Name: "prod", Etcd: config.Etcd{Backup: &config.Backup{To: "s3://backups/site/etcd", S3: s3}}}
}

func open(t *testing.T, spec *config.Cluster) *Destination {
	t.Helper()
	s, err := Open(spec, "")
	must(t, err)
	s.to.(*bucket).partSize = testPartSize
	return s
}

func inBucket(t *testing.T, handler http.Handler) *Destination {
	t.Helper()
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return open(t, specAt(t, server.URL))
}

func refuse(w http.ResponseWriter, status int, code, more string) {
	w.WriteHeader(status)
	fmt.Fprintf(w, "<Error><Code>%s</Code>%s</Error>", code, more)
}

// intercepted is a fake S3, but for the requests that intercept says it has answered.
func intercepted(t *testing.T, intercept func(http.ResponseWriter, *http.Request) bool) *Destination {
	t.Helper()
	fake := fakeS3(t)
	return inBucket(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !intercept(w, r) {
			fake.ServeHTTP(w, r)
		}
	}))
}

func TestRefusalsNameTheFixAndNoKey(t *testing.T) {
	for code, c := range map[string]struct {
		status     int
		more, want string
	}{
		"NoSuchBucket":                 {404, "", "has no bucket backups; create it"},
		"AccessDenied":                 {403, "", "access is denied"},
		"RequestTimeTooSkewed":         {403, "", "clock"},
		"AuthorizationHeaderMalformed": {400, "<Region>eu-west-1</Region>", "set etcd.backup.s3.region to eu-west-1"},
		"PermanentRedirect":            {301, "", "in another region"},
		"XMinioStorageFull":            {507, "", "the bucket is full"},
		"Odd":                          {400, "<Message>no " + accessKey + "\nor " + secretKey + "</Message>", "answered Odd: no … or …; check"},
		"<html":                        {404, "", "has no bucket"},
		"<p":                           {405, "", "answered 405 Method Not Allowed; check that etcd.backup.s3.endpoint is an S3 API"},
	} {
		t.Run(code, func(t *testing.T) {
			s := inBucket(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { refuse(w, c.status, code, c.more) }))
			failsWith(t, s.Check(t.Context()), c.want)
			_, err := s.List(t.Context())
			failsWith(t, err, c.want)
		})
	}
}

func TestKeysThatCannotBeUsedAreRefusedAtOnce(t *testing.T) {
	spec := specAt(t, "http://127.0.0.1:1")
	for secret, want := range map[config.Secret]string{
		{Env: "RECKON_TEST_UNSET"}: "etcd.backup.s3.secretKey: the environment variable RECKON_TEST_UNSET is not set",
		secretOf(t, "\n"):          "is empty",
		secretOf(t, "key = value"): "more than one word",
	} {
		spec.Etcd.Backup.S3.SecretKey = secret
		_, err := Open(spec, "")
		failsWith(t, err, want)
	}
}

func TestPrivateCAIsTrustedOnlyWhenNamed(t *testing.T) {
	server := httptest.NewUnstartedServer(fakeS3(t))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	spec := specAt(t, server.URL)
	failsWith(t, open(t, spec).Check(t.Context()), "is not trusted; name its CA in etcd.backup.s3.caFile")
	spec.Etcd.Backup.S3.CAFile = "/ca.crt"
	spec.Files = map[string][]byte{"/ca.crt": pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})}
	must(t, open(t, spec).Check(t.Context()))
}

func TestWrongSchemeAndClosedPortAreNamed(t *testing.T) {
	server := httptest.NewServer(fakeS3(t))
	failsWith(t, open(t, specAt(t, strings.Replace(server.URL, "http", "https", 1))).Check(t.Context()), "does not speak TLS")
	server.Close()
	failsWith(t, open(t, specAt(t, server.URL)).Check(t.Context()), server.URL+": connection refused; check")
}

func TestSilenceAtAnyStepEndsAPutWithoutRetries(t *testing.T) {
	for name, silentOn := range map[string]func(http.ResponseWriter, *http.Request) bool{
		"region": func(_ http.ResponseWriter, r *http.Request) bool { return r.URL.Query().Has("location") },
		"part":   func(_ http.ResponseWriter, r *http.Request) bool { return r.URL.Query().Get("partNumber") == "2" },
		"assembly": func(_ http.ResponseWriter, r *http.Request) bool {
			return r.Method == http.MethodPost && r.URL.Query().Has("uploadId")
		},
		"manifest": func(_ http.ResponseWriter, r *http.Request) bool {
			return r.Method == http.MethodPut && strings.HasSuffix(r.URL.Path, manifestSuffix)
		},
		"download": func(w http.ResponseWriter, r *http.Request) bool {
			if r.Method != http.MethodGet || !strings.HasSuffix(r.URL.Path, archiveSuffix) {
				return false
			}
			w.Header().Set("Last-Modified", noon.Format(http.TimeFormat))
			return http.NewResponseController(w).Flush() == nil
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var tries atomic.Int32
			s := intercepted(t, func(w http.ResponseWriter, r *http.Request) bool {
				if !silentOn(w, r) || tries.Add(1) > 1 {
					return false
				}
				_, _ = io.Copy(io.Discard, r.Body)
				<-r.Context().Done()
				return true
			})
			p := s.to.(*bucket).timeouts
			p.answer, p.stall, p.assembly = time.Second, time.Second, time.Second
			failsWith(t, tryPut(t.Context(), s, 1, noise(2*testPartSize)), "does not answer")
			equal(t, names(t, s), nil)
			equal(t, unfinished(t, s), nil)
		})
	}
}

func TestPassingFaultOfOnePartIsRetried(t *testing.T) {
	var failed atomic.Bool
	s := intercepted(t, func(w http.ResponseWriter, r *http.Request) bool {
		if r.URL.Query().Get("partNumber") != "2" || failed.Swap(true) {
			return false
		}
		refuse(w, http.StatusServiceUnavailable, "SlowDown", "")
		return true
	})
	must(t, tryPut(t.Context(), s, 1, noise(2*testPartSize)))
	equal(t, failed.Load(), true)
}

func TestOutageIsNotTakenForAnUnusableManifest(t *testing.T) {
	var down atomic.Bool
	s := intercepted(t, func(w http.ResponseWriter, r *http.Request) bool {
		if !down.Load() || !strings.HasSuffix(r.URL.Path, "-2"+manifestSuffix) {
			return false
		}
		refuse(w, http.StatusInternalServerError, "InternalError", "")
		return true
	})
	put(t, s, 1)
	put(t, s, 2)
	down.Store(true)
	_, err := s.List(t.Context())
	failsWith(t, err, "that server's health")
}

func TestLockedBackupStaysWholeAndOthersArePruned(t *testing.T) {
	s := intercepted(t, func(w http.ResponseWriter, r *http.Request) bool {
		if r.Method != http.MethodDelete || !strings.HasSuffix(r.URL.Path, "-1"+manifestSuffix) {
			return false
		}
		refuse(w, http.StatusForbidden, "AccessDenied", "")
		return true
	})
	locked, middle, last := put(t, s, 1), put(t, s, 2), put(t, s, 3)
	removed, err := s.Prune(t.Context(), "log", 1, func() error { return nil })
	failsWith(t, err, "cannot remove from s3://backups/site/etcd: access is denied")
	equal(t, removed, []string{middle})
	equal(t, listed(t, s), []string{last, locked})
}

func TestPruningLeavesVersionsToTheBucketAndNamesTheSettingThatEndsThem(t *testing.T) {
	const rule = `<LifecycleConfiguration><Rule><Status>Enabled</Status><NoncurrentVersionExpiration><NoncurrentDays>30</NoncurrentDays></NoncurrentVersionExpiration></Rule></LifecycleConfiguration>`
	for name, c := range map[string]struct{ lifecycle, want string }{
		"they stay for ever":   {want: "has versioning, so pruning frees no room; add a lifecycle rule with NoncurrentVersionExpiration"},
		"they stay for a time": {lifecycle: rule},
	} {
		t.Run(name, func(t *testing.T) {
			backend := s3mem.New()
			must(t, backend.CreateBucket("backups"))
			must(t, backend.SetVersioningConfiguration("backups", gofakes3.VersioningConfiguration{Status: gofakes3.VersioningEnabled}))
			fake := gofakes3.New(backend).Server()
			s := inBucket(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				switch query := r.URL.Query(); {
				case query.Has("lifecycle") && c.lifecycle != "":
					fmt.Fprint(w, c.lifecycle)
				case r.Method == http.MethodDelete && query.Has("versionId"):
					t.Errorf("a version of %s is deleted", r.URL.Path)
				case query.Has("lifecycle"):
					refuse(w, http.StatusForbidden, "AccessDenied", "")
				default:
					fake.ServeHTTP(w, r)
				}
			}))
			must(t, s.Check(t.Context()))
			old, last := put(t, s, 1), put(t, s, 2)
			removed, err := s.Prune(t.Context(), "log", 1, func() error { return nil })
			if c.want == "" {
				must(t, err)
			} else {
				failsWith(t, err, c.want)
			}
			equal(t, removed, []string{old})
			equal(t, listed(t, s), []string{last})
		})
	}
}
