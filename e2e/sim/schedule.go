package sim

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler"
	"github.com/reckon/reckon/reconciler/admit"
	"github.com/reckon/reckon/reconciler/status"
)

// HasSchedule reports whether a seed's file has windows, a canary or both, as the 500s of every thousand have.
func HasSchedule(seed uint64) bool { return seed/100%10 == 5 }

// HasPatches reports whether it also has tasks, and an operator who starts patch runs.
func HasPatches(seed uint64) bool { return HasSchedule(seed) && seed/20%2 == 0 && !HasKeys(seed) }

const (
	// A short window opens once in each windowPeriod. After shortWindowsEnd one stays open, so that every run ends.
	windowPeriod    = 6 * time.Minute
	shortWindowsEnd = 10 * windowPeriod
	longWindow      = 20 * time.Hour
	canaryTime      = 3 * time.Minute
)

// timetable is the windows as the checks know them, counted from the run's start. With no length, there are none.
type timetable struct{ first, length time.Duration }

func (s *sim) windowIsOpen(moment time.Time) bool {
	since := moment.Sub(s.began)%(24*time.Hour) - s.timetable.first
	return s.timetable.length == 0 || since >= 0 && since < shortWindowsEnd+longWindow && (since >= shortWindowsEnd || since%windowPeriod < s.timetable.length)
}

func (s *sim) setSchedule(file *config.Cluster) {
	kinds := pick(s.random, "windows", "windows", "canary", "canary", "both")
	if kinds != "canary" {
		s.timetable = timetable{time.Duration(s.IntN(4)) * time.Minute, time.Duration(1+s.IntN(2)) * time.Minute}
		zone := pick(s.random, time.FixedZone("Asia/Kathmandu", 345*60), time.FixedZone("America/St_Johns", -210*60))
		window := func(opens, length time.Duration) config.Window {
			from := s.began.Add(s.timetable.first + opens).In(zone)
			return config.Window{From: from.Format("15:04"), To: from.Add(length).Format("15:04"), TimeZone: zone.String()}
		}
		file.Policy.Windows = config.Windows{window(shortWindowsEnd, longWindow)}
		for opens := time.Duration(0); opens < shortWindowsEnd; opens += windowPeriod {
			file.Policy.Windows = append(file.Policy.Windows, window(opens, s.timetable.length))
		}
	}
	if kinds != "windows" {
		file.Policy.Canary = &config.Canary{Wait: pick(s.random, config.CanaryWait(canaryTime.String()), config.CanaryApproval)}
		for range pick(s.random, 1, 1, 2) {
			file.Policy.Canary.Hosts = append(file.Policy.Canary.Hosts, pick(s.random, file.Nodes...).Name+"*")
		}
	}
	if s.withTasks {
		file.Tasks = append(file.Tasks, config.Task{Name: "update", At: config.Manual, Script: "echo", Timeout: config.Duration{Duration: 20 * time.Second}})
	}
}

// plannedWork returns what an operator may ask for that has to keep to the schedule.
func (s *sim) plannedWork() []disturbance {
	work := []disturbance{(*sim).askForRebootAtTimes}
	if s.file.Etcd.External == nil {
		work = append(work, editAtTimes((*sim).setFlag), editAtTimes((*sim).upgrade))
	}
	if s.withNodes {
		work = append(work, editAtTimes((*sim).tune), editAtTimes((*sim).tune), editAtTimes((*sim).upgradeKubernetes), editAtTimes((*sim).upgradeKubernetes))
	}
	if s.withTasks {
		work = append(work, editAtTimes((*sim).editTask))
		work = append(work, slices.Repeat([]disturbance{(*sim).askForPatches}, len(work))...)
	}
	return work
}

func (s *sim) scheduleOperations() []disturbance {
	return []disturbance{pick(s.random, s.plannedWork()...), pick(s.random, approve(admit.ScopeCanary), approve(admit.ScopeCanary), approve(admit.ScopeWindow), (*sim).cancelRun)}
}

