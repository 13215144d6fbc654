package render

import (
	"bytes"
	_ "embed"
	"maps"
	"math"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/fsm"
)

var (
	//go:embed etcd.service
	unit []byte
	//go:embed etcd-start.sh
	launcher []byte
	//go:embed etcd-environment.conf
	environment []byte

	launcherDigest, environmentDigest = fsm.DigestOf(launcher), fsm.DigestOf(environment)
)

// Files returns the managed files of a member that are text.
func Files(etcd config.Etcd, host fsm.HostID) map[fsm.ManagedFile][]byte {
	return map[fsm.ManagedFile][]byte{
		fsm.FileLauncher:    launcher,
		fsm.FileUnit:        unitFile(etcd),
		fsm.FileFlags:       flags(etcd, host),
		fsm.FileEnvironment: environment,
	}
}

func unitFile(etcd config.Etcd) []byte {
	// config admits no character in dataDir that means anything to systemd.
	return bytes.ReplaceAll(unit, []byte("@DATA_DIR@"), []byte(etcd.DataDir))
}

// Digests returns what every managed file of a member should hold, leaf certificates aside.
func Digests(etcd config.Etcd, host fsm.HostID, authority *fsm.Authority, programs fsm.Digests) fsm.Digests {
	digests := make(fsm.Digests, len(places))
	maps.Copy(digests, authority.Files)
	maps.Copy(digests, programs)
	digests[fsm.FileLauncher], digests[fsm.FileEnvironment] = launcherDigest, environmentDigest
	digests[fsm.FileUnit] = fsm.DigestOf(unitFile(etcd))
	digests[fsm.FileFlags] = fsm.DigestOf(flags(etcd, host))
	return digests
}

// flagFile is one flag a line. The launcher passes each line on as one
// argument, so a value needs no quoting. Flags are used because etcd refuses
// one that it does not know, where it ignores a variable or a config file's key.
type flagFile []byte

func (f *flagFile) add(name, value string) {
	for _, text := range []string{"--", name, "=", value, "\n"} {
		*f = append(*f, text...)
	}
}

func flags(etcd config.Etcd, host fsm.HostID) []byte {
	file := append(make(flagFile, 0, 1024), "# Written by reckon from etcd.args in the cluster file. Edits here are undone.\n"...)
	file.add("name", host.Name)
	file.add("data-dir", etcd.DataDir)

	// etcd listens on addresses only, so a host that goes by a name listens on all.
	listenPeers := "https://0.0.0.0:" + fsm.PeerPort
	listenClients := "https://0.0.0.0:" + fsm.ClientPort
	if address, err := netip.ParseAddr(host.Address); err == nil {
		listenPeers, listenClients = host.PeerURL(), host.ClientURL()
		if address.String() != "127.0.0.1" {
			listenClients += ",https://" + LocalEndpoint
		}
	}
	file.add("listen-peer-urls", listenPeers)
	file.add("listen-client-urls", listenClients)
	// Despite its name, this one is read at every start: it is how a member that
	// lags behind learns where to answer a peer that it has not heard of.
	file.add("initial-advertise-peer-urls", host.PeerURL())
	file.add("advertise-client-urls", host.ClientURL())

	for _, port := range []struct {
		prefix string
		leaf   fsm.ManagedFile
	}{{"", fsm.FileServerCert}, {"peer-", fsm.FilePeerCert}} {
		file.add(port.prefix+"cert-file", PlaceOf(port.leaf).Path)
		file.add(port.prefix+"key-file", KeyOf(port.leaf).Path)
		file.add(port.prefix+"trusted-ca-file", PlaceOf(fsm.FileCA).Path)
		file.add(port.prefix+"client-cert-auth", "true")
	}
	// An API server's caches keep up with a quiet etcd by these. The flag lost its prefix in 3.6.
	const progress = "watch-progress-notify-interval"
	switch {
	case etcd.Args[progress] != "" || etcd.Args["experimental-"+progress] != "":
	case etcd.Version.Minor < 6:
		file.add("experimental-"+progress, "5s")
	default:
		file.add(progress, "5s")
	}
	for _, name := range slices.Sorted(maps.Keys(etcd.Args)) {
		file.add(name, etcd.Args[name])
	}
	return file
}

// Quota returns the most bytes that a member's database may have.
func Quota(etcd config.Etcd) int64 {
	switch quota, _ := strconv.ParseInt(etcd.Args["quota-backend-bytes"], 0, 64); {
	case quota > 0:
		return quota
	case quota < 0:
		return math.MaxInt64
	}
	return 2 << 30
}

// LocalEndpoint is where a member's own host reaches it.
const LocalEndpoint = "127.0.0.1:" + fsm.ClientPort

// InitialCluster lists the founders as etcd and etcdutl want them.
func InitialCluster(founding fsm.Founding) string {
	var members []string
	for _, founder := range founding.Founders {
		members = append(members, founder.Name+"="+founder.PeerURL())
	}
	return strings.Join(members, ",")
}

// FoundingTicket returns the flags with which a founder starts for the first time.
func FoundingTicket(founding fsm.Founding) []byte {
	var file flagFile
	file.add("initial-cluster", InitialCluster(founding))
	file.add("initial-cluster-state", "new")
	file.add("initial-cluster-token", founding.Token)
	return file
}

// JoiningTicket returns the flags with which a learner starts for the first
// time. They must list exactly the present members. etcd matches the others by
// URL, so they go by their ids, which cannot clash as names can.
func JoiningTicket(host fsm.HostID, self fsm.ID, peers []fsm.Peer) []byte {
	var members []string
	for _, peer := range peers {
		name := "id_" + peer.ID.String()
		if peer.ID == self {
			name = host.Name
		}
		members = append(members, name+"="+peer.URL)
	}
	var file flagFile
	file.add("initial-cluster", strings.Join(members, ","))
	file.add("initial-cluster-state", "existing")
	return file
}

// Names returns the names and addresses in one of a host's leaf certificates, sorted.
func Names(etcd config.Etcd, host fsm.HostID, leaf fsm.ManagedFile) []string {
	switch leaf {
	case fsm.FileServerCert:
		return sortedNames(append([]string{host.Name, host.Address, "localhost", "127.0.0.1", "::1"}, etcd.SANs...)...)
	case fsm.FilePeerCert:
		return sortedNames(host.Name, host.Address)
	default:
		return nil
	}
}
