package fsm

import (
	"encoding/json"
	"testing"

	"github.com/reckon/reckon/config"
)

// nodeSeen returns an observation of a host that has every service's files, and runs these. It reaches the API if it has an object.
func nodeSeen(machine string, unstable Service, object *NodeObject, running ...Service) *Observation {
	node := &NodeObservation{Files: Digests{}, Services: map[Service]Running{}, Object: object}
	for _, service := range Services {
		node.Files[service.Files()[0]] = "some"
	}
	for _, service := range running {
		node.Services[service] = Running{Loaded: Digests{service.Files()[0]: "some"}, Ready: true}
	}
	if unstable != "" {
		node.Stability = map[Service]Stability{unstable: Unstable}
	}
	return &Observation{MachineID: machine, Node: node}
}

func TestTurnsOfACrashLoopAreNoNews(t *testing.T) {
	ready, silent := &NodeObject{Exists: true, Ready: true}, &NodeObject{Exists: true}
	lagging := nodeSeen("a", "", ready, Containerd, Kubelet)
	lagging.Node.Stability = map[Service]Stability{Kubelet: Interrupted}
	for name, test := range map[string]struct {
		// down and up are what is seen of two hosts, in turns.
		down, up [2]*Observation
		news     bool
	}{
		"the kubelet":             {down: [2]*Observation{nodeSeen("a", Kubelet, silent, Containerd)}, up: [2]*Observation{nodeSeen("a", Kubelet, ready, Containerd, Kubelet)}},
		"a journal that lags":     {down: [2]*Observation{nodeSeen("a", Kubelet, silent, Containerd)}, up: [2]*Observation{lagging}},
		"containerd, and with it": {down: [2]*Observation{nodeSeen("a", Containerd, silent)}, up: [2]*Observation{nodeSeen("a", Containerd, ready, Containerd, Kubelet)}},
		"the balancer":            {down: [2]*Observation{nodeSeen("a", Balancer, nil, Kubelet)}, up: [2]*Observation{nodeSeen("a", Balancer, ready, Kubelet, Balancer)}},
		"the only API server, on a worker too": {
			down: [2]*Observation{nodeSeen("a", APIServer, nil, Kubelet), nodeSeen("b", "", nil, Kubelet)},
			up:   [2]*Observation{nodeSeen("a", APIServer, ready, Kubelet, APIServer, Scheduler), nodeSeen("b", "", ready, Kubelet)},
		},
		"one API server of two": {
			down: [2]*Observation{nodeSeen("a", APIServer, ready, Kubelet), nodeSeen("b", "", ready, Kubelet, APIServer)},
			up:   [2]*Observation{nodeSeen("a", APIServer, nil, Kubelet, APIServer)},
		},
		"an API server that stops beside the scheduler": {
			down: [2]*Observation{nodeSeen("a", Scheduler, ready, APIServer)}, up: [2]*Observation{nodeSeen("a", Scheduler, ready)}, news: true,
		},
	} {
		d := draftOf("ab")
		see := func(observations [2]*Observation) {
			for i, seen := range observations {
				if seen != nil {
					d.Observe(d.Hosts[i], seen)
				}
			}
		}
		see(test.down)
		before := d.Sequence
		see(test.up)
		if see(test.down); (d.Sequence != before) != test.news {
			t.Errorf("%s: %d events were recorded", name, d.Sequence-before)
		}
	}
}

func TestOnlySettingsThatPinVoidTheCheckpoints(t *testing.T) {
	pinning := func(kubelet string) string {
		var spec config.Kubernetes
		if err := json.Unmarshal([]byte("{"+kubelet+"}"), &spec.Kubelet); err != nil {
			t.Fatal(err)
		}
		return PinningOf(&spec, config.Node{})
	}
	const cpus, memory = `"cpuManagerPolicy": "static", `, `"memoryManagerPolicy": "Static", `
	for _, test := range []struct {
		was, is string
		voids   bool
	}{
		{``, `"cpuManagerPolicy": "none", "reservedSystemCPUs": "0"`, false},
		{``, cpus + `"reservedSystemCPUs": "0"`, true},
		{cpus + `"reservedSystemCPUs": "0"`, cpus + `"reservedSystemCPUs": "0-1"`, true},
		{cpus + `"kubeReserved": {"cpu": "1"}`, cpus + `"kubeReserved": {"cpu": "2"}`, true},
		{cpus + `"kubeReserved": {"cpu": "1"}`, cpus + `"kubeReserved": {"cpu": "1", "memory": "1Gi"}, "maxPods": 50`, false},
		{`"memoryManagerPolicy": "None"`, memory + `"reservedMemory": [{"numaNode": 0}]`, true},
		{memory + `"reservedMemory": [{"numaNode": 0}]`, memory + `"reservedMemory": [{"numaNode": 1}]`, true},
	} {
		if voids := pinning(test.was) != pinning(test.is); voids != test.voids {
			t.Errorf("from {%s} to {%s}: voids is %t", test.was, test.is, voids)
		}
	}
}
