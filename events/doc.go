// Package events lets other programs read a reckon cluster's log.
//
// Whatever reckon decides, does or sees is an [Event]: a CloudEvent 1.0 in
// JSON. A cluster's events lie in one append-only JetStream stream, named by
// [Stream], and are numbered from 1 without gaps. Each is one message on
//
//	reckon.<cluster>.<kind>.<name>.<verb>
//
// so any NATS client can watch them as they are appended:
//
//	eval "$(reckon env)"
//	nats sub 'reckon.*.member.*.degraded'
//
// A plain subscription such as that one misses what happens while it is away.
// [Subscribe] does not: it reads the stream, and hands over each event once
// and in order, across lost connections and restarts of the daemon, and
// misses none when a restore puts another log in the place of the first. The
// program in examples/subscribe shows it at work.
//
// Later versions add types and fields. Readers must skip those that they
// don't know.
package events
