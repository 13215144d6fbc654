package recovery

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"strings"
	"testing"

	"go.etcd.io/etcd/api/v3/mvccpb"

	"github.com/reckon/reckon/drivers/kubernetes"
)

func TestSelectorFindsKeysByKubectlsNames(t *testing.T) {
	keys := strings.Fields(`namespaces/shop namespaces/shop2 services/specs/shop/web services/endpoints/shop/web deployments/shop/web deployments/other/web
		ingress/shop/web networkpolicies/shop/web gateway.networking.k8s.io/gateways/shop/web other.io/gateways/shop/web minions/web`)
	for query, want := range map[string]string{
		"ns shop":                "namespaces/shop",
		"Service web":            "services/specs/shop/web",
		"deployment.apps web":    "deployments/shop/web",
		"ingress web":            "ingress/shop/web",
		"networkpolicy web":      "networkpolicies/shop/web",
		"gateway.other.io web":   "other.io/gateways/shop/web",
		"node web":               "minions/web",
		"endpoints web":          "services/endpoints/shop/web",
		"deployments not-listed": "",
	} {
		resource, name, _ := strings.Cut(query, " ")
		matches := Selector{"/registry/", "shop", resource, name}.Matcher()
		var got []string
		for _, key := range keys {
			if matches([]byte("/registry/" + key)) {
				got = append(got, key)
			}
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%s matches %v, want %s", query, got, want)
		}
	}
}

// These were written by the transformers of k8s.io/apiserver 0.37.
var encrypted = map[string]string{
	"aescbc":    "pkvqCDbenvjr39gGWcf/3u21dSZhlXaKf9oSoD8UhpfTB83lNb45QS4KCBWKsoxC",
	"aesgcm":    "sqYV+WT7pa5sLnLYb06XAfhgBMGww6uVELmDtB0UNmPz+n9AwWap1b7FM3g=",
	"secretbox": "lkOWGafTN65B68t8VQIA2fV2FxVLX3F4Qbr2i5SGFuzxIcGgbsM79lXsUY7IQaX2UreDCzTf5js=",
}

func TestEachProvidersValuesAreDecrypted(t *testing.T) {
	secret := base64.StdEncoding.EncodeToString(bytes.Repeat([]byte("k"), 32))
	for provider, text := range encrypted {
		key := kubernetes.EncryptionKey{Provider: provider, Name: "one", Secret: secret}
		sealed, _ := base64.StdEncoding.DecodeString(text)
		kv := &mvccpb.KeyValue{Key: []byte("/registry/secrets/shop/login"), Value: append([]byte(key.Prefix()), sealed...)}
		if plain, err := decrypt(kv, []kubernetes.EncryptionKey{key}); string(plain) != "sixteen letters!" {
			t.Errorf("%s gives %q and %v", provider, plain, err)
		}
		kv.Value = kv.Value[:len(key.Prefix())+5]
		if _, err := decrypt(kv, []kubernetes.EncryptionKey{key}); err == nil {
			t.Errorf("%s opens a value that is cut short", provider)
		}
	}
}

func TestWhatHasAnOwnerComesBeforeItAndWhatIsMadeAgainIsLeftOut(t *testing.T) {
	var stored []*mvccpb.KeyValue
	for _, line := range []string{
		"v1 ResourceQuota quota", "apps/v1 Deployment plain", "x.io/v1 Database db", "apps/v1 StatefulSet set db", "v1 Pod pod set", "v1 PersistentVolumeClaim ephemeral pod",
		"v1 Secret password db", "x.io/v1 Replica replica db", "x.io/v1 Disk disk replica", "v1 Event event", "v1 Namespace shop", "networking.k8s.io/v1 NetworkPolicy deny",
	} {
		f, owners := strings.Fields(line), ""
		if len(f) > 3 {
			owners = fmt.Sprintf(`{"uid": %q, "controller": true}`, f[3])
		}
		stored = append(stored, &mvccpb.KeyValue{Value: fmt.Appendf(nil,
			`{"apiVersion": %q, "kind": %q, "metadata": {"name": %q, "uid": %[3]q, "namespace": "shop", "ownerReferences": [%s]}}`, f[0], f[1], f[2], owners)})
	}
	n, err := ReadNamespace("shop", func(visit func(*mvccpb.KeyValue) error) error {
		for _, kv := range stored {
			_ = visit(kv)
		}
		return nil
	}, nil)
	if err != nil {
		t.Fatal(err)
	}
	var order []string
	for _, o := range n.objects {
		if n.whyLeftOut(o, 0) == "" {
			order = append(order, o.GetName())
		}
	}
	if got, want := strings.Join(order, " "), "shop deny password disk replica set db plain quota"; got != want {
		t.Errorf("the order is %s, want %s", got, want)
	}
}

func TestMisspeltKindIsNotBuiltIn(t *testing.T) {
	for want, resources := range map[bool]string{
		true:  "sts StatefulSet statefulsets.apps svc service node no ingress ep endpoints rc quota crd apiservice networkpolicy rolebinding.rbac",
		false: "stateflset stateflset.apps statefulset.batch database",
	} {
		for resource := range strings.FieldsSeq(resources) {
			if got := (Selector{Resource: resource}).IsBuiltIn(); got != want {
				t.Errorf("%s is built in: %t", resource, got)
			}
		}
	}
}
