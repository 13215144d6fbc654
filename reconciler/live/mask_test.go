package live

import (
	"slices"
	"testing"

	"github.com/reckon/reckon/config"
)

func TestSecretsAreFoundByTheirType(t *testing.T) {
	spec := &config.Cluster{
		Nodes:      []config.Node{{Labels: map[string]string{"env": "label"}, SSH: config.SSH{SudoPassword: config.Secret{Env: "sudo"}}}},
		Containerd: &config.Containerd{Registries: map[string]config.Registry{"a": {Password: config.Secret{Env: "registry"}}}},
		Tasks:      []config.Task{{Vars: config.Vars{"a": []byte(`{"env": "var"}`), "b": []byte(`"plain"`)}}},
		Addons:     []config.Addon{{Chart: &config.Chart{Values: config.Fields{"a": []byte(`{"env": "value"}`)}}}},
	}
	var names []string
	for _, secret := range Secrets(spec) {
		names = append(names, secret.Env)
	}
	if slices.Sort(names); !slices.Equal(names, []string{"registry", "sudo", "var"}) {
		t.Errorf("the secrets are %q", names)
	}
}
