// Package store keeps each cluster's log, and its sealed blobs and keys, in JetStream,
// on a NATS server that it embeds or on an outside one.
//
// One process at a time holds a state folder, through [Open]. Others reach it
// through [Attach].
//
// # The state folder
//
//	format                 the number of this layout: 2
//	lock                   locked by the process that holds the folder
//	holder                 its pid, role and URL; true only while this file is locked too
//	operator.password      for NATS: may do everything
//	reader.password        for NATS: may read events
//	reckon.key             the age identity that seals blobs and keys, unless it lies elsewhere
//	key-path               where it lies then
//	jetstream/             the server's files
//	clusters/NAME/         a high-water mark for each of the cluster's streams: events, revisions, keys
//	notified/NAME          the [Position] of each receiver of the cluster's notifications
//	checkpoints/NAME/      a cache: a folder for each [Series], and the list of the files of events that were scanned
//	pending/NAME/          the marks, while the cluster is being created or imported
//	pending.lock           locked meanwhile
//	damaged/STREAM-TIME/   a stream that was found damaged, exactly as it was found
//
// A cluster has three append-only streams: reckon-NAME, reckon_revisions-NAME
// for its blobs, and reckon_keys-NAME. Format 1 had the blobs unsealed, in
// reckon_blobs-NAME, and has them there until [Store.Seal] is called.
//
// # Order and durability
//
// A [Store] and its logs are safe for concurrent use. A write that returns nil
// is synced to disk, and so is the mark that counts it. A write that returns
// an error may have been stored all the same; [Log.Replay] tells which. In the
// process that holds the folder, nothing is stored after Replay has said that
// it was not.
//
// Events are numbered from 1 without gaps. An append names the place that it
// expects, so of two writers that race one wins and the other gets
// [ErrFenced]. Readers see a batch of up to 1,000 events whole or not at all,
// and never see an append that was refused. An event that is too large for one
// message keeps its data in a blob, and a [Log] gives it back whole.
//
// # Damage
//
// JetStream drops what it cannot read and tells no client. So each stream's
// length is kept outside it, in a mark that is raised after every write, and a
// stream that falls short of its mark gives a [DamageError]. Marks never go
// down: damage stays noticed until the files are restored.
//
// A start scans the streams' files, except the full files of events that it has
// scanned before and that have not changed. The first [Log.Replay] scans those.
//
// # Checkpoints
//
// A [Checkpoint] lets a reader skip the events before it. It is sealed, and is
// given back only to the build that saved it, for the log that it was made of.
// Whoever acts on one must still call [Log.Replay], to learn of damage before it.
//
// # An outside NATS
//
// Any number of processes open it at once. Beside the clusters' streams it has:
//
//	reckon_leases   a message for each living process, which expires unless it is renewed
//	reckon_roster   the marks, the positions, and the [Roster]: which [Lease] leads each cluster
//
// A lease only keeps writers out of each other's way. What makes a second
// writer harmless is that an append names its place. A write that has failed
// there may still land later, and then the writer's next one is fenced.
//
// # A full disk
//
// Writes are refused with [ErrFull] shortly before the disk is full. If one
// fails all the same, JetStream takes no more until it is restarted, which the
// store does by itself once there is room. Until then, reads give ErrFull too.
// Subscriptions on [Store.Conn] outlive the restart; attached stores do not.
package store
