package forecast

import (
	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler/render"
)

// step is an action that is taken to succeed.
type step struct {
	forecast
	action fsm.Action
	// host is nil for an action about the whole cluster.
	host *fsm.Host
}

// effect is what the success of a verb leads to, beyond what the fold makes of its events.
// It must undo the reason for which the rule has planned the action, or the forecast never ends.
type effect struct {
	// yield makes up what the action produces.
	yield func(step) fsm.Yield
	// onCluster records observations of anything. onHost edits a copy of the observation of the action's host.
	onCluster func(step)
	onHost    func(step, *fsm.Observation)
	// onNode does so too, once the action's files and services are in place on the node.
	onNode func(step, *fsm.Observation)
	// expires says that time alone makes the action due again. It is listed only once.
	expires bool
}

// noEffect is for a verb that changes nothing which is observed.
var noEffect effect

// effects has a row for every verb.
var effects = map[fsm.Verb]effect{
	fsm.CreateCA:       {yield: step.createCA},
	fsm.CreateKeys:     {yield: step.createKeys},
	fsm.Fetch:          {yield: step.fetch},
	fsm.Alias:          {onHost: step.alias},
	fsm.OpenFirewall:   {onHost: step.openFirewall},
	fsm.Drain:          noEffect,
	fsm.Reboot:         noEffect,
	fsm.CheckReboot:    {yield: func(step) fsm.Yield { return fsm.Yield{RebootFor: "it may need one"} }},
	fsm.Backup:         {yield: step.backUp, expires: true},
	fsm.CommitRestore:  noEffect,
	fsm.FinishRestore:  noEffect,
	fsm.Recover:        noEffect,
	fsm.Sweep:          noEffect,
	fsm.BindAdmins:     {onCluster: step.bindAdmins},
	fsm.TakeClaim:      {onHost: step.takeClaim},
	fsm.Release:        {onHost: func(_ step, seen *fsm.Observation) { seen.Claim = nil }},
	fsm.TakeDefaults:   noEffect,
	fsm.FinishAdoption: noEffect,

	fsm.BindKubeletClient: {onCluster: step.bindKubeletClient},

	fsm.AppointCA:  {yield: step.rotate},
	fsm.HandOverCA: {yield: step.rotate},
	fsm.RetireCA:   {yield: step.rotate},
	fsm.ReplaceCA:  {yield: step.rotate},
	fsm.ConfirmCA:  noEffect,

	fsm.AppointKey:     {yield: step.rotateKey},
	fsm.HandOverKey:    {yield: step.rotateKey},
	fsm.RewriteSecrets: noEffect,
	fsm.RenewTokens:    noEffect,
	fsm.CheckTokens:    noEffect,
	fsm.RetireKey:      {yield: step.rotateKey},
	fsm.ReplaceKey:     {yield: step.rotateKey},
	fsm.ConfirmKey:     noEffect,

	fsm.RunTask:    {yield: step.taskOutcome, onHost: step.leaveReceipt},
	fsm.CheckTask:  {yield: step.taskOutcome, onHost: step.leaveReceipt},
	fsm.SkipTask:   {yield: step.taskOutcome, onHost: step.leaveReceipt},
	fsm.FinishRun:  noEffect,
	fsm.ApplyAddon: {onCluster: step.changeAddon},
	fsm.PruneAddon: {onCluster: step.changeAddon},

	fsm.IssueCerts:     {onHost: step.certify, expires: true},
	fsm.Install:        {onHost: step.install},
	fsm.Found:          {onHost: step.runEtcd},
	fsm.AddLearner:     {onCluster: step.addLearner},
	fsm.Join:           {onHost: step.runEtcd},
	fsm.Promote:        {onCluster: step.promote},
	fsm.Start:          {onHost: step.start},
	fsm.Restart:        {onHost: step.restart},
	fsm.Snapshot:       noEffect,
	fsm.Remove:         {onCluster: step.remove},
	fsm.SetAside:       {onHost: step.setAside},
	fsm.Clean:          {onHost: step.clean},
	fsm.Schedule:       {onHost: step.schedule},
	fsm.PrepareRestore: {onHost: step.prepareRestore},
	fsm.Restore:        {onHost: step.restore},
	fsm.Defragment:     {onHost: step.defragment},
	fsm.Compact:        noEffect,
	fsm.Disarm:         {onCluster: step.disarm},

	fsm.CertifyNode:  {onNode: step.certifyNode, expires: true},
	fsm.InstallNode:  {onNode: step.prepareNode},
	fsm.Pull:         {onNode: step.pull},
	fsm.JoinNode:     {onNode: step.register},
	fsm.StartNode:    {onNode: step.prepareNode},
	fsm.RestartNode:  {onNode: step.prepareNode},
	fsm.Route:        {onNode: step.prepareNode},
	fsm.FloatAddress: {onNode: step.floatAddress},
	fsm.Label:        {onNode: step.register},
	fsm.Configure:    {onCluster: step.configure},
	fsm.Evict:        {onNode: step.setCordon},
	fsm.Uncordon:     {onNode: step.setCordon},
	fsm.Halt:         {onNode: step.halt},
	fsm.Demote:       {onNode: step.demote},
	fsm.DeleteNode:   {onNode: step.deleteNode},
	fsm.CleanNode:    {onHost: step.cleanNode},

	fsm.InstallPackages: {onNode: step.installPackages},
	fsm.PullPolicyAgent: {onNode: step.pullPolicyAgent},
	fsm.StopPolicyAgent: {onNode: step.stopPolicyAgent},
}

