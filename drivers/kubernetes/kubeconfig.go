package kubernetes

import (
	kubeconfig "k8s.io/client-go/tools/clientcmd/api/v1"
	"sigs.k8s.io/yaml"
)

// Access is a way into a cluster's API.
type Access struct {
	Cluster, User string
	// Servers are URLs. The first is the current context's; each other gets a context of its own.
	Servers              []Server
	CA, Certificate, Key []byte
}

// Server is an API server or a balancer.
type Server struct{ Name, URL string }

// Kubeconfig returns a kubeconfig that needs no other file.
func (a Access) Kubeconfig() ([]byte, error) {
	user := a.User + "@" + a.Cluster
	file := kubeconfig.Config{
		APIVersion: "v1", Kind: "Config", CurrentContext: a.Cluster,
		AuthInfos: []kubeconfig.NamedAuthInfo{{Name: user, AuthInfo: kubeconfig.AuthInfo{ClientCertificateData: a.Certificate, ClientKeyData: a.Key}}},
	}
	for i, server := range a.Servers {
		name := a.Cluster
		if i > 0 {
			name += "-" + server.Name
		}
		file.Clusters = append(file.Clusters, kubeconfig.NamedCluster{Name: name, Cluster: kubeconfig.Cluster{Server: server.URL, CertificateAuthorityData: a.CA}})
		file.Contexts = append(file.Contexts, kubeconfig.NamedContext{Name: name, Context: kubeconfig.Context{Cluster: name, AuthInfo: user}})
	}
	return yaml.Marshal(file)
}
