// Package backup keeps encrypted backups in a folder or an S3 bucket, and reads etcd's snapshots.
//
// A backup is two objects. <id>.tar.gz.age holds manifest.json, log.jsonl and
// snapshot.db, and opens without reckon:
//
//	age -d -i KEY <id>.tar.gz.age | tar xz
//
// KEY is the key file, or the private key of one of the backup's recipients.
//
// <id>.json is a plain copy of the manifest. It is written last and removed
// first, so a backup counts only while its archive is whole.
//
// The writes between backups lie in the folder <cluster>.changes, as segments. A [Chain] is the segments of one
// history, and the backups that were taken while they were recorded. To restore a moment, [Destination.Find] chooses
// a backup and a revision, [Destination.Replay] brings that backup's [Keyspace] forward, and that writes a snapshot.
//
// A [Destination] is safe for concurrent use, as long as no two Puts have the same id.
package backup
