// Package sim runs the real loop, fold, planner and gate against a simulated world,
// in virtual time and from a seed.
//
// A run has three phases. In the first, faults strike and an operator edits the
// file. In the second the faults stop but their damage stays, and reckon must
// come to rest: converged, or blocked for reasons that the model confirms. In
// the third the operator repairs what a person can, and reckon must converge.
// The safety rules are checked throughout, at every intent that reaches the
// log and at every effect that reaches a host.
//
// Every fifth seed has Kubernetes: units and static pods, API servers that need
// their etcd endpoints, kubelets behind their balancers, Nodes, and a workload
// with a disruption budget. The rules about those are in node_checks.go.
//
// In every second seed the operator also restores, replaces CAs and reboots, and
// clients fill the database. The rules about those are in upkeep_checks.go.
//
// In two hundred seeds of every thousand the file has tasks and, with Kubernetes, addons.
// The rules about those are in task_checks.go and addon_checks.go.
//
// In another hundred two daemons share the log, and the leader hands over, or is frozen
// past its lease and then goes on. The rules about those are in lease.go.
//
// In the 300s, 400s and 800s of every thousand, members without Kubernetes mislead: one is forced into
// a cluster of its own, disks go back in time, data is damaged, a process keeps ending or a link flaps.
// The rules about those are in writes.go and health.go.
//
// In the 500s the file has short, frequent windows in a zone other than UTC, a canary, or both. The operator approves and
// sometimes overrides, and in half of them starts patch runs. The rules about those are in schedule_checks.go.
//
// models.go says what each action does in this world, and gate.go answers the questions of reconciler/gate.
//
// The model knows hosts, etcd and Kubernetes, and nothing of the planner. It runs on one
// goroutine: each call that the daemon makes is parked, and answered only while
// all of the daemon's goroutines are blocked. So a seed always replays alike.
//
//	go test ./e2e/sim -run TestSeeds -seeds 100000 -timeout 0   # run so many
//	go test ./e2e/sim -run TestSeeds -nodes                     # only those with Kubernetes
//	go test ./e2e/sim -run TestSeeds -upkeep                    # only those with upkeep
//	go test ./e2e/sim -run TestSeeds -tasks                     # only those with tasks and addons
//	go test ./e2e/sim -run TestSeeds -standby                   # only those with two daemons
//	go test ./e2e/sim -run TestSeeds -deceit                    # only those whose members mislead
//	go test ./e2e/sim -run TestSeeds -schedule                  # only those with windows and canaries
//	go test ./e2e/sim -run TestSeeds -seed 4711 -v              # tell the story of one
package sim
