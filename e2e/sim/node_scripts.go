package sim

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler"
)

// The scripts here follow those of drivers/kubernetes/node.sh.

// put writes managed files, and removes those of them that the node is not to have.
func (c *command) put(nodeFiles ...fsm.ManagedFile) {
	m, node := c.runner, c.Targets[c.Host].AsNode
	for _, name := range nodeFiles {
		digest := c.Fleet.DigestOf(name, node)
		for _, release := range c.Fleet.ReleasesOf(node) {
			if slices.Contains(release.Project.Programs(), name) {
				digest = c.Fleet.Releases[release][name]
			}
		}
		delivered := &deliveredFile{digest: digest, fleet: c.Fleet, node: node}
		if slices.ContainsFunc(c.Services, func(service fsm.Service) bool { return settingsFile(service) == name && m.vouched[service] }) && c.Verb != fsm.JoinNode {
			delivered.rolledTo, m.rolled = c.Host, true
		}
		if m.nodeFiles[name] = delivered; digest == "" {
			delete(m.nodeFiles, name)
		}
	}
}

func (c *command) certifyNode() error {
	node := c.Targets[c.Host].AsNode
	if c.put(fsm.FileKubeCA, fsm.FileRegistries); node.ControlPlane {
		c.put(fsm.FileKubeKeys, fsm.FileEtcdTrust)
	}
	for _, leaf := range c.Fleet.Leaves(node) {
		if len(c.Files) > 0 && !slices.Contains(c.Files, leaf.File) {
			continue
		}
		c.runner.leaves[leaf.File] = fsm.Certificate{
			Issuer: c.Fleet.Issuer(leaf), Subject: leaf.Subject(), Names: leaf.Names,
			NotAfter: notAfter(c.Spec.Certificates.Validity.Duration),
		}
	}
	return nil
}

func (c *command) generate() error {
	if slices.Contains(c.Files, fsm.FileKubeletSettings) && hasFlaw(c.Spec.Kubernetes, fsm.Kubelet, unknownFlag) {
		return &reconciler.Fault{Err: errors.New("kubeadm refuses the settings"), Fix: "correct the kubernetes section of the file"}
	}
	return nil
}

func (c *command) deliver() error {
	m := c.runner
	late := func(p fsm.ManagedFile) bool { return slices.Contains(fsm.Generated, p) || p == fsm.FileBalancer }
	gateways := c.kubeletGateways(m)
	c.put(slices.DeleteFunc(slices.Clone(c.Files), late)...)
	c.checkRoute(gateways)
	if err := c.step(); err != nil {
		return err
	}
	m.units[fsm.Containerd], m.units[fsm.Kubelet] = m.nodeFiles[fsm.FileContainerdSettings] != nil, m.nodeFiles[fsm.FileKubeletUnit] != nil
	if err := c.restartUnit(fsm.Containerd); err != nil {
		return err
	}
	if slices.Contains(c.Files, fsm.FileAPIServer) {
		c.checkEndpoints()
	}
	if slices.ContainsFunc(fsm.ControlPlane, func(name fsm.Service) bool { return slices.Contains(c.Files, name.Files()[0]) && m.settled(name) }) {
		c.checkControlPlaneStop()
	}
	c.put(slices.DeleteFunc(slices.Clone(c.Files), func(p fsm.ManagedFile) bool { return !late(p) })...)
	c.reactNodes()
	return c.restartUnit(fsm.Kubelet)
}

// restartUnit starts a unit afresh, if the action names it.
func (c *command) restartUnit(name fsm.Service) error {
	m := c.runner
	if !slices.Contains(c.Services, name) {
		return nil
	}
	c.checkUnitStop(name)
	if c.stopNodeUnit(m, name); name == fsm.Kubelet && slices.Contains(c.Discard, fsm.PinningCheckpoints[0]) {
		m.checkpoint = ""
	}
	if err := c.work(c.upTo(2 * time.Second)); err != nil {
		return err
	}
	if !c.startNodeUnit(m, name) {
		return fmt.Errorf("%s did not start", name)
	}
	if name == fsm.Kubelet {
		c.checkSkew()
	}
	c.task.await(min(4*time.Second, time.Until(c.expires)), func() bool { return m.services[name] == nil || m.services[name].warm })
	return c.work(0)
}

func (c *command) pull() error {
	if err := c.pause(c.upTo(20 * time.Second)); err != nil {
		return err
	}
	if c.runner.services[fsm.Containerd] == nil {
		return errors.New("containerd does not answer")
	}
	c.put(fsm.FileImages)
	return nil
}

func (c *command) stopControlPlane() error {
	m := c.runner
	c.checkControlPlaneEnd()
	lingers := m.services[fsm.APIServer] != nil
	for _, name := range fsm.ControlPlane {
		c.endPod(m, name)
	}
	if c.reactNodes(); lingers {
		return c.pause(shutdownDelay + time.Millisecond)
	}
	return c.step()
}

func (c *command) demote() error {
	m := c.runner
	if slices.ContainsFunc(fsm.ControlPlane, m.settled) {
		c.checkControlPlaneStop()
	}
	for _, name := range fsm.ControlPlane {
		delete(m.nodeFiles, name.Files()[0])
	}
	if err := c.stopControlPlane(); err != nil {
		return err
	}
	for _, p := range fsm.ControlPlaneFiles {
		delete(m.nodeFiles, p)
	}
	for _, leaf := range fsm.NodeLeaves[1:] {
		delete(m.leaves, leaf)
	}
	return nil
}

func (c *command) stopKubelet() error {
	c.runner.units[fsm.Kubelet] = false
	c.stopNodeUnit(c.runner, fsm.Kubelet)
	return nil
}

func (c *command) cleanNode() error {
	m := c.runner
	c.checkNodeClean()
	if err := errors.Join(c.stopKubelet(), c.stopControlPlane()); err != nil {
		return err
	}
	m.stopNode()
	m.nodeDisk, m.disrupted = newNodeDisk(), false
	if err := c.step(); err != nil {
		return err
	}
	m.release(fsm.CleanNode)
	return nil
}
