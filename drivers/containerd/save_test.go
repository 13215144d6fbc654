package containerd

import (
	"archive/tar"
	"encoding/pem"
	"errors"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/random"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/validate"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/drivers/artifact"
)

// nowhere is a registry that refuses connections, so that only its mirrors can answer.
var nowhere = func() string {
	server := httptest.NewServer(nil)
	defer server.Close()
	return server.Listener.Addr().String()
}()

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// testRegistry is a registry with hub/app:1 for both architectures, and hub/app:amd64.
type testRegistry struct {
	http.Handler
	digests map[string]v1.Hash // by architecture, and the index's under ""
}

func newTestRegistry(t *testing.T) testRegistry {
	t.Helper()
	s := testRegistry{registry.New(registry.Logger(log.New(io.Discard, "", 0))), map[string]v1.Hash{}}
	server := httptest.NewServer(s)
	defer server.Close()
	repository := must(name.NewRepository(server.Listener.Addr().String() + "/hub/app"))
	var index v1.ImageIndex = empty.Index
	for _, arch := range []string{"amd64", "arm64"} {
		image := must(random.Image(4096, 2))
		settings := must(image.ConfigFile()).DeepCopy()
		settings.OS, settings.Architecture = "linux", arch
		image = must(mutate.ConfigFile(image, settings))
		index = mutate.AppendManifests(index, mutate.IndexAddendum{Add: image, Descriptor: v1.Descriptor{Platform: settings.Platform()}})
		s.digests[arch] = must(image.Digest())
		must(0, remote.Write(repository.Tag(arch), image))
	}
	s.digests[""] = must(index.Digest())
	must(0, remote.WriteIndex(repository.Tag("1"), index))
	return s
}

func serve(t *testing.T, handler http.Handler, secure bool) *httptest.Server {
	server := httptest.NewUnstartedServer(handler)
	if server.Config.ErrorLog = log.New(io.Discard, "", 0); secure {
		server.StartTLS()
	} else {
		server.Start()
	}
	t.Cleanup(server.Close)
	return server
}

func through(mirrors ...string) *config.Cluster {
	return &config.Cluster{Containerd: &config.Containerd{Registries: map[string]config.Registry{nowhere: {Mirrors: mirrors}}}}
}

// saves checks that the archive is a whole layout of one image, with that name and digest.
func saves(t *testing.T, spec *config.Cluster, image, arch, wantName string, want v1.Hash) {
	t.Helper()
	file, err := Save(t.Context(), spec, image, arch, artifact.Mirror(t.TempDir()))
	if err != nil {
		t.Fatal(err)
	}
	dir, archive := t.TempDir(), must(os.Open(file.Path))
	defer archive.Close()
	for members := tar.NewReader(archive); ; {
		header, err := members.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		path := filepath.Join(dir, must(header, err).Name)
		must(0, errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, must(io.ReadAll(members)), 0o600)))
	}
	index := must(layout.ImageIndexFromPath(dir))
	entry := must(index.IndexManifest()).Manifests[0]
	if got := entry.Annotations["io.containerd.image.name"]; got != wantName || entry.Digest != want {
		t.Errorf("the archive holds %s as %s, want %s as %s", entry.Digest, got, want, wantName)
	}
	if err := validate.Image(must(index.Image(entry.Digest))); err != nil {
		t.Error(err)
	}
}

func refuses(t *testing.T, spec *config.Cluster, image, arch, phrase string) {
	t.Helper()
	dir := t.TempDir()
	if _, err := Save(t.Context(), spec, image, arch, artifact.Mirror(dir)); err == nil || !strings.Contains(err.Error(), phrase) {
		t.Errorf("got %v, want %q", err, phrase)
	}
	if left := must(filepath.Glob(dir + "/images/*/hub/app/*/*")); len(left) > 0 {
		t.Errorf("%q were left", left)
	}
}

