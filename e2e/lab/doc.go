// Package lab runs Debian hosts with real systemd and sshd in Linux namespaces,
// for tests and for people who want to break things and watch.
//
// Host i is named h<i>, has the address 10.77.0.<10+i>, and admits root and the
// sudoer ops with the lab's key. Every lab has a network of its own with no
// route out, so any number of labs use the same addresses at once, and the only
// ways in are [Lab.Command] and [Lab.Dial].
//
// A lab outlives the process that made it. All that is known about it lies in
// its folder and in the kernel, so another process can [Open] it and take it
// down. Different hosts may be handled concurrently; one host takes one change
// of power or cabling at a time.
//
// Hosts share the machine's kernel and clock, and their root is the machine's
// root: a lab keeps accidents in, not adversaries. A host that reboots comes back
// by itself; one that powers itself off stays off until [Host.Start].
package lab
