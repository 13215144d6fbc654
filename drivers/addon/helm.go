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
	"time"

	"helm.sh/helm/v4/pkg/action"
	"helm.sh/helm/v4/pkg/kube"
	"helm.sh/helm/v4/pkg/release"
	"helm.sh/helm/v4/pkg/release/common"
	releasev1 "helm.sh/helm/v4/pkg/release/v1"
	"helm.sh/helm/v4/pkg/storage/driver"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/cli-runtime/pkg/resource"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/yaml"
)

const (
	// hookTime is how long each of a chart's hooks may take, as with helm's own default.
	hookTime    = 5 * time.Minute
	keptHistory = 10
)

// Under Helm's own name, so that a later helm upgrade by hand meets no conflict.
func init() { kube.ManagedFieldsManager = "helm" }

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

func (c *Client) helm(namespace string) (*action.Configuration, error) {
	helm := action.NewConfiguration()
	helm.SetLogger(slog.DiscardHandler)
	if err := helm.Init(helmAccess{c, namespace}, namespace, "secret"); err != nil {
		return nil, err
	}
	helm.KubeClient, helm.Releases.MaxHistory = sparing{helm.KubeClient}, keptHistory
	return helm, nil
}

// sparing keeps Helm from deleting what is precious, be it of a hook, or of a release that someone else has made.
type sparing struct{ kube.Interface }

func dispensable(info *resource.Info) bool {
	return !reference{Group: info.Mapping.Resource.Group, Resource: info.Mapping.Resource.Resource}.precious(nil)
}

func (s sparing) Update(originals, targets kube.ResourceList, options ...kube.ClientUpdateOption) (*kube.Result, error) {
	return s.Interface.Update(originals.Filter(func(info *resource.Info) bool { return dispensable(info) || targets.Contains(info) }), targets, options...)
}

func (s sparing) Delete(resources kube.ResourceList, policy metav1.DeletionPropagation) (*kube.Result, []error) {
	if resources = resources.Filter(dispensable); len(resources) == 0 {
		return &kube.Result{}, nil
	}
	return s.Interface.Delete(resources, policy)
}

// release installs or upgrades the chart, whose CRDs have been applied. It returns its objects, also those that a failure may have left.
func (c *Client) release(ctx context.Context, source *Source) ([]reference, error) {
	if err := c.awaitKinds(ctx, source.objects); err != nil {
		return nil, err
	}
	helm, err := c.helm(source.namespace)
	if err != nil {
		return nil, err
	}
	upgrades, err := prepareHistory(helm, source.name)
	if err != nil {
		return nil, err
	}
	var made release.Releaser
	if upgrades {
		upgrade := action.NewUpgrade(helm)
		upgrade.Namespace, upgrade.PostRenderer, upgrade.WaitStrategy, upgrade.Timeout = source.namespace, marker(source.name), kube.HookOnlyStrategy, hookTime
		// Without ResetValues, an addon with no values would keep its earlier ones.
		upgrade.ServerSideApply, upgrade.ForceConflicts, upgrade.ResetValues, upgrade.MaxHistory = "true", true, true, keptHistory
		made, err = upgrade.RunWithContext(ctx, source.name, source.chart, source.values)
	} else {
		install := action.NewInstall(helm)
		install.Namespace, install.PostRenderer, install.WaitStrategy, install.Timeout = source.namespace, marker(source.name), kube.HookOnlyStrategy, hookTime
		install.ReleaseName, install.SkipCRDs, install.Replace, install.ServerSideApply, install.ForceConflicts = source.name, true, true, true, true
		made, err = install.RunWithContext(ctx, source.chart, source.values)
	}
	rendered, _ := made.(*releasev1.Release)
	if rendered == nil {
		return nil, err
	}
	objects, parseErr := parseObjects([]byte(rendered.Manifest))
	references, resolveErr := c.resolve(ctx, objects, source.namespace, err == nil)
	return references, cmp.Or(err, parseErr, resolveErr)
}

// giveToHelm marks objects as the release's, which Helm would otherwise refuse to touch.
func (c *Client) giveToHelm(ctx context.Context, source *Source, objects []reference) error {
	patch, err := json.Marshal(map[string]map[string]map[string]string{"metadata": {
		"labels":      {"app.kubernetes.io/managed-by": "Helm"},
		"annotations": {"meta.helm.sh/release-name": source.name, "meta.helm.sh/release-namespace": source.namespace},
	}})
	for _, object := range objects {
		if err == nil {
			_, err = c.metadata.Resource(object.resource()).Namespace(object.Namespace).Patch(ctx, object.Name, types.MergePatchType, patch, metav1.PatchOptions{})
		}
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

// uninstall removes the addon's release, if it has one.
func (c *Client) uninstall(name string, r *record) error {
	if r.Release == "" {
		return nil
	}
	helm, err := c.helm(r.Release)
	if err != nil {
		return err
	}
	uninstall := action.NewUninstall(helm)
	uninstall.WaitStrategy, uninstall.Timeout, uninstall.DeletionPropagation = kube.HookOnlyStrategy, hookTime, "background"
	if _, err := uninstall.Run(name); err != nil && !errors.Is(err, driver.ErrReleaseNotFound) {
		return fmt.Errorf("uninstall its release: %w", err)
	}
	r.Release = ""
	return nil
}

// marker labels a chart's objects with its addon.
type marker string

func (m marker) Run(rendered *bytes.Buffer) (*bytes.Buffer, error) {
	objects, err := parseObjects(rendered.Bytes())
	if err != nil {
		return nil, err
	}
	marked := new(bytes.Buffer)
	for _, o := range objects {
		mark(o, string(m))
		text, err := yaml.Marshal(o.Object)
		if err != nil {
			return nil, err
		}
		marked.WriteString("---\n")
		marked.Write(text)
	}
	return marked, nil
}
