package addon

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strconv"

	"helm.sh/helm/v4/pkg/action"
	"helm.sh/helm/v4/pkg/kube"
	"helm.sh/helm/v4/pkg/release"
	"helm.sh/helm/v4/pkg/release/common"
	releasev1 "helm.sh/helm/v4/pkg/release/v1"
	"helm.sh/helm/v4/pkg/storage/driver"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/reckon/reckon/config"
)

// keptHistory is helm's own default.
const keptHistory = 10

// Under Helm's own name, so that a later helm upgrade by hand meets no conflict.
func init() { kube.ManagedFieldsManager = helmManager }

// helmAccess gives Helm the client's way to the API.
type helmAccess struct {
	*Client
	namespace string
}

func (a helmAccess) ToRESTConfig() (*rest.Config, error)    { return rest.CopyConfig(a.settings), nil }
func (a helmAccess) ToRESTMapper() (meta.RESTMapper, error) { return a.mapper, nil }
func (a helmAccess) ToDiscoveryClient() (discovery.CachedDiscoveryInterface, error) {
	return a.discovery, nil
}

func (a helmAccess) ToRawKubeConfigLoader() clientcmd.ClientConfig {
	return clientcmd.NewDefaultClientConfig(clientcmdapi.Config{}, &clientcmd.ConfigOverrides{Context: clientcmdapi.Context{Namespace: a.namespace}})
}

// helm returns a configuration with which Helm deletes none of some objects, and nothing protected.
func (c *Client) helm(ctx context.Context, namespace string, spared []reference) (*action.Configuration, error) {
	helm := action.NewConfiguration()
	helm.SetLogger(slog.DiscardHandler)
	if err := helm.Init(helmAccess{c, namespace}, namespace, "secret"); err != nil {
		return nil, err
	}
	helm.KubeClient, helm.Releases.MaxHistory = guarded{helm.KubeClient, ctx, c, spared}, keptHistory
	return helm, nil
}

// release installs or upgrades the chart, whose CRDs have been applied. It returns its objects, also those that a failure may have left.
func (c *Client) release(ctx context.Context, source *Source, r *record, records map[string]*record) ([]reference, error) {
	if err := c.awaitKinds(ctx, source.objects); err != nil {
		return nil, err
	}
	spared := heldByOthers(records, source.Name)
	for other := range c.file.Addons {
		if other != source.Name && !c.settled(records, other) {
			// What the chart drops may be on its way there. If not, it is pruned later.
			spared = append(spared, r.Objects...)
			break
		}
	}
	helm, err := c.helm(ctx, source.Namespace, spared)
	if err != nil {
		return nil, err
	}
	upgrades, err := prepareHistory(helm, source.Name)
	if err != nil {
		return nil, err
	}
	serverSide, marks := !source.Chart.ClientSide(), map[string]string{label: source.Name}
	claim := postRenderer(func(o object) error {
		mark(o, source.Name)
		return c.inherit(ctx, source, o, records)
	})
	var made release.Releaser
	if upgrades {
		upgrade := action.NewUpgrade(helm)
		upgrade.Namespace, upgrade.Labels, upgrade.PostRenderer = source.Namespace, marks, claim
		upgrade.WaitStrategy, upgrade.Timeout = kube.HookOnlyStrategy, source.TimeLimit()
		upgrade.ServerSideApply, upgrade.ForceConflicts = strconv.FormatBool(serverSide), serverSide
		// Without ResetValues, an addon with no values would keep its earlier ones.
		upgrade.ResetValues, upgrade.MaxHistory = true, keptHistory
		made, err = upgrade.RunWithContext(ctx, source.Name, source.chart, source.values)
	} else {
		install := action.NewInstall(helm)
		install.Namespace, install.Labels, install.PostRenderer = source.Namespace, marks, claim
		install.WaitStrategy, install.Timeout = kube.HookOnlyStrategy, source.TimeLimit()
		install.ServerSideApply, install.ForceConflicts = serverSide, serverSide
		install.ReleaseName, install.SkipCRDs, install.Replace = source.Name, true, true
		made, err = install.RunWithContext(ctx, source.chart, source.values)
	}
	rendered, _ := made.(*releasev1.Release)
	if rendered == nil {
		return nil, err
	}
	if err == nil {
		r.Revision = rendered.Version
	}
	objects, parseErr := parseObjects([]byte(rendered.Manifest))
	references, resolveErr := c.resolve(ctx, objects, source.Namespace, err == nil)
	return references, cmp.Or(err, parseErr, resolveErr)
}

