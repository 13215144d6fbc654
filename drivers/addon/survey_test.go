package addon

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/drivers/kubernetes"
)

// fakeAPI has the addon "app", which is applied as its file says.
type fakeAPI struct {
	t      *testing.T
	client *Client
	// answers holds YAML by method and path. It has nothing else.
	answers sync.Map
	// written is the last request that was echoed.
	written atomic.Value
}

const unavailable, invalid, echoed = "unavailable", "invalid", "echoed"

func newFakeAPI(t *testing.T, manifest, objects string) *fakeAPI {
	f := &fakeAPI{t: t}
	f.answers.Store("GET /api/v1/namespaces/kube-system/configmaps",
		`{apiVersion: v1, kind: ConfigMapList, items: [{metadata: {labels: {reckon/addon-record: app}}, data: {record: '{"content": "c", `+objects+`}'}}]}`)
	server := httptest.NewTLSServer(f)
	t.Cleanup(server.Close)
	trusted := x509.NewCertPool()
	trusted.AddCert(server.Certificate())
	dial := func(ctx context.Context, address string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "tcp", address)
	}
	api, err := kubernetes.NewClient(server.Listener.Addr().String(), dial, &tls.Config{RootCAs: trusted})
	must(t, err)
	file := File{
		Addons: map[string]Wanted{"app": {config.Addon{Name: "app", Namespace: "ns", Manifests: []string{"app.yaml"}}, "c"}},
		Files:  map[string][]byte{"app.yaml": []byte(manifest)},
	}
	f.client, err = NewClient(t.Context(), api, file, new(Memory))
	must(t, err)
	return f
}

func (f *fakeAPI) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	switch answer, found := f.answers.Load(r.Method + " " + r.URL.Path); {
	case !found:
		w.WriteHeader(http.StatusNotFound)
	case answer == unavailable:
		w.WriteHeader(http.StatusServiceUnavailable)
	case answer == invalid:
		w.WriteHeader(http.StatusUnprocessableEntity)
	case answer == echoed:
		body, _ := io.ReadAll(r.Body) // what is cut short fails to decode
		f.written.Store(body)
		w.Header().Set("Content-Type", r.Header.Get("Content-Type"))
		_, _ = w.Write(body)
	default:
		encoded, err := yaml.YAMLToJSON([]byte(answer.(string)))
		if err != nil {
			f.t.Error(err)
		}
		w.Header().Set("Content-Type", "application/json")
		_, _ = w.Write(encoded)
	}
}

func (f *fakeAPI) lists(path, metadata string) {
	f.answers.Store("GET "+path, "{apiVersion: meta.k8s.io/v1, kind: PartialObjectMetadataList, items: [{metadata: {"+metadata+"}}]}")
}

func (f *fakeAPI) survey() Observation {
	f.t.Helper()
	observations, err := f.client.Survey(f.t.Context())
	must(f.t, err)
	return observations["app"]
}

const oneDeployment = `"objects": [{"group": "apps", "version": "v1", "resource": "deployments", "namespace": "ns", "name": "web"}]`

func TestWhatCannotBeListedIsNotRolledOut(t *testing.T) {
	f := newFakeAPI(t, "", oneDeployment)
	f.answers.Store("GET /apis/apps/v1/deployments", unavailable)
	if seen := f.survey(); !strings.HasPrefix(seen.Rollout.Trouble, "deployments.apps ns/web cannot be read") || seen.Missing != "" {
		t.Errorf("got %+v", seen)
	}
}

// One edit may set the replicas and drop the autoscaler, which is still there when they are applied.
func TestReplicasThatWereKeptForAnAutoscalerGoWithIt(t *testing.T) {
	const (
		metadata = `name: web, namespace: ns, generation: 1, labels: {reckon/addon: app}, annotations: {reckon/wait: "false"},
			managedFields: [{manager: reckon, fieldsType: FieldsV1, fieldsV1: {'f:spec': {'f:replicas': {}}}}]`
		deployment  = "apiVersion: apps/v1\nkind: Deployment\nmetadata: {" + metadata + "}\nspec: {replicas: %d}"
		autoscalers = "GET /apis/autoscaling/v1/namespaces/ns/horizontalpodautoscalers"
		list        = "{apiVersion: autoscaling/v1, kind: HorizontalPodAutoscalerList, items: [%s]}"
	)
	f := newFakeAPI(t, fmt.Sprintf(deployment, 2), oneDeployment)
	f.lists("/apis/apps/v1/deployments", metadata)
	f.answers.Store("GET /apis/apps/v1/namespaces/ns/deployments/web", fmt.Sprintf(deployment, 5))
	f.answers.Store("PATCH /apis/apps/v1/namespaces/ns/deployments/web", fmt.Sprintf(deployment, 2))
	f.answers.Store(autoscalers, fmt.Sprintf(list, "{spec: {scaleTargetRef: {kind: Deployment, name: web}}}"))
	if seen := f.survey(); !seen.Compared || len(seen.Edits)+len(seen.Remarks) > 0 {
		t.Fatalf("with an autoscaler, got %+v", seen)
	}
	f.answers.Store(autoscalers, fmt.Sprintf(list, ""))
	if seen := f.survey(); !slices.Equal(seen.Edits, []string{"deployments.apps ns/web .spec.replicas"}) {
		t.Errorf("without one, got %+v", seen)
	}
}

func TestFinalizerMayDeleteAVolumeInAnyNamespace(t *testing.T) {
	f := newFakeAPI(t, "", `"leftovers": [{"group": "helm.toolkit.fluxcd.io", "version": "v2", "resource": "helmreleases", "namespace": "flux-system", "name": "db"}]`)
	f.lists("/apis/helm.toolkit.fluxcd.io/v2/helmreleases", "name: db, namespace: flux-system, labels: {reckon/addon: app}, finalizers: [finalizers.fluxcd.io]")
	if seen := f.survey(); !seen.Leftovers || len(seen.Protected) > 0 {
		t.Fatalf("without volumes, got %+v", seen)
	}
	f.lists("/api/v1/persistentvolumeclaims", "name: data, namespace: shop")
	if seen := f.survey(); seen.Leftovers || !slices.Equal(seen.Protected, []string{"helmreleases.helm.toolkit.fluxcd.io flux-system/db"}) {
		t.Errorf("with one, got %+v", seen)
	}
}
