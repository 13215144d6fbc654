package addon

import (
	"fmt"
	"strings"
	"testing"

	chart "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/kube"
	core "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/drivers/kubernetes"
)

const recordsPath = "/api/v1/namespaces/kube-system/configmaps"

// takesApplies has the API serve Services, and accept namespaces and records.
func (f *fakeAPI) takesApplies() {
	f.answers.Store("POST "+recordsPath, echoed)
	f.answers.Store("POST /api/v1/namespaces", "{apiVersion: v1, kind: Namespace}")
	f.answers.Store("PATCH /api/v1/namespaces/ns", "{apiVersion: meta.k8s.io/v1, kind: PartialObjectMetadata}")
	f.answers.Store("GET /api", "{kind: APIVersions, versions: [v1]}")
	f.answers.Store("GET /apis", "{kind: APIGroupList}")
	f.answers.Store("GET /api/v1", "{kind: APIResourceList, groupVersion: v1, resources: [{name: services, kind: Service, namespaced: true}]}")
}

func TestReleaseByHandAfterAFailedInstallIsForeign(t *testing.T) {
	addon := config.Addon{Name: "app", Namespace: "ns", Chart: new(config.Chart)}
	for before, c := range map[string]struct {
		record   string
		released bool
		want     string
	}{
		"nothing":                             {`"objects": []`, false, "release ns/app"},
		"a failure under the first release":   {`"release": "ns"`, false, "release ns/app"},
		"the first release's own, unlabelled": {`"release": "ns"`, true, ""},
	} {
		f := newFakeAPI(t, "", c.record)
		install := func() {
			f.lists("/api/v1/namespaces/ns/secrets", "name: v1, namespace: ns, labels: {version: '1', status: deployed}")
			f.answers.Store("GET /api/v1/namespaces/ns/secrets/v1", "{apiVersion: v1, kind: Secret}")
		}
		if f.takesApplies(); c.released {
			install()
		}
		if f.client.Apply(t.Context(), kubernetes.Fence{}, &Source{Addon: addon, chart: new(chart.Chart)}, nil) == nil {
			t.Fatal("an empty chart was installed")
		}
		var saved core.ConfigMap
		_, _, err := scheme.Codecs.UniversalDeserializer().Decode(f.written.Load().([]byte), nil, &saved)
		must(t, err)
		f.answers.Store("GET "+recordsPath, fmt.Sprintf("{apiVersion: v1, kind: ConfigMapList, items: [{metadata: {labels: {%s: app}}, data: {record: '%s'}}]}", recordLabel, saved.Data[recordKey]))
		install()
		if f.client.file.Addons["app"] = (Wanted{addon, "c"}); f.survey().Foreign != c.want {
			t.Errorf("after %s: got %+v", before, f.survey())
		}
	}
}

// refusing is a Helm whose every update fails.
type refusing struct{ kube.Interface }

func (refusing) Update(_, _ kube.ResourceList, _ ...kube.ClientUpdateOption) (*kube.Result, error) {
	return nil, fmt.Errorf("it is %s", invalid)
}

func TestRefusedApplyNamesTheHandEditInItsWay(t *testing.T) {
	const path, service = " /api/v1/namespaces/ns/services/web", "apiVersion: v1\nkind: Service\nmetadata: {name: web, %s}\nspec: {ports: [{port: %d}]}"
	f := newFakeAPI(t, "", `"objects": []`)
	f.takesApplies()
	f.answers.Store("PATCH"+path, invalid)
	f.answers.Store("GET"+path, fmt.Sprintf(service, `managedFields: [{manager: kubectl-edit, fieldsV1: {'f:spec': {'f:ports': {'k:{"port":81}': {}}}}}]`, 81))
	source := &Source{Addon: f.client.file.Addons["app"].Addon}
	must(t, source.add("app.yaml", fmt.Appendf(nil, service, "", 80)))
	mapping, err := f.client.mapper.RESTMapping(source.objects[0].GroupVersionKind().GroupKind())
	must(t, err)
	targets := kube.ResourceList{{Mapping: mapping, Namespace: "ns", Name: "web", Object: source.objects[0]}}
	_, ofChart := guarded{refusing{}, t.Context(), f.client, nil}.Update(targets, targets)
	for _, err := range []error{ofChart, f.client.Apply(t.Context(), kubernetes.Fence{}, source, nil)} {
		if !strings.Contains(fmt.Sprint(err), "services ns/web .spec.ports[port=81]") {
			t.Errorf("got %v", err)
		}
	}
}
