package addon

import (
	"bytes"
	"context"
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
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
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
	return helm, helm.Init(helmAccess{c, namespace}, namespace, "secret")
}

// release installs or upgrades the chart, whose CRDs have been applied, and returns its objects.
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
	if err != nil {
		return nil, err
	}
	objects, err := parseObjects([]byte(made.(*releasev1.Release).Manifest))
	if err != nil {
		return nil, err
	}
	return c.resolve(ctx, objects, source.namespace, true)
}

// prepareHistory reports whether the release has ever been deployed. One that
// a crash left pending is marked as failed, since Helm would never touch it again.
func prepareHistory(helm *action.Configuration, name string) (deployed bool, _ error) {
	history, err := helm.Releases.History(name)
	if errors.Is(err, driver.ErrReleaseNotFound) {
		return false, nil
	}
	for _, entry := range history {
		r := entry.(*releasev1.Release)
		if r.Info.Status.IsPending() || r.Info.Status == common.StatusUninstalling {
			r.SetStatus(common.StatusFailed, "Interrupted")
			err = errors.Join(err, helm.Releases.Update(r))
		}
		deployed = deployed || r.Info.Status == common.StatusDeployed || r.Info.Status == common.StatusSuperseded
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
	uninstall.IgnoreNotFound, uninstall.WaitStrategy, uninstall.Timeout, uninstall.DeletionPropagation = true, kube.HookOnlyStrategy, hookTime, "background"
	if _, err := uninstall.Run(name); err != nil {
		return fmt.Errorf("uninstall its release: %w", err)
	}
	r.Release = ""
	return nil
}

// marker labels a chart's objects with its addon, and keeps Helm from deleting the precious ones.
type marker string

func (m marker) Run(rendered *bytes.Buffer) (*bytes.Buffer, error) {
	objects, err := parseObjects(rendered.Bytes())
	if err != nil {
		return nil, err
	}
	marked := new(bytes.Buffer)
	for _, o := range objects {
		mark(o, string(m))
		if slices.Contains([]string{"Namespace", "PersistentVolumeClaim", "PersistentVolume", crdKind}, o.GetKind()) {
			if err := unstructured.SetNestedMap(o.Object, withKey(o, "annotations", kube.ResourcePolicyAnno, kube.KeepPolicy), "metadata", "annotations"); err != nil {
				return nil, err
			}
		}
		text, err := yaml.Marshal(o.Object)
		if err != nil {
			return nil, err
		}
		marked.WriteString("---\n")
		marked.Write(text)
	}
	return marked, nil
}
