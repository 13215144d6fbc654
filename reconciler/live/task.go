package live

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/reckon/reckon/drivers/host"
	"github.com/reckon/reckon/drivers/task"
	"github.com/reckon/reckon/events"
	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler"
	"github.com/reckon/reckon/reconciler/render"
)

// secretsOf returns the values of a task's secret variables, by their names.
func secretsOf(step render.Step) (map[string]string, error) {
	values := map[string]string{}
	for name := range step.Values {
		if secret, ok := step.Values.Secret(name); ok {
			var err error
			if values[name], err = secret.Read(); err != nil {
				return nil, fmt.Errorf("the variable %s: %w", name, err)
			}
		}
	}
	return values, nil
}

// doTask runs a task and then leaves its receipt, which holds output only once that has been masked.
func (j job) doTask(ctx context.Context) error {
	outcome := &events.Task{Outcome: events.OutcomeSkipped}
	var receipt fsm.Receipt
	if skip := j.Task.Skip; skip != nil {
		receipt, outcome.Reason = *skip, strings.TrimPrefix(j.Why, j.Task.Name+": ")
	} else {
		do := j.runTask
		if j.Verb == fsm.CheckTask {
			do = j.checkTask
		}
		var err error
		if outcome, err = do(ctx); outcome == nil {
			return err
		}
		if outcome.Outcome == events.OutcomeSkipped && j.Task.Repairs {
			j.yield.Task = outcome
			return nil
		}
		receipt.TaskResult = fsm.TaskResult{Outcome: outcome.Outcome, ExitCode: outcome.ExitCode, Stdout: outcome.Stdout}
	}
	receipt.Content, receipt.Log, receipt.Sequence = j.Task.Content, j.Claim.Log, j.Claim.Fence
	encoded, err := json.Marshal(receipt)
	if err != nil {
		return err
	}
	j.yield.Task = outcome
	return j.runWithin(ctx, fsm.SkipTask.Linger(), j.claiming(task.Record(j.Task.Name, encoded)))
}

func (j job) claiming(script host.Script) host.Script {
	if j.Task.Claims != "" {
		script.Purpose, script.Unclaimed = host.Purpose(j.Task.Claims), host.TakeClaim
	}
	return script
}

func (j job) execute(ctx context.Context, made task.Task) (task.Result, error) {
	remote, release := j.connections.acquire(j.ClusterContext, j.runner)
	defer release()
	output, err := host.Act(ctx, remote, j.preconditions(j.ClusterContext, j.runner, j.Linger()), j.claiming(made.Run()), j.Progress)
	if err != nil {
		return task.Result{}, faultOf(err)
	}
	return task.ParseResult(output)
}

// checkTask returns no outcome if the check fails, since the task is then still to do.
func (j job) checkTask(ctx context.Context) (*events.Task, error) {
	secrets, err := secretsOf(j.Step)
	if err != nil {
		return nil, err
	}
	result, err := j.execute(ctx, task.Task{Environment: j.Step.Environment(secrets), Script: j.Step.Check, Timeout: task.CheckTime})
	if err != nil || result.ExitCode != 0 {
		return nil, err
	}
	return &events.Task{Outcome: events.OutcomeSkipped, Reason: "its check passes", Register: j.Step.Register}, nil
}