// inherit gives the release an object that this addon has had in another form, or that another addon is giving up.
func (c *Client) inherit(ctx context.Context, source *Source, o object, records map[string]*record) error {
	for name, r := range records {
		if name != source.Name && c.settled(records, name) {
			// It has given up only its leftovers.
			r = &record{Leftovers: r.Leftovers}
		}
		for _, had := range slices.Concat(r.Objects, r.Leftovers) {
			if had.Name != o.GetName() || had.Group != o.GroupVersionKind().Group || had.Namespace != "" && had.Namespace != cmp.Or(o.GetNamespace(), source.Namespace) {
				continue
			}
			if kind, _ := c.mapper.KindFor(had.resource()); kind.Kind != o.GetKind() {
				continue
			}
			found, err := c.metadata.Resource(had.resource()).Namespace(had.Namespace).Get(ctx, had.Name, metav1.GetOptions{})
			if err != nil || !ours(found) || found.Annotations[releaseName] == source.Name && found.Annotations[releaseNamespace] == source.Namespace {
				return client.IgnoreNotFound(err)
			}
			return c.giveToHelm(ctx, source, had)
		}
	}
	return nil
}

// Helm refuses to touch an object that lacks these annotations.
const releaseName, releaseNamespace = "meta.helm.sh/release-name", "meta.helm.sh/release-namespace"

// markAsHelm adds what Helm adds to each object of a release.
func markAsHelm(o object, name, namespace string) {
	o.SetLabels(labels.Merge(o.GetLabels(), labels.Set{"app.kubernetes.io/managed-by": "Helm"}))
	o.SetAnnotations(labels.Merge(o.GetAnnotations(), labels.Set{releaseName: name, releaseNamespace: namespace}))
}

func (c *Client) giveToHelm(ctx context.Context, source *Source, r reference) error {
	marks := new(unstructured.Unstructured)
	markAsHelm(marks, source.Name, source.Namespace)
	patch, err := json.Marshal(marks.Object)
	if err == nil {
		_, err = c.metadata.Resource(r.resource()).Namespace(r.Namespace).Patch(ctx, r.Name, types.MergePatchType, patch, metav1.PatchOptions{FieldManager: helmManager})
	}
	return err
}

// prepareHistory reports whether the release is there to be upgraded. One that
// a crash left pending is marked as failed, since Helm would never touch it again.
func prepareHistory(helm *action.Configuration, name string) (deployed bool, _ error) {
	history, err := helm.Releases.History(name)
	if errors.Is(err, driver.ErrReleaseNotFound) {
		return false, nil
	}
	slices.SortFunc(history, func(a, b release.Releaser) int {
		return a.(*releasev1.Release).Version - b.(*releasev1.Release).Version
	})
	for _, entry := range history {
		r := entry.(*releasev1.Release)
		if r.Info.Status.IsPending() || r.Info.Status == common.StatusUninstalling {
			r.SetStatus(common.StatusFailed, "Interrupted")
			err = errors.Join(err, helm.Releases.Update(r))
		}
		deployed = r.Info.Status == common.StatusDeployed || r.Info.Status == common.StatusSuperseded || deployed && r.Info.Status != common.StatusUninstalled
	}
	return deployed, err
}

// uninstall removes the addon's release, if it has one, but for some of its objects.
func (c *Client) uninstall(ctx context.Context, name string, r *record, spared []reference, withHooks bool) error {
	if r.Release == "" {
		return nil
	}
	last, err := c.newLister().lastRelease(ctx, r.Release, name)
	if err != nil {
		return err
	}
	if last != nil && r.made(last) {
		helm, err := c.helm(ctx, r.Release, spared)
		if err != nil {
			return err
		}
		uninstall := action.NewUninstall(helm)
		uninstall.WaitStrategy, uninstall.Timeout = kube.HookOnlyStrategy, config.Addon{Timeout: r.Timeout}.TimeLimit()
		uninstall.DisableHooks, uninstall.DeletionPropagation = !withHooks, "background"
		if _, err := uninstall.Run(name); err != nil && !errors.Is(err, driver.ErrReleaseNotFound) {
			return fmt.Errorf("uninstall its release: %w", err)
		}
	}
	r.Release, r.Revision = "", 0
	return nil
}

// postRenderer is shown each of a chart's objects, and may change it.
type postRenderer func(object) error

func (visit postRenderer) Run(rendered *bytes.Buffer) (*bytes.Buffer, error) {
	objects, err := parseObjects(rendered.Bytes())
	if err != nil {
		return nil, err
	}
	changed := new(bytes.Buffer)
	for _, o := range objects {
		if err := visit(o); err != nil {
			return nil, err
		}
		text, err := yaml.Marshal(o.Object)
		if err != nil {
			return nil, err
		}
		changed.WriteString("---\n")
		changed.Write(text)
	}
	return changed, nil
}
