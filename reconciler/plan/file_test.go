package plan_test

import (
	"cmp"
	"fmt"
	"strings"
)

// pools holds the keys that a host gets from the word after its "+".
var pools = map[string]string{
	"large":      "kubelet: {maxPods: 200}, ",
	"small":      "kubelet: {maxPods: 20}, ",
	"pinned":     "kubelet: {cpuManagerPolicy: static, reservedSystemCPUs: '0'}, ",
	"unreserved": "kubelet: {cpuManagerPolicy: static}, ",
	"graceless":  "kubelet: {evictionSoft: {memory.available: 1Gi}}, ",
	"starting":   "startupTaints: [example.com/starting:NoSchedule], ",
}

// fileOf returns the cluster file that a command's arguments stand for, and its source.
func fileOf(args []string) (text []byte, source string) {
	settings := map[string]string{
		"name": "prod", "version": "3.6.17", "dataDir": "/var/lib/etcd", "approval": "large", "maxRemovals": "5", "source": "applied",
		"kubernetes": "1.33.4", "plugin": "builtin", "policy": "auto", "policyImage": "", "pods": "10.244.0.0/16", "maxUnavailable": "1",
		"containerd": "", "mtu": "", "port": "", "prepare": "true", "window": "", "canary": "", "wait": "1h",
		"label": "", "flag": "", "backup": "", "apiFlag": "", "maxPods": "", "cpuPolicy": "", "kubeletCert": "", "cloud": "", "endpoint": "", "virtual": "",
	}
	var hosts []string
	for _, arg := range args {
		if key, value, ok := strings.Cut(arg, "="); ok {
			if _, known := settings[key]; !known {
				panic("a scenario has the setting " + key + "=, which fileOf does not know")
			}
			settings[key] = value
		} else {
			hosts = append(hosts, arg)
		}
	}
	// entry formats a setting, if it is given.
	entry := func(format, key string) string {
		if settings[key] == "" {
			return ""
		}
		return fmt.Sprintf(format, settings[key])
	}
	var nodes []string
	var allRoles string
	for _, host := range hosts {
		host, pool, _ := strings.Cut(host, "+")
		host, letters, _ := strings.Cut(host, ":")
		name, machine, _ := strings.Cut(host, "@")
		roles := strings.NewReplacer("e", "etcd, ", "c", "control-plane, ", "w", "worker, ").Replace(cmp.Or(letters, "e"))
		allRoles += roles
		nodes = append(nodes, fmt.Sprintf("{name: %s, address: 192.0.2.%d, roles: [%s], %s}", name, cmp.Or(machine, name)[0], roles, pools[pool]+entry("labels: {%s: yes}", "label")))
	}
	text = fmt.Appendf(nil, "apiVersion: reckon/v1\nname: %s\nnodes: [%s]\npolicy: {approval: %s, maxRemovals: %s, maxUnavailable: %s, %s}\n",
		settings["name"], strings.Join(nodes, ", "), settings["approval"], settings["maxRemovals"], settings["maxUnavailable"],
		strings.Replace(entry("windows: [{from: '%s'}], ", "window"), "-", "', to: '", 1)+entry("canary: {hosts: [%s], wait: "+settings["wait"]+"}", "canary"))
	text = fmt.Appendf(text, "prepare: %s\n", settings["prepare"])
	if strings.Contains(allRoles, "etcd") {
		text = fmt.Appendf(text, "etcd: {version: %s, dataDir: %s, args: {%s}, %s}\n", settings["version"], settings["dataDir"], entry("%s: 1", "flag"), entry("backup: %s", "backup"))
	} else {
		text = append(text, "etcd: {external: {endpoints: ['https://198.51.100.1:2379']}}\n"...)
	}
	if strings.Contains(allRoles, "control-plane") {
		text = fmt.Appendf(text, "kubernetes: {version: %s, network: {plugin: %s, pods: %s, %s}, apiServer: {args: {%s}}, kubelet: {%s}, %s}\n",
			settings["kubernetes"], settings["plugin"], settings["pods"]+entry(", mtu: %s", "mtu")+entry(", port: %s", "port"), entry("policyImage: '%s', ", "policyImage")+entry("policy: %s", "policy"), entry("%s: 1", "apiFlag"), cmp.Or(entry("maxPods: %s", "maxPods"), entry("cpuManagerPolicy: %s, reservedSystemCPUs: '0'", "cpuPolicy"), entry("tlsCertFile: %s, tlsPrivateKeyFile: /etc/own.key", "kubeletCert")), entry("cloudProvider: %s, ", "cloud")+entry("virtualAddress: 192.0.2.%s, ", "virtual")+entry("endpoint: %s", "endpoint"))
		text = append(text, entry("containerd: {version: %s}\n", "containerd")...)
	}
	return text, settings["source"]
}
