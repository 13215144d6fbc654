package plan

import (
	"strings"

	"github.com/reckon/reckon/fsm"
)

// From this minor version on, the kubelet refuses cgroup v1 unless it is told otherwise.
const cgroupV2Minor = 35

// checkNode raises the blocks that speak against a host as a node.
func (p *planner) checkNode(h *fsm.Host) {
	found := h.NodeSeen().Preflight
	if len(found.MissingTools) > 0 {
		p.block(h.ID, reasonMissingTools, "it lacks "+strings.Join(found.MissingTools, ", "), "install the packages in brackets")
	}
	kubernetes := p.spec.Kubernetes
	if found.CgroupV1 && kubernetes.Version.Minor >= cgroupV2Minor && !kubernetes.Kubelet.Off("failCgroupV1") {
		p.block(h.ID, reasonUnsupportedHost, "it has cgroup v1, which Kubernetes "+kubernetes.Version.String()+" refuses",
			"boot it with systemd.unified_cgroup_hierarchy=1, or set kubernetes.kubelet.failCgroupV1 to false")
	}
	// The rest are reasons not to join, and no reason to leave a node unmended.
	if h.Node.Started {
		return
	}
	switch {
	case h.Node.Touched:
	case found.Kubernetes != "":
		p.block(h.ID, reasonForeignKubernetes, "it is, or was, a node of another Kubernetes cluster: it has "+found.Kubernetes,
			"reckon touches only what it made: run kubeadm reset on it and remove its kubelet, or use another host")
	case found.Runtime != "":
		p.block(h.ID, reasonForeignRuntime, "it already has a container runtime, "+found.Runtime+", whose settings reckon would have to overrule",
			"remove that runtime's package, or use another host; what lies in /etc/containerd/conf.d stays in effect")
	default:
		p.checkPorts(h, found.BusyPorts)
	}
	if found.LowDisk {
		p.block(h.ID, reasonLowDisk, "the filesystem of /var/lib has less than 2 GiB free", "make room there")
	}
	p.checkClock(h)
	if !h.NodeSeen().IP.IsValid() {
		p.blockOnAddress(h)
	}
	if found.SELinux {
		p.block(h.ID, reasonSELinux, "SELinux is enforcing, and has no policy for containers",
			"install container-selinux, or set SELINUX=permissive in /etc/selinux/config and run setenforce 0")
	}
	if len(found.ClosedPorts) > 0 {
		p.block(h.ID, reasonFirewall, found.Firewall+" shuts out "+strings.Join(found.ClosedPorts, ", "), "on the host: "+firewallFix(found))
	}
}

// firewallFix returns the commands that open the ports. How far to open a host is not for reckon to decide unasked.
func firewallFix(found fsm.NodePreflight) string {
	var commands []string
	for _, closed := range found.ClosedPorts {
		switch isPort := strings.HasSuffix(closed, "p"); {
		case found.Firewall == "ufw":
			commands = append(commands, "ufw allow "+closed)
		case isPort:
			commands = append(commands, "firewall-cmd --permanent --add-port="+closed)
		default:
			commands = append(commands, "firewall-cmd --permanent --zone=trusted --add-source="+closed)
		}
	}
	if found.Firewall != "ufw" {
		commands = append(commands, "firewall-cmd --reload")
	}
	return strings.Join(commands, "; ")
}
