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
// A [Destination] is safe for concurrent use, as long as no two Puts have the same id.
package backup