// succeed records an action, its success, and what would be observed afterwards.
func (f forecast) succeed(action fsm.Action) {
	s, effect := step{f, action, f.Host(action.Host)}, effects[action.Verb]
	f.Record(&fsm.ActionStarted{Action: action})
	done := &fsm.ActionSucceeded{Outcome: f.Open[len(f.Open)-1].Outcome(f.Now)}
	if effect.yield != nil {
		done.Yield = effect.yield(s)
	}
	f.Record(done)

	if effect.onCluster != nil {
		effect.onCluster(s)
	}
	if effect.onHost != nil {
		f.change(s.host, func(seen *fsm.Observation) { effect.onHost(s, seen) })
	}
	if effect.onNode != nil {
		f.changeNode(s.host, func(seen *fsm.Observation) {
			s.updateNode(seen.Node)
			effect.onNode(s, seen)
		})
	}
	if action.Verb.OfNode() {
		f.electHolder()
	} else {
		f.elect()
	}
}

func (step) createCA() fsm.Yield {
	return fsm.Yield{Authority: &fsm.Authority{Files: fsm.Digests{fsm.FileCA: "new", fsm.FileCAKey: "new"}}}
}

func (step) createKeys() fsm.Yield {
	return fsm.Yield{Authority: &fsm.Authority{
		Files: fsm.Digests{fsm.FileKubeCA: "new", fsm.FileKubeKeys: "new"}, Issuers: fsm.Digests{fsm.FileKubeCA: "new", fsm.FileFrontProxyCA: "new"},
	}}
}

func (s step) fetch() fsm.Yield {
	programs := fsm.Digests{}
	for _, program := range s.action.Release.Project.Programs() {
		programs[program] = fsm.Digest(s.action.Release.Version.String())
	}
	return fsm.Yield{Programs: programs}
}

func (s step) alias(seen *fsm.Observation) {
	seen.Aliases = render.AliasDigest(render.AliasLines(s.Spec().HostAliases))
}

func (s step) openFirewall(seen *fsm.Observation) {
	seen.Firewall.Rules, seen.Firewall.Closed = render.FirewallsOf(s.State).Digest(s.host), nil
}

func (step) installPackages(seen *fsm.Observation) {
	seen.Packages, seen.Node.Preflight.MissingTools, seen.Node.Preflight.SELinux, seen.Node.Virtual.Preflight.MissingTools = fsm.Packages{}, nil, false, nil
}

func (s step) takeClaim(seen *fsm.Observation) {
	s.claim(seen, s.host.Member.Touched, s.host.Node.Touched)
}
