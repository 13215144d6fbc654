package daemon

import (
	"maps"
	"os"
	"path/filepath"
	"time"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/reconciler/internal/statedir"
)

// scanInterval is how often a watched folder is listed.
const scanInterval = time.Second

// folderScan finds the cluster files in a folder, among the tasks and manifests that they name.
type folderScan struct {
	folder, stateDir string
	// skipped holds the other files as they were when last read.
	skipped map[string]os.FileInfo
}

// files returns the paths of the cluster files, except those that skip names.
func (f *folderScan) files(skip func(path string) bool) ([]string, error) {
	entries, err := os.ReadDir(f.folder)
	if err != nil {
		return nil, err
	}
	known, err := statedir.ReadSources(f.stateDir)
	if err != nil {
		return nil, err
	}
	var paths []string
	before := maps.Clone(f.skipped)
	f.skipped = map[string]os.FileInfo{}
	for _, entry := range entries {
		path := filepath.Join(f.folder, entry.Name())
		switch info, err := os.Stat(path); {
		case err != nil || !info.Mode().IsRegular() || skip(path):
		case known[path].Cluster != "", !unchanged(before[path], info) && config.IsClusterFile(path):
			paths = append(paths, path)
		default:
			f.skipped[path] = info
		}
	}
	return paths, nil
}

func unchanged(before, now os.FileInfo) bool {
	return before != nil && os.SameFile(before, now) && before.Size() == now.Size() && before.ModTime().Equal(now.ModTime())
}
