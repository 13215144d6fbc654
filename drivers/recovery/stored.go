package recovery

import (
	"bytes"
	"cmp"
	"crypto/aes"
	"crypto/cipher"
	"encoding/base64"
	"errors"
	"maps"
	"slices"
	"strings"

	"go.etcd.io/etcd/api/v3/mvccpb"
	"golang.org/x/crypto/nacl/secretbox"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/reckon/reckon/drivers/kubernetes"
)

// Selector picks objects by their keys in etcd, which are PREFIX/[GROUP/]RESOURCE/[NAMESPACE/]NAME.
type Selector struct {
	// Prefix ends in a slash.
	Prefix, Namespace string
	// Resource and Name are as for kubectl. Without them, it is the namespace and all that is in it.
	Resource, Name string
}

// folders has the short names that kubectl takes, and the resources that etcd has under other names.
var folders = map[string]string{
	"ns": "namespaces", "po": "pods", "deploy": "deployments", "sts": "statefulsets", "ds": "daemonsets", "rs": "replicasets", "cj": "cronjobs",
	"cm": "configmaps", "sa": "serviceaccounts", "pv": "persistentvolumes", "pvc": "persistentvolumeclaims", "netpol": "networkpolicies",
	"hpa": "horizontalpodautoscalers", "pdb": "poddisruptionbudgets", "crd": "customresourcedefinitions", "sc": "storageclasses",
	"svc": "specs", "services": "specs", "no": "minions", "nodes": "minions", "ing": "ingress", "ingresses": "ingress",
	"ep": "endpoints", "rc": "controllers", "replicationcontrollers": "controllers", "quota": "resourcequotas",
}

// names returns the folders that the resource may be in, and the start of its group.
func (s Selector) names() (names []string, group string) {
	word, group, _ := strings.Cut(strings.ToLower(s.Resource), ".")
	plural, _ := meta.UnsafeGuessKindToResource(schema.GroupVersionKind{Kind: word})
	// The guess makes "gatewaies" of "gateway".
	names = []string{word, word + "s", plural.Resource, folders[word], folders[plural.Resource]}
	return slices.DeleteFunc(names, func(name string) bool { return name == "" }), group
}

// IsBuiltIn reports whether the resource is one that Kubernetes has without a definition.
func (s Selector) IsBuiltIn() bool {
	names, group := s.names()
	// The client's scheme lacks these two.
	kinds := []schema.GroupVersionKind{{Group: "apiextensions.k8s.io", Kind: "CustomResourceDefinition"}, {Group: "apiregistration.k8s.io", Kind: "APIService"}}
	return slices.ContainsFunc(slices.AppendSeq(kinds, maps.Keys(scheme.Scheme.AllKnownTypes())), func(kind schema.GroupVersionKind) bool {
		plural, _ := meta.UnsafeGuessKindToResource(kind)
		return slices.Contains(names, cmp.Or(folders[plural.Resource], plural.Resource)) && strings.HasPrefix(kind.Group, group)
	})
}

// Locator returns a test of whether a key is of the resource, in whichever namespace and with whichever name.
func (s Selector) Locator() func(key []byte) (namespace, name string, ok bool) {
	names, group := s.names()
	return func(key []byte) (namespace, name string, ok bool) {
		rest, ok := strings.CutPrefix(string(key), s.Prefix)
		parts := strings.Split(rest, "/")
		switch last := len(parts) - 1; {
		case ok && isFolder(parts[:last], names, group):
			return "", parts[last], true
		case ok && last > 1 && isFolder(parts[:last-1], names, group):
			return parts[last-1], parts[last], true
		}
		return "", "", false
	}
}

// Built-in resources have no group in their keys.
func isFolder(folder, names []string, group string) bool {
	return len(folder) > 0 && slices.Contains(names, folder[len(folder)-1]) && (group == "" || len(folder) == 1 || strings.HasPrefix(folder[0], group))
}

