package addon

import (
	"sync"

	releasev1 "helm.sh/helm/v4/pkg/release/v1"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Memory spares a survey the reading of what has not changed since an earlier one, so that at rest it only lists metadata.
// Its zero value is ready for use, by several clients at once.
type Memory struct {
	releases    versioned[*releasev1.Release]
	rolledOut   versioned[struct{}]
	comparisons versioned[comparison]
}

// versioned holds, for each key, a value that is good for one version.
type versioned[T any] struct {
	mu      sync.Mutex
	entries map[string]entry[T]
}

type entry[T any] struct {
	version string
	value   T
}

func (v *versioned[T]) get(key, version string) (T, bool) {
	v.mu.Lock()
	defer v.mu.Unlock()
	found, ok := v.entries[key]
	return found.value, ok && found.version == version
}

func (v *versioned[T]) put(key, version string, value T) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.entries == nil {
		v.entries = map[string]entry[T]{}
	}
	v.entries[key] = entry[T]{version, value}
}

func versionOf(o meta.Object) string { return string(o.GetUID()) + "/" + o.GetResourceVersion() }
