package backup

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"time"

	"github.com/reckon/reckon/config"
)

const (
	// format is that of the manifest and of the archive around it.
	format          = 1
	maxManifestSize = 64 << 10
	idTimeLayout    = "20060102T150405Z"
)

// ErrNewerFormat is in the error for a backup that only a later reckon can read.
var ErrNewerFormat = errors.New("upgrade reckon")

// Manifest describes one backup.
type Manifest struct {
	Format  int    `json:"format"`
	ID      string `json:"id"`
	Cluster string `json:"cluster"`
	// Log is the id of the log that took it.
	Log string `json:"log"`
	// Inherited are the logs that this one was restored or adopted from.
	Inherited []string `json:"inherited,omitempty"`
	// Forks says when it parted from each of those. What they stored later is of another copy of the cluster.
	Forks Forks `json:"forks,omitempty"`
	// Lineage tells apart the clusters that have had this name. Only its equality counts here.
	Lineage     string         `json:"lineage"`
	Taken       time.Time      `json:"taken"`
	Member      string         `json:"member"`
	EtcdVersion config.Version `json:"etcdVersion"`
	Revision    int64          `json:"revision"`
	// Complete is when its snapshot had been taken. So it holds every write from before Taken, and none from after this.
	Complete time.Time `json:"complete,omitzero"`
	// Chain holds the writes that were recorded after it, and Auth is what was found of users and roles just before it.
	Chain Chain `json:"chain,omitempty"`
	Auth  Auth  `json:"auth,omitzero"`
	// Early says that it was taken for its chain's sake, and not because it was due.
	Early bool `json:"early,omitempty"`
	// Recipients names the keys that open it beside the key file.
	Recipients []string `json:"recipients,omitempty"`
	// SignerRetired is when the cluster had last retired a service-account key. An older backup holds that key.
	SignerRetired time.Time `json:"signerRetired,omitzero"`
	// The digests are of whole files, in hexadecimal.
	SnapshotSize   int64  `json:"snapshotSize"`
	SnapshotSHA256 string `json:"snapshotSHA256"`
	LogSize        int64  `json:"logSize"`
	LogSHA256      string `json:"logSHA256"`
	// Size is the archive's, so the copy inside it has none.
	Size int64 `json:"size,omitempty"`
}

// Forks holds, by log, when a copy of the cluster parted from it.
type Forks map[string]time.Time

// Excludes reports whether a backup is from after its log was parted from.
func (f Forks) Excludes(m Manifest) bool {
	fork, parted := f[m.Log]
	return parted && latest(m.Taken, m.Complete).After(fork)
}

// ID names a backup, as in prod-20261225T101500Z-42.
func ID(cluster string, taken time.Time, sequence uint64) string {
	return fmt.Sprintf("%s-%s-%d", cluster, taken.UTC().Format(idTimeLayout), sequence)
}

// idParts is what [ID] was given.
type idParts struct {
	cluster  string
	taken    time.Time
	sequence uint64
}

// A cluster's name has no capitals, so it cannot be confused with the time.
var idPattern = regexp.MustCompile(`^([a-z0-9-]+)-(\d{8}T\d{6}Z)-(\d+)$`)

func parseID(id string) (parts idParts, ok bool) {
	match := idPattern.FindStringSubmatch(id)
	if match == nil {
		return idParts{}, false
	}
	taken, timeErr := time.Parse(idTimeLayout, match[2])
	sequence, sequenceErr := strconv.ParseUint(match[3], 10, 64)
	return idParts{match[1], taken, sequence}, timeErr == nil && sequenceErr == nil
}

func (m Manifest) encode() ([]byte, error) {
	content, err := json.MarshalIndent(m, "", "  ")
	return append(content, '\n'), err
}

var errBadManifest = errors.New("its manifest is damaged")

func readManifest(r io.Reader) (Manifest, error) {
	content, err := io.ReadAll(io.LimitReader(r, maxManifestSize))
	if err != nil {
		return Manifest{}, err
	}
	// A later format may give the other fields other types.
	var head struct {
		Format int `json:"format"`
	}
	if json.Unmarshal(content, &head) != nil || head.Format < 1 {
		return Manifest{}, errBadManifest
	}
	if head.Format > format {
		return Manifest{}, fmt.Errorf("the backup has format %d, and this reckon reads only up to %d; %w", head.Format, format, ErrNewerFormat)
	}
	var m Manifest
	if json.Unmarshal(content, &m) != nil {
		return Manifest{}, errBadManifest
	}
	return m, nil
}
