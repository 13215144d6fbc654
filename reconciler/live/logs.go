package live

import (
	"encoding/json"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/drivers/logs"
	"github.com/reckon/reckon/drivers/ssh"
	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler"
)

// Log is the log of one of a host's services.
type Log struct {
	Service string
	Source  logs.Source
}

// LogsOf returns the logs of the services that a host has, or is to have. The first says most about the host.
func LogsOf(s *fsm.State, h *fsm.Host) (all []Log) {
	kubernetes := &config.Kubernetes{}
	if spec := s.Spec(); spec != nil && spec.Kubernetes != nil {
		kubernetes = spec.Kubernetes
	}
	folder := "/var/log/pods"
	_ = json.Unmarshal(kubernetes.KubeletOf(h.Config)["podLogsDir"], &folder) // it is seldom set
	add := func(service, unit string, pod fsm.Service) {
		all = append(all, Log{service, logs.Source{Unit: unit, Pod: string(pod), Node: h.ID.Name, PodLogs: folder}})
	}
	controlPlane := h.Config.Has(config.RoleControlPlane) || h.HasControlPlane()
	if controlPlane || h.Config.Has(config.RoleWorker) || h.HasNode() {
		add("kubelet", "kubelet.service", "")
		add("containerd", "containerd.service", "")
		add("balancer", "", fsm.Balancer)
	}
	if h.Config.Has(config.RoleEtcd) || s.HasMember(h) {
		add("etcd", "etcd.service", "etcd")
	}
	if controlPlane {
		for _, component := range []fsm.Service{fsm.APIServer, fsm.ControllerManager, fsm.Scheduler} {
			add(string(component), "", component)
		}
		if kubernetes.VirtualAddress.IsValid() || h.NodeSeen().Files[fsm.FileKeepalived] != "" {
			add("keepalived", "reckon-virtual-address.service", "")
		}
	}
	return all
}

// Remote returns the way to a host, for a command that has no [World].
func Remote(pool *ssh.Pool, h *fsm.Host) *ssh.Client {
	return pool.Client(sshTarget(reconciler.Target{Node: h.Config, HostKey: h.HostKey}))
}

// Explain gives the cause and the fix of a failure to reach a host, in the words of its block.
func Explain(h *fsm.Host, err error) string {
	failure := failureOf(h.ID.Name, err)
	return failure.Message + "; " + failure.Fix
}
