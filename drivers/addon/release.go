package addon

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"helm.sh/helm/v4/pkg/release/common"
	releasev1 "helm.sh/helm/v4/pkg/release/v1"
	"helm.sh/helm/v4/pkg/storage/driver"
	core "k8s.io/api/core/v1"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/reckon/reckon/config"
)

// lastRelease returns the last revision of a release without its chart, or nil if it is not installed. It is shared, and must not be changed.
func (c lister) lastRelease(ctx context.Context, namespace, name string) (*releasev1.Release, error) {
	history, err := c.list(ctx, question{core.SchemeGroupVersion.WithResource("secrets"), namespace, "owner=helm,name=" + name})
	if len(history) == 0 {
		return nil, err
	}
	number := func(revision *meta.PartialObjectMetadata) int {
		n, _ := strconv.Atoi(revision.Labels["version"]) // Helm has written it
		return n
	}
	last := slices.MaxFunc(slices.Collect(maps.Values(history)), func(a, b *meta.PartialObjectMetadata) int { return number(a) - number(b) })
	if last.Labels["status"] == common.StatusUninstalled.String() {
		return nil, nil
	}
	key, version := namespace+"/"+name, versionOf(last)
	if known, ok := c.memory.releases.get(key, version); ok {
		return known, nil
	}
	read := &releasev1.Release{Name: name, Namespace: namespace, Version: number(last), Labels: marksOf(history), Info: &releasev1.Info{Status: common.Status(last.Labels["status"])}}
	// One that is damaged must not keep the rest of the cluster from being observed. Helm will say so when it is next upgraded.
	if stored, err := driver.NewSecrets(c.core.Secrets(namespace)).Get(last.Name); err == nil {
		whole := stored.(*releasev1.Release)
		read.Config, read.Manifest, read.Hooks = whole.Config, whole.Manifest, whole.Hooks
	} else if !strings.Contains(err.Error(), "failed to decode") {
		return nil, fmt.Errorf("read the release %s: %w", key, err)
	}
	c.memory.releases.put(key, version, read)
	return read, nil
}

// marksOf returns the addon's label if any revision of a release has it. A rollback
// copies the labels of an earlier one, which may be from before the release was marked.
func marksOf(history map[string]*meta.PartialObjectMetadata) map[string]string {
	for _, revision := range history {
		if addon := revision.Labels[label]; addon != "" {
			return map[string]string{label: addon}
		}
	}
	return nil
}

func nameOf(r *releasev1.Release) string { return "release " + r.Namespace + "/" + r.Name }

// made reports whether a release is the addon's own.
func (r *record) made(last *releasev1.Release) bool {
	return last.Labels[label] != "" || r.madeUnmarked(last)
}

// madeUnmarked reports whether the first release of reckon made it, which put no label on those.
func (r *record) madeUnmarked(last *releasev1.Release) bool {
	return last != nil && last.Labels[label] == "" && r.Release == last.Namespace && r.Revision == 0 && !r.Marked
}

// foreignRelease names a release that has the place of the addon's, and that someone else has installed.
func (c lister) foreignRelease(ctx context.Context, addon config.Addon, r *record) (string, error) {
	if addon.Chart == nil {
		return "", nil
	}
	last, err := c.lastRelease(ctx, addon.Namespace, addon.Name)
	if last == nil || r.made(last) {
		return "", err
	}
	return nameOf(last), nil
}

// overridden reports whether someone has made a revision of the release since reckon's last.
func (r *record) overridden(last *releasev1.Release) bool {
	return last != nil && !last.Info.Status.IsPending() && r.Revision != 0 && last.Version != r.Revision
}

// outdated says why a release that was made from the file as it is must be upgraded all the same.
//
// Helm keeps a release's values in a Secret. Secrets are compared with those, so that no digest of one is stored anywhere.
func outdated(chart *config.Chart, r *record, last *releasev1.Release) string {
	switch {
	case last == nil && r.Revision != 0:
		return "its release is gone"
	case last == nil || last.Info.Status.IsPending():
		return ""
	case r.overridden(last):
		return "someone has upgraded its release, or rolled it back"
	}
	for _, path := range slices.Sorted(maps.Keys(chart.SecretValues)) {
		// A file is empty for a moment as it is rewritten. Helm stores JSON, which replaces each byte that is not UTF-8.
		value, _ := chart.SecretValues[path].Read()
		if released, found, _ := unstructured.NestedString(last.Config, strings.Split(path, ".")...); found && value != "" && string([]rune(value)) != released {
			return "the secret value " + path + " has changed"
		}
	}
	return ""
}
