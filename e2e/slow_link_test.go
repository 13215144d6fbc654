package e2e

import (
	"crypto/rand"
	"fmt"
	"testing"

	"github.com/reckon/reckon/events"
)

func TestSoakBackupOverASlowLinkKeepsItsHostReachable(t *testing.T) {
	r := newRig(t, 1).members(1).apply()
	client, value := r.client(r.env()), make([]byte, 1<<20)
	for i := range 20 {
		_, _ = rand.Read(value)
		_, err := client.Put(t.Context(), fmt.Sprint("ballast", i), string(value))
		r.check(err)
	}
	r.sh(1, "tc qdisc add dev eth0 root tbf rate 2mbit burst 32kbit latency 400ms")
	r.serve(observeOften...)
	r.wait()

	mark := r.mark()
	r.reckon("backup", "now")
	if log := r.log(mark); log.has(events.HostUnreachable, "h1") || log.has(events.MemberDegraded, "h1") {
		t.Fatal("the backup made its host seem unhealthy")
	}
}