func (j job) runTask(ctx context.Context) (*events.Task, error) {
	step, mask := j.Step, maskOf(j.Spec)
	secrets, err := secretsOf(step)
	if err != nil {
		return nil, err
	}
	made := task.Task{Environment: step.Environment(secrets), Script: step.Script, Timeout: step.Timeout.Duration, Check: step.Check, CheckFirst: j.Task.Checks}
	if !j.Task.Checks {
		// Its content has changed. Should this fail and the edit be reverted, the old content is due again.
		made.Voids = step.Name
	}
	if step.Copy != nil {
		made.Copy = new(*step.Copy)
		if made.Copy.Content, err = step.File(secrets); err != nil {
			return nil, errors.New(mask.tail(err.Error()))
		}
	}
	if err := j.checkGate(ctx); err != nil {
		return nil, &reconciler.Fault{Err: err, Refused: true}
	}
	result, err := j.execute(ctx, made)
	if err != nil {
		return nil, err
	}
	outcome := &events.Task{ExitCode: result.ExitCode, Output: mask.tail(strings.TrimSpace(result.Stdout) + "\n" + result.Stderr), Register: step.Register}
	if step.Register != "" && result.Stage == task.Script {
		outcome.Stdout = mask.tail(result.Stdout)
	}
	switch outcome.Outcome, outcome.Reason = judgeTask(result, step); {
	case outcome.Outcome != events.OutcomeFailed:
	case step.IgnoreErrors && j.Task.Last:
		outcome.Outcome = events.OutcomeIgnored
	default:
		lastWords := outcome.Output[strings.LastIndexByte(outcome.Output, '\n')+1:]
		return nil, &reconciler.Fault{Err: errors.New(strings.TrimSuffix(fmt.Sprintf("%s: %.300s", outcome.Reason, lastWords), ": ")), Output: outcome.Output, Task: outcome}
	}
	return outcome, nil
}

func judgeTask(result task.Result, step render.Step) (_ events.TaskOutcome, reason string) {
	switch {
	case result.Late && result.Stage == task.Script:
		return events.OutcomeFailed, "it was killed after its timeout of " + step.Timeout.String()
	case result.Late:
		return events.OutcomeFailed, "its check took longer than " + task.CheckTime.String()
	case result.Stage == task.CheckBefore:
		return events.OutcomeSkipped, "its check passes"
	case result.Stage == task.CheckAfter:
		return events.OutcomeFailed, "it ran, and its check still fails"
	case result.ExitCode != 0:
		return events.OutcomeFailed, fmt.Sprintf("it ended with status %d", result.ExitCode)
	case step.Register != "" && len(result.Stdout) > keptOutput:
		return events.OutcomeFailed, "it printed more than the 4 KiB that register keeps; send the rest to standard error"
	}
	return events.OutcomeSucceeded, ""
}

// askOfTasks returns the names of the tasks whose checks the probe is to run. One whose secret cannot be read is left out, as unknown.
func askOfTasks(question *host.Question, visit reconciler.Visit) (names []string) {
	var checked []task.Task
	for _, step := range visit.Checks {
		if secrets, err := secretsOf(step); err == nil {
			names, checked = append(names, step.Name), append(checked, task.Task{Environment: step.Environment(secrets), Check: step.Check})
		}
	}
	task.Ask(question, visit.Claim.Cluster, checked)
	return names
}

// addTasks adds a host's facts, and what it holds of the file's tasks, to an observation.
func addTasks(seen *fsm.Observation, visit reconciler.Visit, found task.Facts, checked []string) {
	seen.Facts = &fsm.Facts{
		System: found.System, Distribution: cmp.Or(found.Distribution, "linux"), Version: found.Version, Kernel: found.Kernel,
		Hostname: found.Hostname, CPUs: found.CPUs, MemoryMiB: found.MemoryMiB, Addresses: []string{},
	}
	for _, address := range found.Addresses {
		// Those of pods and Services come and go.
		if k := visit.Spec.Kubernetes; k == nil || !k.Network.Pods.Contains(address) && !k.Network.Services.Contains(address) {
			seen.Facts.Addresses = append(seen.Facts.Addresses, address.String())
		}
	}
	seen.Receipts = map[string]fsm.Receipt{}
	for _, t := range visit.Spec.Tasks {
		var receipt fsm.Receipt
		if json.Unmarshal(found.Receipts[t.Name], &receipt) == nil {
			seen.Receipts[t.Name] = receipt
		}
	}
	for _, i := range found.Failing {
		if i >= 0 && i < len(checked) {
			seen.FailedChecks = append(seen.FailedChecks, checked[i])
		}
	}
}
