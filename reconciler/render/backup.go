package render

import (
	"cmp"
	"fmt"
	"path"
	"strconv"
	"time"

	"github.com/reckon/reckon/config"
)

// Paths that the backup timer's files also name.
const (
	BackupProgram = "/usr/local/bin/etcd-backup"
	// BackupTroublePath says why the timer's last snapshot failed, if it did.
	BackupTroublePath = "/run/etcd-backup/failure"
)

// BackupPlaces are those of the timer's files.
var BackupPlaces = []Place{program(BackupProgram), public("/etc/systemd/system/etcd-backup.service"), public("/etc/systemd/system/etcd-backup.timer")}

// BackupTimer returns the files by which a member takes snapshots of its own, or none if backups are off.
// With keepAll, it removes none of the earlier ones.
func BackupTimer(etcd config.Etcd, keepAll bool) []File {
	if etcd.Backup == nil {
		return nil
	}
	span := func(d time.Duration) string { return fmt.Sprintf("%dms", d.Milliseconds()) }
	every := etcd.Backup.Every.Duration
	// config admits no character in these folders that means anything to a shell or to systemd.
	settings := []string{
		"@FOLDER@", etcd.Backup.HostDir, "@DATA_DIR@", etcd.DataDir, "@KEEP_ALL@", strconv.FormatBool(keepAll),
		"@EVERY@", span(every), "@FIRST@", span(min(every, 30*time.Minute)), "@SPREAD@", span(min(every/10, 5*time.Minute)),
	}
	var files []File
	for i, name := range []string{"etcd-backup.sh", "etcd-backup.service", "etcd-backup.timer"} {
		files = append(files, File{BackupPlaces[i], text("backup/"+name, settings...)})
	}
	return files
}

// EtcdPrefix begins every key that Kubernetes has in etcd.
func EtcdPrefix(kubernetes *config.Kubernetes) string {
	return path.Join("/", cmp.Or(kubernetes.APIServer.Args["etcd-prefix"], "registry")) + "/"
}
