package sim

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/reckon/reckon/fsm"
)

// evictTime is how long one eviction goes on before the planner has its say again.
const evictTime = 10 * time.Second

// actOnNode follows reconciler/live/node_do.go.
func (j *job) actOnNode() (yield fsm.Yield, err error) {
	switch j.Verb {
	case fsm.CertifyNode:
		err = j.run((*command).certifyNode)
	case fsm.InstallNode, fsm.Route, fsm.JoinNode, fsm.StartNode, fsm.RestartNode:
		err = j.change()
	case fsm.Pull:
		err = j.runSlowly((*command).pull)
	case fsm.Label:
		err = j.withAPI(j.register)
	case fsm.Configure:
		err = j.withAPI(j.configure)
	case fsm.Evict:
		yield.Holding, err = j.evict()
	case fsm.Uncordon:
		err = j.withAPI(j.uncordon)
	case fsm.Halt:
		err = j.run((*command).halt)
	case fsm.Demote:
		if err = j.passNodeGate(); err == nil {
			err = j.run((*command).demote)
		}
	case fsm.DeleteNode:
		err = j.deleteNode()
	case fsm.CleanNode:
		err = j.run((*command).cleanNode)
	default:
		panic("the model has no action " + j.Verb)
	}
	return yield, err
}

func (j *job) change() error {
	generates := slices.ContainsFunc(j.Files, func(p fsm.ManagedFile) bool { return slices.Contains(fsm.Generated, p) })
	switch {
	case generates || len(j.Files) > 0 && (j.Verb == fsm.StartNode || j.Verb == fsm.RestartNode):
		if err := j.runSlowly((*command).generate); err != nil {
			return err
		}
	case j.Verb == fsm.InstallNode:
		return j.runSlowly((*command).deliver)
	}
	if j.Verb == fsm.JoinNode && len(j.Through) > 0 {
		if err := j.withAPI(j.register); err != nil {
			return err
		}
	}
	if err := j.passNodeGate(); err != nil {
		return err
	}
	return j.run((*command).deliver)
}

// apiServes reports whether the daemon gets an answer from a host's API server, through its SSH.
func (j *job) apiServes(id fsm.HostID) bool {
	m := j.machineAt(id.Address)
	return m.reachable() && m.hostKey == j.Targets[id].HostKey && j.Keys != nil && j.servesFor(m, j.kubeWith(j.Keys))
}

func (j *job) passNodeGate() error {
	j.gated = time.Now()
	j.task.sleep(j.latency())
	if j.IfBroken && j.apiServes(j.Host) {
		return errors.New("its API server has become ready meanwhile")
	}
	for _, id := range j.Standbys {
		if !j.apiServes(id) {
			return fmt.Errorf("the API server of %s is not ready just now", id.Name)
		}
	}
	return nil
}

// withAPI makes requests of the first of the action's API servers that is ready. Their answer may be lost.
func (j *job) withAPI(use func(*kube) error) error {
	j.task.sleep(j.latency())
	if err := j.request(use); err != nil {
		return err
	}
	if j.chance(j.weather.lostAnswer) {
		return errors.New("the API's answer was lost")
	}
	return nil
}

func (j *job) request(use func(*kube) error) error {
	switch j.reactNodes(); {
	case j.orphaned():
		return errKilled
	case !slices.ContainsFunc(j.Through, j.apiServes):
		return errors.New("no API server is ready just now")
	}
	return use(j.kubeWith(j.Keys))
}

func (j *job) configure(k *kube) error {
	if err := j.run(func(c *command) error { return c.pause(c.upTo(5 * time.Second)) }); err != nil {
		return err
	}
	return j.request(func(*kube) error {
		want := j.Fleet.System()
		for _, p := range j.Files {
			k.system[p] = want[p]
		}
		return nil
	})
}

func (j *job) bindAdmins(k *kube) error {
	k.admins = j.Group
	return nil
}

func (j *job) evict() (holding string, err error) {
	if err := j.passNodeGate(); err != nil {
		return "", err
	}
	for end := time.Now().Add(evictTime); ; j.task.sleep(time.Second) {
		refused := false
		err = j.withAPI(func(k *kube) (err error) {
			holding, refused, err = j.evictOnce(k)
			return err
		})
		if err != nil || holding == "" || refused || time.Now().After(end) {
			return holding, err
		}
	}
}

func (j *job) deleteNode() error {
	if err := j.passNodeGate(); err != nil {
		return err
	}
	return j.withAPI(func(*kube) error {
		if !j.Lost {
			if err := j.run((*command).stopKubelet); err != nil {
				return err
			}
		}
		return j.request(j.deleteObject)
	})
}