func TestImageIsSavedForItsArchitectureUnderTheNameThatTheKubeletAsksFor(t *testing.T) {
	s := newTestRegistry(t)
	spec, app := through(serve(t, s, false).URL), nowhere+"/hub/app"
	saves(t, spec, app+":1", "amd64", app+":1", s.digests["amd64"])
	digest := "@" + s.digests[""].String()
	saves(t, spec, app+":moved"+digest, "arm64", app+digest, s.digests["arm64"])
	refuses(t, spec, app+":amd64", "arm64", "it is built for linux/amd64 alone")
	refuses(t, spec, app+":2", "amd64", "not found")
}

func TestMirrorsAreTriedInOrderAndAtTheirPaths(t *testing.T) {
	s := newTestRegistry(t)
	bare := serve(t, http.NotFoundHandler(), false)
	prefixed := serve(t, http.StripPrefix("/cache", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Query().Get("ns") != nowhere {
			t.Errorf("%s does not name the upstream", r.URL)
		}
		s.ServeHTTP(w, r)
	})), false)
	saves(t, through(bare.URL, prefixed.URL+"/cache"), nowhere+"/hub/app:1", "amd64", nowhere+"/hub/app:1", s.digests["amd64"])
	saves(t, through(serve(t, s, false).URL+"/v2/hub"), nowhere+"/app:1", "amd64", nowhere+"/app:1", s.digests["amd64"])
}

func TestRegistryIsReachedWithItsCAAndItsPassword(t *testing.T) {
	s := newTestRegistry(t)
	server := serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if user, password, _ := r.BasicAuth(); user != "me" || password != "right" {
			w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		s.ServeHTTP(w, r)
	}), true)
	host := server.Listener.Addr().String()
	image, settings := host+"/hub/app:1", config.Registry{Username: "me", Password: config.Secret{Env: "REGISTRY_PASSWORD"}}
	spec := func() *config.Cluster {
		return &config.Cluster{
			Containerd: &config.Containerd{Registries: map[string]config.Registry{host: settings}},
			Files:      map[string][]byte{"/ca": pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})},
		}
	}
	refuses(t, spec(), image, "amd64", "REGISTRY_PASSWORD is not set")
	t.Setenv("REGISTRY_PASSWORD", "wrong")
	refuses(t, spec(), image, "amd64", fixTrust)
	settings.CAFile = "/ca"
	refuses(t, spec(), image, "amd64", fixLogin)
	t.Setenv("REGISTRY_PASSWORD", "right")
	saves(t, spec(), image, "amd64", image, s.digests["amd64"])
}

func TestPlainHTTPIsUsedOnlyWhereTheFileAllowsIt(t *testing.T) {
	s := newTestRegistry(t)
	host := serve(t, s, false).Listener.Addr().String()
	spec, image := through(), host+"/hub/app:1"
	refuses(t, spec, image, "amd64", fixPlain)
	spec.Containerd.Registries[host] = config.Registry{Insecure: true}
	saves(t, spec, image, "amd64", image, s.digests["amd64"])
}

func TestDamagedLayerIsFetchedAgainAndNeverKept(t *testing.T) {
	s := newTestRegistry(t)
	var faults atomic.Int32
	spec := through(serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		answer := httptest.NewRecorder()
		s.ServeHTTP(answer, r)
		body := answer.Body.Bytes()
		if len(body) > 4096 && faults.Add(-1) >= 0 {
			body[100] ^= 1
		}
		w.Header().Set("Content-Type", answer.Header().Get("Content-Type"))
		_, _ = w.Write(body)
	}), false).URL)
	image := nowhere + "/hub/app:1"
	faults.Store(1)
	saves(t, spec, image, "amd64", image, s.digests["amd64"])
	faults.Store(maxTransfers)
	refuses(t, spec, image, "amd64", "checksum")
}

func TestArchivesLieAtPathsThatAnyDiskTakes(t *testing.T) {
	for image, want := range map[string]string{
		"registry.k8s.io/coredns/coredns:v1.12.1": "images/registry.k8s.io/coredns/coredns/v1.12.1/linux-arm64.tar",
		"[2001:db8::1]:5000/pause:3@sha256:ab":    "images/2001_db8__1_5000/pause/sha256_ab/linux-arm64.tar",
	} {
		if got := Archive(image, "arm64"); got.URL != artifact.InMirror(want).URL {
			t.Errorf("%s lies at %s", image, got.URL)
		}
	}
}
