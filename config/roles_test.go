package config

import (
	"strings"
	"testing"
)

func TestRolesHaveOneSpelling(t *testing.T) {
	got := mustParse(t, withWorkers("", "{name: b, address: b, roles: [worker, master, controlplane, control-plane]}"))
	equal(t, got.Nodes[1].Roles, []Role{RoleControlPlane, RoleWorker})
}

func TestRolesMustFitTheSections(t *testing.T) {
	without := func(role string) string { return strings.Replace(withKubernetes(""), "etcd, control-plane", role, 1) }
	refusals{
		"worker alone":     {withNodes(node("a", "a"), worker("b", "b")), ":6:36: the role worker needs a kubernetes section"},
		"master alone":     {withNodes("{name: a, address: a, roles: [etcd, master]}"), "the role master needs a kubernetes section"},
		"containerd alone": {minimal + "containerd: {version: 2.2.10}", ":5:1: containerd needs a kubernetes section"},
		"no control plane": {without("etcd, worker"), ":4:1: no node has the role control-plane"},
		"no etcd":          {without("control-plane"), "no node has the role etcd"},
		"misspelt":         {without("etcd, control_plane"), `did you mean "control-plane"?`},
		"bad address":      {strings.Replace(withKubernetes(""), "192.0.2.1", "192.0.2", 1), "is not an IP address"},
		"long name":        {withWorkers("", worker("b."+strings.Repeat("c", 62), "b")), "has 64 characters"},
	}.run(t)
}
