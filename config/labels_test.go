package config

import (
	"strings"
	"testing"
)

func tainted(taints string) string { return withWorkers("", worker("b", "b", "taints: "+taints)) }

func TestTaintsHaveOneFormAndOrder(t *testing.T) {
	got := mustParse(t, tainted("[z:NoSchedule, example.com/a=b:NoSchedule, {key: z, value: 01, effect: NoExecute}, {key: z, effect: NoSchedule}]"))
	equal(t, got.Nodes[1].Taints, []Taint{{"example.com/a", "b", "NoSchedule"}, {"z", "01", "NoExecute"}, {"z", "", "NoSchedule"}})
	equal(t, mustParse(t, tainted("a=:NoExecute")).Nodes[1].Taints, []Taint{{"a", "", "NoExecute"}})
}

func TestBadTaintsAreRefused(t *testing.T) {
	refusals{
		"no kubernetes": {withNodes(node("a", "a", "taints: [a:NoSchedule]")), "nodes[0].taints needs a kubernetes section"},
		"no effect":     {tainted("[a=b]"), `:6:53: nodes[1].taints[0]: "a=b" is not a taint; write key=value:Effect`},
		"no effect key": {tainted("[{key: a}]"), "nodes[1].taints[0].effect is missing"},
		"no key":        {tainted("[{effect: NoExecute}]"), "nodes[1].taints[0].key is missing"},
		"effect's case": {tainted("[a:noschedule]"), `did you mean "NoSchedule"?`},
		"key":           {tainted("[a b:NoSchedule]"), `"a b" is not a taint's name`},
		"value":         {tainted("[a=b=c:NoSchedule]"), `"b=c" is not a taint's value`},
		"two values":    {tainted("[a=b:NoSchedule, a=c:NoSchedule]"), "a:NoSchedule is given twice"},
		"reckon's":      {tainted("[node-role.kubernetes.io/control-plane:NoSchedule]"), "follows from the node's roles"},
		"Kubernetes'":   {tainted("[node.kubernetes.io/unschedulable:NoSchedule]"), "Kubernetes sets and lifts"},
	}.run(t)
}

func TestTaintsOfAnEtcdMemberAreAWarning(t *testing.T) {
	warnsOf(t, withWorkers("", node("b[1:2]", "b[1:2]", "taints: [a:NoSchedule]")), "no effect on a node that only runs etcd")
}

func TestOwnedLabelsAreRefusedOnKubernetesNodesOnly(t *testing.T) {
	for key := range strings.FieldsSeq(`node-role.kubernetes.io/control-plane node-role.kubernetes.io/worker
		kubernetes.io/hostname kubernetes.io/os kubernetes.io/arch`) {
		labels := "labels: {node-role.kubernetes.io/ingress: '', " + key + ": x}"
		refusals{key: {withWorkers("", worker("b", "b", labels)), "nodes[1].labels: " + key}}.run(t)
		mustParse(t, withNodes(node("a", "a", labels)))
	}
}
