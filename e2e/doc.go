// Package e2e shows reckon's behaviour through its binary, on lab hosts with
// real sshd, systemd and etcd. It holds tests only, and -short skips them all.
//
// A new test goes in one of two places:
//
//   - The main path of a feature is a scenario, a func(*rig) that is added to one
//     of the shared labs in clusters_test.go. It begins by applying the members
//     that it needs, so that it also runs alone, and leaves them healthy unless it
//     is its lab's last. These run in make test, which has six minutes on two cores
//     for all of them.
//   - All else is a test with a lab of its own, whose name begins with TestSoak.
//     That name alone leaves it to make soak.
//
// Tests run side by side as far as the machine's cores allow; see waitForCPU.
package e2e
