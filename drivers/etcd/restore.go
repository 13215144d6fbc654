package etcd

import (
	"context"
	_ "embed"
	"path"
	"strconv"
	"strings"

	"github.com/reckon/reckon/drivers/host"
)

var (
	//go:embed restore.sh
	restoreScript string
	//go:embed salvage.sh
	salvageScript string
	//go:embed revision.sh
	revisionScript string
)

const tokenFile = "member/reckon-restore"

// RestoredPath is a file that holds the token of the restore that made the data in a folder.
func RestoredPath(dataDir string) string { return path.Join(dataDir, tokenFile) }

// PreparedFolder holds restored data until it is put to use.
func PreparedFolder(dataDir string) string { return path.Join(dataDir, AsidePrefix+"restore") }

// Restoration is what the members of a restored cluster have in common, and one's own part.
type Restoration struct {
	Token string
	// Members is as for etcd's --initial-cluster.
	Members       string
	Name, PeerURL string
	// Bump is added to the snapshot's revision. It is 0 if the snapshot has it already.
	Bump int64
}

// SnapshotFile is where a snapshot lies on a host while it is being restored.
var SnapshotFile = host.File{Path: "/var/lib/reckon-host/restore.db", Mode: 0o600, Group: "root"}

func (l Layout) restoring(function string, files []host.File, r Restoration) host.Script {
	return l.script(restoreScript+function, files, host.Vars{
		"token": r.Token, "members": r.Members, "name": r.Name, "peer_url": r.PeerURL, "bump": strconv.FormatInt(r.Bump, 10),
		"prepared": PreparedFolder(l.DataDir), "token_file": tokenFile,
	})
}

// CheckRoomToRestore fails if a snapshot of that size, and the data made of it, could fill the disk under a running member.
func (l Layout) CheckRoomToRestore(bytes int64) host.Script {
	return l.restoring("check_room_to_restore "+strconv.FormatInt(bytes, 10), nil, Restoration{})
}

// PrepareRestore checks a snapshot and makes a member's data of it, where that disturbs nothing.
func (l Layout) PrepareRestore(snapshot host.File, r Restoration) host.Script {
	return l.restoring("prepare_restore", []host.File{snapshot}, r)
}

// Restore starts a member that has no data, on that which was prepared under the token.
func (l Layout) Restore(token string) host.Script {
	return l.restoring("restore", nil, Restoration{Token: token})
}

// Salvage prints the member's database. It is for [host.Fetch].
func (l Layout) Salvage() host.Script {
	script := l.script("", nil, nil)
	script.Body = salvageScript
	return script
}

// StoredRevision returns the revision in the database of a member that does not answer, or 0 if that is damaged or in use.
func (l Layout) StoredRevision(ctx context.Context, runner host.Runner) (int64, error) {
	output, err := host.Read(ctx, runner, revisionScript, host.Vars{"etcdutl": l.Etcdutl, "data_dir": l.DataDir})
	revision, _ := strconv.ParseInt(strings.TrimSpace(string(output)), 10, 64) // nothing reads as 0
	return revision, err
}