// Matcher returns a test of keys. It may also pass a cluster's object whose resource has the namespace's name.
func (s Selector) Matcher() func(key []byte) bool {
	names, group := s.names()
	prefix, own := []byte(s.Prefix), "namespaces/"+s.Namespace
	return func(key []byte) bool {
		rest, ok := bytes.CutPrefix(key, prefix)
		if !ok || !bytes.HasSuffix(rest, []byte(s.Name)) {
			return false
		}
		parts := strings.Split(string(rest), "/")
		folder, name := parts[:len(parts)-1], parts[len(parts)-1]
		inNamespace := len(folder) > 1 && folder[len(folder)-1] == s.Namespace
		if s.Resource == "" {
			return inNamespace || string(rest) == own
		}
		if inNamespace {
			folder = folder[:len(folder)-1]
		}
		return name == s.Name && isFolder(folder, names, group)
	}
}

// BeingDeleted reports whether a value in etcd is an object whose deletion has been asked for. An encrypted one never is.
func BeingDeleted(kv *mvccpb.KeyValue) bool {
	object, err := decode(kv, nil)
	return err == nil && object.GetDeletionTimestamp() != nil
}

// decode reads an object as the API server stores it: perhaps encrypted, and then as protobuf or, for a custom resource, as JSON.
func decode(kv *mvccpb.KeyValue, keys []kubernetes.EncryptionKey) (*unstructured.Unstructured, error) {
	value, err := decrypt(kv, keys)
	if err != nil {
		return nil, err
	}
	// A decoder's error may quote a Secret.
	errUnreadable := errors.New("it is stored in a form that reckon cannot read")
	object := new(unstructured.Unstructured)
	if bytes.HasPrefix(value, []byte("{")) {
		if object.UnmarshalJSON(value) != nil {
			return nil, errUnreadable
		}
		return object, nil
	}
	typed, kind, err := scheme.Codecs.UniversalDeserializer().Decode(value, nil, nil)
	if err == nil {
		object.Object, err = runtime.DefaultUnstructuredConverter.ToUnstructured(typed)
	}
	if err != nil {
		return nil, errUnreadable
	}
	object.SetGroupVersionKind(*kind)
	return object, nil
}

func decrypt(kv *mvccpb.KeyValue, keys []kubernetes.EncryptionKey) ([]byte, error) {
	if !bytes.HasPrefix(kv.Value, []byte("k8s:enc:")) {
		return kv.Value, nil
	}
	for _, key := range keys {
		if sealed, ok := bytes.CutPrefix(kv.Value, []byte(key.Prefix())); ok {
			if plain, ok := open(key, sealed, kv.Key); ok {
				return plain, nil
			}
		}
	}
	return nil, errors.New("it is encrypted with a key that reckon does not have, such as one of a KMS")
}

// open reads what the providers in k8s.io/apiserver/pkg/storage/value/encrypt write: a nonce, and then the ciphertext.
func open(key kubernetes.EncryptionKey, sealed, etcdKey []byte) (plain []byte, ok bool) {
	const boxNonce, boxKey, gcmNonce = 24, 32, 12
	secret, _ := base64.StdEncoding.DecodeString(key.Secret) // one that is cut short opens nothing
	block, notAES := aes.NewCipher(secret)
	switch {
	case key.Provider == "secretbox" && len(secret) == boxKey && len(sealed) >= boxNonce:
		return secretbox.Open(nil, sealed[boxNonce:], (*[boxNonce]byte)(sealed), (*[boxKey]byte)(secret))
	case key.Provider == "aesgcm" && notAES == nil && len(sealed) >= gcmNonce:
		gcm, err := cipher.NewGCM(block)
		if err == nil {
			plain, err = gcm.Open(nil, sealed[:gcmNonce], sealed[gcmNonce:], etcdKey)
		}
		return plain, err == nil
	case key.Provider == "aescbc" && notAES == nil && len(sealed) > aes.BlockSize && len(sealed)%aes.BlockSize == 0:
		plain = make([]byte, len(sealed)-aes.BlockSize)
		cipher.NewCBCDecrypter(block, sealed[:aes.BlockSize]).CryptBlocks(plain, sealed[aes.BlockSize:])
		padding := plain[len(plain)-1]
		return bytes.CutSuffix(plain, bytes.Repeat([]byte{padding}, int(padding)))
	}
	return nil, false
}
