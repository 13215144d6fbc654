package sim

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/reconciler"
	"github.com/reckon/reckon/reconciler/admit"
)

var taskOperations = []disturbance{
	edit((*sim).editTask), edit((*sim).editTask), edit((*sim).breakTask), (*sim).askForRun, (*sim).askForRun, (*sim).undoTask,
	(*sim).approveTasks, (*sim).drain, (*sim).askForReboot, (*sim).reinstall, edit((*sim).shrink),
}

// setTasks gives most points a task or two, which may be those of an include.
func (s *sim) setTasks(file *config.Cluster) {
	serial := func(of string) []config.Serial {
		return []config.Serial{{Of: of, Sizes: pick(s.random, []config.Amount{"1"}, []config.Amount{"2"}, []config.Amount{"1", "2"})}}
	}
	for _, at := range []config.Point{config.BeforeInstall, config.AfterJoin, config.BeforeDrain, config.AfterReady, config.BeforeLeave, config.Manual} {
		together := at != config.BeforeDrain && at != config.BeforeLeave
		var include []config.Serial
		if together && s.chance(0.3) {
			include = serial(string(at))
		}
		for i := range pick(s.random, 0, 1, 2, 2) {
			task := config.Task{
				Name: fmt.Sprint(at, "/", i+1), At: at, Script: "echo", Check: when(s.chance(0.3), "test"), Serial: include, Tags: []string{"all"},
				RunOnce: together && s.chance(0.25), IgnoreErrors: s.chance(0.2), Retries: pick(s.random, 0, 2), Timeout: config.Duration{Duration: 20 * time.Second},
			}
			if s.chance(0.2) {
				task.Disruptive = new(false)
			} else if together {
				task.Script += pick(s.random, "", stoppingScript)
			}
			if together && s.chance(0.2) {
				task.Serial = slices.Concat(include, serial(task.Name))
			}
			if s.chance(0.15) {
				task.Hosts = [][]string{{"m1*", "m3*", "worker"}}
			}
			if s.chance(0.15) {
				task.When = []string{"facts.hostname != '" + unmetHost + "'"}
			}
			file.Tasks = append(file.Tasks, task)
		}
	}
}

// unmetHost is the machine on which every when is false.
const unmetHost = "m2"

func taskNamed(spec *config.Cluster, name string) config.Task {
	return spec.Tasks[slices.IndexFunc(spec.Tasks, func(task config.Task) bool { return task.Name == name })]
}

func (s *sim) editTask(file *config.Cluster) {
	if len(file.Tasks) == 0 {
		return
	}
	task := &file.Tasks[s.IntN(len(file.Tasks))]
	if task.Script = fmt.Sprint("echo ", s.IntN(1000)); task.Disrupts() {
		task.Script += pick(s.random, "", stoppingScript, stoppingScript, lateScript, when(task.Check != "", fleetingScript))
	}
}

// rollTask gives an edit of a task a cluster that is at rest, before any fault. The edit may also set a flag.
func (s *sim) rollTask(t *task) {
	atRest := func() bool {
		return s.daemon != nil && (s.daemon.loop.Report().Converged || s.daemon.loop.Report().Stuck)
	}
	t.await(5*time.Minute, atRest)
	edit(func(s *sim, file *config.Cluster) {
		if s.editTask(file); file.Etcd.External == nil && s.chance(0.4) {
			s.setFlag(file)
		}
	})(s, t)
	t.sleep(10 * time.Second)
	s.approveTasks(t)
	t.await(s.upTo(3*time.Minute), atRest)
}

func (s *sim) approveTasks(t *task) {
	if s.daemon != nil {
		s.ask(t, reconciler.Request{Op: reconciler.OpApprove, Revision: s.daemon.loop.Report().Revision, Only: admit.ScopeTasks})
	}
}

func (s *sim) breakTask(file *config.Cluster) {
	if len(file.Tasks) > 0 {
		file.Tasks[s.IntN(len(file.Tasks))].Script = "echo" + brokenScript
	}
}

func repairTasks(file *config.Cluster) {
	for i, task := range file.Tasks {
		file.Tasks[i].Script = strings.TrimSuffix(strings.TrimSuffix(task.Script, brokenScript), fleetingScript)
	}
}

func (s *sim) askForRun(t *task) {
	nodes := named(pick(s.random, "*", "*", pick(s.random, s.file.Nodes...).Name))
	s.ask(t, reconciler.Request{Op: reconciler.OpRun, Nodes: nodes, Tags: admit.Tags{Only: pick(s.random, nil, nil, []string{"all"})}, Force: s.chance(0.7)})
}

func (s *sim) undoTask(*task) {
	m := s.victim()
	clear(m.works)
	s.disturb("the work of the tasks on %s is undone", m)
}

func describeTasks(spec *config.Cluster) (text string) {
	for _, task := range spec.Tasks {
		text += fmt.Sprintf("\n%21s%s: %s", "", task.Name, strings.Join(strings.Fields(fmt.Sprintln(
			task.Script, when(task.Check != "", "check"), when(!task.Disrupts(), "harmless"), when(task.RunOnce, "runOnce"), when(task.IgnoreErrors, "ignoreErrors"), when(task.Retries > 0, "retries"),
			when(task.Serial != nil, fmt.Sprint(task.Serial)), when(task.Hosts != nil, fmt.Sprint(task.Hosts)), strings.Join(task.When, " "),
		)), " "))
	}
	return text
}
