package render

import (
	"github.com/reckon/reckon/fsm"
)

// Images returns those that a node needs in order to start.
func (f *Fleet) Images(node Node) []string {
	kubernetes := f.Spec.Kubernetes
	images := []string{kubernetes.PauseImage}
	own := func(name string) {
		images = append(images, kubernetes.ImageRepository+"/"+name+":v"+kubernetes.Version.String())
	}
	if kubernetes.Endpoint == "" {
		images = append(images, kubernetes.BalancerImage)
	}
	if !kubernetes.KubeProxy.Off("enabled") {
		own("kube-proxy")
	}
	if node.ControlPlane {
		for _, service := range fsm.ControlPlane {
			own(string(service))
		}
	}
	return images
}

// OfflineImages adds those that a node with a registry within reach pulls only if a pod comes to need them.
func (f *Fleet) OfflineImages(node Node) []string {
	return append(f.Images(node), f.Spec.Kubernetes.CoreDNSImage())
}
