// Package e2e shows reckon's behaviour through its binary, on lab hosts with
// real sshd, systemd and etcd. It holds tests only.
package e2e