// beginPlannedWork gives a cluster that is at rest some, before any fault. That is often just before a window closes.
func (s *sim) beginPlannedWork(t *task) {
	t.await(5*time.Minute, func() bool { report := s.daemon.loop.Report(); return report.Converged || report.Stuck })
	t.sleep(2 * time.Minute)
	for lead := time.Second + s.upTo(time.Minute); s.timetable.length > 0 && lead < 10*time.Second; t.sleep(time.Second) {
		if s.windowIsOpen(time.Now()) && !s.windowIsOpen(time.Now().Add(lead)) {
			break
		}
	}
	if !s.withTasks || s.chance(0.3) {
		pick(s.random, s.plannedWork()...)(s, t)
		return
	}
	// A whole run outlasts the time of faults.
	s.askForPatches(t)
	t.sleep(s.between(0, windowPeriod) >> s.IntN(3))
}

// editAtTimes is an edit that the operator now and then applies with --now.
func editAtTimes(change func(*sim, *config.Cluster)) disturbance {
	return func(s *sim, t *task) {
		if edit(change)(s, t); s.chance(0.15) {
			s.ask(t, reconciler.Request{
				Op: reconciler.OpSubmit, File: &reconciler.File{Path: s.path, Spec: s.file, Watched: s.path == watchedPath}, RunOptions: fsm.RunOptions{Now: true},
			})
		}
	}
}

func (s *sim) someNodes() admit.Selector {
	return named(pick(s.random, "*", "*", "*", pick(s.random, s.file.Nodes...).Name))
}

func (s *sim) askForRebootAtTimes(t *task) {
	s.ask(t, reconciler.Request{Op: reconciler.OpReboot, Nodes: s.someNodes(), RunOptions: fsm.RunOptions{Now: s.chance(0.15)}})
}

func (s *sim) askForPatches(t *task) {
	options := fsm.RunOptions{Drain: s.chance(0.9), Reboot: pick(s.random, fsm.RebootIfNeeded, fsm.RebootIfNeeded, fsm.RebootIfNeeded, fsm.RebootAlways, ""), Now: s.chance(0.15)}
	s.ask(t, reconciler.Request{Op: reconciler.OpRun, Nodes: s.someNodes(), RunOptions: options})
}

func (s *sim) cancelRun(t *task) { s.ask(t, reconciler.Request{Op: reconciler.OpCancelRun}) }

func approve(scope admit.Scope) disturbance {
	return func(s *sim, t *task) {
		if s.daemon != nil {
			s.ask(t, reconciler.Request{Op: reconciler.OpApprove, Revision: s.daemon.loop.Report().Revision, Only: scope})
		}
	}
}

// askAboutReboot follows reconciler/live/do.go. It takes no lock on the host.
func (j *job) askAboutReboot() error {
	if !j.Always {
		if failure := j.logIn(j.task, j.subject, j.Targets[j.Host]); failure != nil {
			return errors.New(failure.Reason)
		}
		if j.task.sleep(j.latency()); j.chance(j.faultRates.failedCommand) {
			return errors.New("it failed by chance")
		}
	}
	if j.Always || j.subject.wantsReboot {
		j.yield.RebootFor, j.subject.askedForReboot = "a new kernel is installed", true
	}
	return nil
}

// waitsForSchedule reports whether nothing is to happen before a window, the canaries' time or their approval.
func waitsForSchedule(report status.Report) bool {
	return report.Scheduled || report.Stuck && slices.ContainsFunc(report.Blocked, status.Block.AwaitsCanaryApproval)
}

// confirmsOfSchedule reports whether a block asks for an approval that the file does call for.
func (s *sim) confirmsOfSchedule(block status.Block) bool {
	spec := s.ledger.spec
	return block.AwaitsCanaryApproval() && spec != nil && spec.Policy.Canary != nil && spec.Policy.Canary.Wait == config.CanaryApproval
}

func describeSchedule(spec *config.Cluster) (text string) {
	if windows := spec.Policy.Windows; len(windows) > 0 {
		text = fmt.Sprintf(", windows from %s-%s %s", windows[1].From, windows[1].To, windows[1].TimeZone)
	}
	if canary := spec.Policy.Canary; canary != nil {
		text += fmt.Sprintf(", canary %v for %s", canary.Hosts, canary.Wait)
	}
	return text
}
