package recovery

import (
	"fmt"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"github.com/reckon/reckon/drivers/kubernetes"
)

// requestTime covers admission webhooks, which may take 30 s.
const requestTime = time.Minute

// api reaches objects of any kind, as seen from one namespace.
type api struct {
	namespace string
	dynamic   dynamic.Interface
	discovery discovery.DiscoveryInterface
	served    map[schema.GroupVersion][]meta.APIResource
}

func newAPI(client *kubernetes.Client, namespace string) (a *api, err error) {
	url, transport := client.Endpoint()
	settings := &rest.Config{Host: url, Transport: transport, UserAgent: "reckon", QPS: -1, Timeout: requestTime, WarningHandler: rest.NoWarnings{}}
	a = &api{namespace: namespace, served: map[schema.GroupVersion][]meta.APIResource{}}
	if a.dynamic, err = dynamic.NewForConfig(settings); err != nil {
		return nil, err
	}
	a.discovery, err = discovery.NewDiscoveryClientForConfig(settings)
	return a, err
}

// unknownKindError means that the cluster does not serve a kind in that version.
type unknownKindError struct{ schema.GroupVersionKind }

func (e unknownKindError) Error() string {
	return fmt.Sprintf("the cluster has no kind %s in %s; install its CustomResourceDefinition, and recover again", e.Kind, e.GroupVersion())
}

func (a *api) resource(kind schema.GroupVersionKind) (dynamic.ResourceInterface, error) {
	version := kind.GroupVersion()
	if _, known := a.served[version]; !known {
		list, err := a.discovery.ServerResourcesForGroupVersion(version.String())
		if err != nil && !apierrors.IsNotFound(err) {
			return nil, err
		}
		if a.served[version] = nil; err == nil {
			a.served[version] = list.APIResources
		}
	}
	for _, resource := range a.served[version] {
		if resource.Kind != kind.Kind || strings.Contains(resource.Name, "/") {
			continue
		}
		if resource.Namespaced {
			return a.dynamic.Resource(version.WithResource(resource.Name)).Namespace(a.namespace), nil
		}
		return a.dynamic.Resource(version.WithResource(resource.Name)), nil
	}
	return nil, unknownKindError{kind}
}

// hasStatus reports whether the status of a kind, whose resource has been looked up, is a subresource. An update then leaves it as it is.
func (a *api) hasStatus(kind schema.GroupVersionKind) bool {
	return slices.ContainsFunc(a.served[kind.GroupVersion()], func(resource meta.APIResource) bool {
		return resource.Kind == kind.Kind && strings.HasSuffix(resource.Name, "/status")
	})
}
