package addon

import (
	"bytes"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	ociserver "github.com/google/go-containerregistry/pkg/registry"
	"golang.org/x/text/encoding/unicode"
	chart "helm.sh/helm/v4/pkg/chart/v2"
	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"
	"helm.sh/helm/v4/pkg/registry"

	"github.com/reckon/reckon/config"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func packedChart(t *testing.T) []byte {
	t.Helper()
	path, err := chartutil.Save(&chart.Chart{Metadata: &chart.Metadata{APIVersion: "v2", Name: "web", Version: "1.2.3"}}, t.TempDir())
	must(t, err)
	packed, err := os.ReadFile(path)
	must(t, err)
	return packed
}

func TestChartComesFromARepositoryCheckedAndOnce(t *testing.T) {
	packed, folder := packedChart(t), t.TempDir()
	digest := "0" + config.Digest(packed)[1:] + "0"
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch _, password, _ := r.BasicAuth(); {
		case password != "right":
			w.WriteHeader(http.StatusUnauthorized)
		case r.URL.Path == "/charts/index.yaml":
			fmt.Fprintf(w, "{apiVersion: v1, entries: {web: [{name: web, version: 1.2.3, digest: %q, urls: [web-1.2.3.tgz]}]}}", digest)
		case r.URL.Path == "/charts/web-1.2.3.tgz":
			_, _ = w.Write(packed)
		}
	}))
	defer server.Close()
	files := map[string][]byte{"ca": pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})}
	load := func(version, want string) {
		t.Helper()
		c := &config.Chart{Repository: server.URL + "/charts", Name: "web", Version: version, Username: "u", Password: config.Secret{Env: "PASSWORD"}, CAFile: "ca"}
		if _, err := Load(t.Context(), config.Addon{Chart: c}, files, folder); !strings.Contains(fmt.Sprint(err), want) {
			t.Fatalf("got %v, want %s", err, want)
		}
	}
	t.Setenv("PASSWORD", "wrong")
	load("1.2.3", "401")
	t.Setenv("PASSWORD", "right")
	load("1.2.4", "no such chart and version")
	load("1.2.3", "does not have the digest")
	digest = config.Digest(packed)
	load("1.2.3", "<nil>")
	server.Close()
	load("1.2.3", "<nil>")
}

func TestChartComesFromAnOCIRegistry(t *testing.T) {
	t.Setenv("HOME", t.TempDir())
	server := httptest.NewServer(ociserver.New(ociserver.Logger(log.New(io.Discard, "", 0))))
	defer server.Close()
	address := server.Listener.Addr().String() + "/charts"
	pusher, err := registry.NewClient(registry.ClientOptPlainHTTP(), registry.ClientOptWriter(io.Discard))
	must(t, err)
	_, err = pusher.Push(packedChart(t), address+"/web:1.2.3")
	must(t, err)
	source, err := Load(t.Context(), config.Addon{Chart: &config.Chart{Repository: "oci://" + address, Name: "web", Version: "1.2.3", PlainHTTP: true}}, nil, t.TempDir())
	if must(t, err); source.chart.Metadata.Version != "1.2.3" {
		t.Fatalf("got %+v", source.chart.Metadata)
	}
}

func TestEveryObjectOfAChartIsLabelled(t *testing.T) {
	marked, err := postRenderer(func(o object) error { mark(o, "web"); return nil }).Run(bytes.NewBufferString(
		"# a comment alone\n---\napiVersion: v1\nkind: Namespace\nmetadata: {name: a, labels: null}\n---\napiVersion: v1\nkind: Service\nmetadata: {name: b}\n"))
	must(t, err)
	objects, err := parseObjects(marked.Bytes())
	if must(t, err); len(objects) != 2 || objects[0].GetLabels()[label] != "web" || objects[1].GetLabels()[label] != "web" {
		t.Errorf("got %v", objects)
	}
}

func TestValuesFileMayBeUTF16(t *testing.T) {
	values, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().Bytes([]byte("zone: a\r\n"))
	must(t, err)
	c := &config.Chart{Archive: "web.tgz", ValuesFiles: []string{"values.yaml"}}
	source, err := Load(t.Context(), config.Addon{Chart: c}, map[string][]byte{"web.tgz": packedChart(t), "values.yaml": values}, t.TempDir())
	must(t, err)
	if source.values["zone"] != "a" {
		t.Errorf("got the values %v", source.values)
	}
}
